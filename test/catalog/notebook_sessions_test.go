package catalog_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const writeRoute = "PUT /notebooks/{uid}/model"

// onPlainJupyter has the stage's processes run everything on one server, with no platform.
func (s *stage) onPlainJupyter(server jupyter.Server) {
	s.Configure = func(settings *workflows.Settings) {
		withNoPlatform(settings)
		settings.Platform.JupyterURL = rest.Secret(server.URL + "/?token=" + string(server.Key))
	}
}

func textOf(outputs []jupyter.Output) string {
	var text strings.Builder
	for _, output := range outputs {
		text.WriteString(output.PlainText())
	}
	return text.String()
}

func TestRecoveringACellSparesTheNextEach(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, first, second := s.session(), s.newLongCell(), s.newLongCell()
		lost := s.runCell(runtime, first.code, nil)
		s.untilOnce("the first cell begins", first.began)
		s.worker.crash()
		first.finish()
		next := s.runCell(runtime, second.code, nil)
		s.StartWorker()
		assert.Equal(s, "ok", s.cellResult(lost).Status)
		s.untilOnce("the second cell begins", second.began)
		second.finish()
		s.cellResult(next)
		assert.Zero(s, first.interrupted.count()+second.interrupted.count())
	})
}

func TestCellsRunInTheOrderAccepted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, order := s.session(), s.newEffect().file
		s.Replica() // With no worker they all wait, and are then taken up together.
		var uids []string
		for i := range 8 {
			uids = append(uids, s.runCell(runtime, fmt.Sprintf("with open(%q, 'a') as order: order.write('%d')", order, i), nil))
		}
		s.StartWorker()
		for _, uid := range uids {
			s.cellResult(uid)
		}
		ran, err := os.ReadFile(order)
		require.NoError(s, err)
		assert.Equal(s, "01234567", string(ran))
	})
}

func TestACellThatIsStoppedShowsWhatItPrinted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		runtime, cell := s.session(), s.newLongCell()
		uid := s.runCell(runtime, "print('.' * 20_000)\n"+cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		_, err := s.Cancel(uid)
		require.NoError(s, err)
		run := s.UntilEnded(uid, wire.Cancelled)
		assert.Contains(s, run.Error.Message, "no longer wanted")
		task, _ := s.task(uid)
		assert.Contains(s, task.String("result"), "begun")
		result := decoded[notebook.Result](s, run.Result)
		assert.Equal(s, strings.Repeat(".", 20_000)+"\nbegun\n", textOf(result.Outputs))
		assert.Empty(s, result.Status)
	})
}

func TestACellPastItsTimeoutIsInterruptedAndShowsWhatItPrinted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		var run wire.Run
		// On a loaded machine a short timeout can pass before the cell has begun.
		for timeout := time.Second / 2; cell.began.count() == 0; timeout *= 2 {
			run = s.UntilEnded(s.runCell(runtime, cell.code, object{"timeout": timeout.Seconds()}), wire.Failed)
			assert.Equal(s, catalog.CodeTimeout, run.Error.Code)
			assert.Contains(s, run.Error.Message, " "+timeout.String())
		}
		s.Eventually("the cell is interrupted", func() bool { return cell.interrupted.count() > 0 })
		assert.Equal(s, "begun\n", textOf(decoded[notebook.Result](s, run.Result).Outputs))
	})
}

func TestACellsValueOutlastsWhatItPrinted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		result := s.cellResult(s.runCell(s.session(), `print("z" * 1_500_000); "the answer"`, nil))
		assert.True(s, result.Truncated)
		assert.Equal(s, "'the answer'", result.Outputs[1].PlainText()[:12])
	})
}

func TestRunsTakeTurnsToWriteToANotebook(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		one, other := s.session(), s.Platform.Runtimes.Add(person, "other")
		s.addNotebook("notebook-1", "", "")
		writing, proceed := make(chan struct{}), make(chan struct{})
		var first sync.Once
		s.Platform.Spacer.Intercept(writeRoute, func(r *standin.Request, write standin.Route) standin.Reply {
			held := false
			if first.Do(func() { held = true }); held {
				close(writing)
				<-proceed
			}
			return write(r)
		})
		slow := s.runCell(one, "print('from one')", object{"notebook_uid": "notebook-1", "cell_id": "cell-0"})
		<-writing
		quick := s.runCell(other, "print('from the other')", object{"notebook_uid": "notebook-1", "cell_id": "cell-1"})
		s.Eventually("the second has written, or waits to", func() bool {
			run := s.Describe(quick)
			return run.Status.Ended() || len(run.WaitingOn) > 0 && strings.Contains(run.WaitingOn[0].Name, "notebook")
		})
		close(proceed)
		assert.True(s, s.cellResult(slow).Written && s.cellResult(quick).Written)
		assert.Contains(s, s.Platform.Spacer.Items()[0].Content, "from one")
		assert.Contains(s, s.Platform.Spacer.Items()[0].Content, "from the other")
	})
}

func TestASessionOnAServerWithTwoKernels(t *testing.T) {
	onDurableEngines(t, func(s *stage) {
		server := standin.NewJupyter(s)
		s.onPlainJupyter(server)
		start := func(arguments object) string { return s.Start("dev", notebook.Name, arguments) }
		kept := s.cellResult(start(object{"code": "x = 41"})).ID
		var other jupyter.Kernel
		require.NoError(s, server.Do(s.Context(), rest.Request{Method: http.MethodPost, Path: "/api/kernels"}, &other))
		part := func(name string, test func()) {
			whole := s.T
			s.Run(name, func(t *testing.T) {
				s.T = t
				defer func() { s.T = whole }()
				test()
			})
		}

		part("keeps its kernel while that is busy", func() {
			cell := s.newLongCell()
			start(object{"code": cell.code})
			s.untilOnce("the cell begins", cell.began)
			asking := start(object{"code": "x"})
			s.Eventually("it has chosen", func() bool { return len(s.Invocations(asking)) > 2 })
			cell.finish()
			assert.Equal(s, "41", textOf(s.cellResult(asking).Outputs))
		})
		part("obeys kernel_id", func() {
			result := s.cellResult(start(object{"code": "x", "kernel_id": " " + strings.ToUpper(other.ID) + "\n"}))
			assert.Equal(s, other.ID, result.ID)
			assert.Contains(s, textOf(result.Outputs), "NameError")
			s.UntilFailed(start(object{"code": "x", "kernel_id": "no-such"}), "KERNEL_NOT_FOUND")
		})
		part("says when the rate limit drops output", func() {
			result := s.cellResult(start(object{"code": "print('z' * 4_000_000)"}))
			assert.Contains(s, textOf(result.Outputs), "rate exceeded")
			assert.True(s, result.Truncated)
		})
		part("notices a restart", func() {
			began := s.newEffect()
			uid := start(object{"code": "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n" + began.code + "\ntime.sleep(3600)"})
			s.untilOnce("the cell begins", began)
			require.NoError(s, server.Do(s.Context(), rest.Request{Method: http.MethodPost, Path: "/api/kernels/" + kept + "/restart"}, nil))
			s.UntilFailed(uid, notebook.CodeKernelLost)
		})
	})
}

func TestAWriteThatIsTriedAgainKeepsAnEditMadeMeanwhile(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.addNotebook("notebook-1", "", "print('as it was')")
		var refused atomic.Bool
		s.Platform.Spacer.Intercept(writeRoute, func(r *standin.Request, write standin.Route) standin.Reply {
			if refused.Swap(true) {
				return write(r)
			}
			s.Platform.Spacer.Edit("notebook-1", func(content string) string { return strings.Replace(content, "as it was", "edited", 1) })
			return standin.Detail(http.StatusServiceUnavailable, "down")
		})
		uid := s.runCell(s.session(), "print('put out')", object{"notebook_uid": "notebook-1", "cell_id": "cell-0"})
		assert.True(s, s.cellResult(uid).Written)
		assert.Regexp(s, `(?s)put out.*edited`, s.Platform.Spacer.Items()[0].Content)
	})
}
