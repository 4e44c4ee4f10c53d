package catalog_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const runtimeRoute = "GET /runtimes/{name}"

func (s *stage) runCell(runtime standin.Runtime, code string, more object) string {
	arguments := object{"user_uid": person, "runtime_name": runtime.Name, "code": code}
	maps.Copy(arguments, more)
	return s.Start(gateway, notebook.Name, arguments)
}

func (s *stage) cellResult(uid string) notebook.Result {
	return decoded[notebook.Result](s, s.UntilEnded(uid, wire.Completed).Result)
}

// longCell computes until the test lets it finish, or ends.
type longCell struct {
	code               string
	began, interrupted effect
	finish             func()
}

func (s *stage) newLongCell() longCell {
	cell, gate := longCell{began: s.newEffect(), interrupted: s.newEffect()}, s.newEffect().file
	require.NoError(s, os.WriteFile(gate, nil, 0o600))
	cell.finish = func() { require.NoError(s, os.Remove(gate)) }
	cell.code = fmt.Sprintf(`import os, time
try:
    print('begun', flush=True)
    %s
    while os.path.exists(%q): time.sleep(0.01)
except KeyboardInterrupt:
    %s`, cell.began.code, gate, cell.interrupted.code)
	return cell
}

func (s *stage) untilOnce(what string, e effect) {
	s.Helper()
	s.Eventually(what, func() bool { return e.count() == 1 })
}

func TestACellsOutputsReachItsNotebookAndItsTask(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		runtime := s.session()
		s.addNotebook("a/b?c", "other", "this one")
		s.Platform.Ingress.AnswerNext("GET /api/kernels", 3, standin.Detail(http.StatusBadGateway, "warming up"))
		uid := s.Start(gateway, notebook.Name, object{
			"user_uid": person, "sandbox_uid": strings.ToUpper(runtime.UID), "notebook_uid": "a/b?c", "cell_id": "cell-1", "code": `
from IPython.display import HTML, clear_output, display
print('wiped', flush=True); clear_output(wait=True)
print('é', flush=True); print('<\0>')
display(HTML('first'), display_id=True).update(HTML('<b>second</b>'))
6 * 7`,
		})
		result := s.cellResult(uid)
		assert.True(s, result.Written)
		outputs := fmt.Sprintf(`[
			{"output_type":"stream","name":"stdout","text":"é\n<\u0000>\n"},
			{"output_type":"display_data","metadata":{},"data":{"text/html":"<b>second</b>","text/plain":"<IPython.core.display.HTML object>"}},
			{"output_type":"execute_result","metadata":{},"data":{"text/plain":"42"},"execution_count":%d}]`, *result.ExecutionCount)
		assert.JSONEq(s, outputs, string(s.encode(result.Outputs)))

		content := s.Platform.Spacer.Items()[0].Content
		saved, err := jupyter.ParseNotebook([]byte(content))
		require.NoError(s, err)
		assert.JSONEq(s, outputs, string(saved.Cells[2]["outputs"]))
		assert.Contains(s, string(saved.Cells[1]["outputs"]), "stale")
		assert.JSONEq(s, `{"tags":["kept"]}`, string(saved.Cells[2]["metadata"]))
		assert.Contains(s, content, "4611686018427387905")

		task, _ := s.task(uid)
		assert.Contains(s, task.String("outputs"), `{"index":2,"output_type":"execute_result","mime_type":"text/plain","text":"42"}`)
		assert.NotContains(s, task.String("result"), "isError")
	})
}

func TestACellThatRaisesCompletesAsAnError(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		uid := s.runCell(s.session(), "input()", nil)
		result := s.cellResult(uid)
		assert.Equal(s, "error", result.Status)
		assert.Equal(s, "StdinNotImplementedError", result.Outputs[0].ErrorName)
		assert.False(s, result.Written)
		task, _ := s.task(uid)
		assert.Contains(s, task.String("result"), `"isError":true`)
	})
}

func TestOutputsWithNoCellToGoToStillReachTheTask(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		s.addNotebook("notebook-1", "1")
		uid := s.runCell(s.session(), "print('kept')", object{"notebook_uid": "notebook-1", "cell_id": "deleted"})
		s.UntilFailed(uid, notebook.CodeCellNotFound)
		task, _ := s.task(uid)
		assert.Contains(s, task.String("result"), "kept")
	})
}

func TestHugeOutputIsCutAndMarked(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime := s.session()
		for _, code := range []string{
			"for _ in range(3): print('é<' * 200_000, flush=True)\n1 / 0",
			"print('x' * 17_000_000, flush=True)\n1 / 0",
		} {
			run := s.UntilEnded(s.runCell(runtime, code, nil), wire.Completed)
			result := decoded[notebook.Result](s, run.Result)
			assert.True(s, result.Truncated)
			assert.Less(s, len(run.Result), jupyter.MaxOutputBytes+10_000)
			last := len(result.Outputs) - 1
			assert.Contains(s, result.Outputs[last].Text, "output cut")
			assert.Equal(s, "ZeroDivisionError", result.Outputs[last-1].ErrorName)
		}
	})
}

func TestACancelFromAnotherReplicaInterruptsTheKernel(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		// With no tick to speak of, only the cancel itself can cause the interrupt.
		s.Configure = func(settings *workflows.Settings) { settings.Platform.Tick = patience }
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		_, err := s.Cancel(uid)
		require.NoError(s, err)
		s.untilOnce("the cell is interrupted", cell.interrupted)
		assert.Equal(s, catalog.CodeCancelled, s.UntilEnded(uid, wire.Cancelled).Error.Code)
	})
}

func (s *stage) untilInLine(uid string) {
	s.Eventually(uid+" waits for its turn", func() bool {
		return slices.ContainsFunc(s.Describe(uid).WaitingOn, func(on wire.Condition) bool { return on.Kind == durabletype.OnLock })
	})
}

func TestACellThatWaitsForItsTurnTimesOutUnsent(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell, queuedEffect := s.session(), s.newLongCell(), s.newEffect()
		running := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		assert.Contains(s, s.UntilFailed(s.runCell(runtime, queuedEffect.code, object{"timeout": 0.2}), catalog.CodeTimeout), "200ms, so the code was not sent")
		cell.finish()
		s.cellResult(running)
		s.cellResult(s.runCell(runtime, "1", nil))
		assert.Zero(s, cell.interrupted.count()+queuedEffect.count())
	})
}

func TestCancellingAQueuedCellSparesTheOneThatIsRunning(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell, queuedEffect := s.session(), s.newLongCell(), s.newEffect()
		running := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		queued := s.runCell(runtime, queuedEffect.code, nil)
		s.untilInLine(queued)
		_, err := s.Cancel(queued)
		require.NoError(s, err)
		s.UntilEnded(queued, wire.Cancelled)

		cell.finish()
		assert.Equal(s, "ok", s.cellResult(running).Status)
		s.cellResult(s.runCell(runtime, "1", nil))
		assert.Zero(s, cell.interrupted.count())
		assert.Zero(s, queuedEffect.count())
	})
}

func TestASandboxThatDisappearsFailsTheRunWithoutWaitingForTheCell(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		s.Platform.Runtimes.Edit(runtime.Name, func(r *standin.Runtime) { r.Gone = true })
		assert.Contains(s, s.UntilFailed(uid, sandbox.CodeLost), runtime.Name)
		assert.Empty(s, s.Platform.Runtimes.Calls(launchRoute))
	})
}

func TestTheSandboxIsAskedAfterOnceMoreWhenTheCellReturns(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		s.Configure = func(settings *workflows.Settings) { settings.Platform.Tick = patience }
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		s.Platform.Runtimes.Edit(runtime.Name, func(r *standin.Runtime) { r.Gone = true })
		cell.finish()
		s.UntilFailed(uid, sandbox.CodeLost)
	})
}

func TestAnUnreachableRuntimesIsNotALostSandbox(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		for _, outage := range []standin.Reply{standin.Hangup(), standin.Detail(http.StatusServiceUnavailable, "down"), http.NotFoundHandler()} {
			s.Platform.Runtimes.Answer(runtimeRoute, outage)
			asked := len(s.Platform.Runtimes.Calls(runtimeRoute))
			s.Eventually("it is asked in vain", func() bool { return len(s.Platform.Runtimes.Calls(runtimeRoute)) > asked+4 })
		}
		cell.finish()
		assert.Equal(s, "ok", s.cellResult(uid).Status)
	})
}

func TestALongCellOutlastsItsCredential(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		s.addNotebook("notebook-1", "")
		uid := s.runCell(runtime, cell.code, object{"notebook_uid": "notebook-1", "cell_id": "cell-0"})
		s.untilOnce("the cell begins", cell.began)
		s.Platform.IAM.ExpireTokens()
		cell.finish()
		assert.True(s, s.cellResult(uid).Written)
	})
}

func TestOnALaptopCellsRunOnAPlainJupyter(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		server := standin.NewJupyter(s)
		s.Configure = func(settings *workflows.Settings) {
			withNoPlatform(settings)
			settings.Platform.JupyterURL = rest.Secret(server.URL + "/lab?token=" + string(server.Key) + "\n")
		}
		run := func(code string) string { return s.Start("dev", notebook.Name, object{"code": code}) }
		s.cellResult(run("kept = 41"))
		assert.Equal(s, "42", s.cellResult(run("kept + 1")).Outputs[0].PlainText())

		printed := s.cellResult(run("import os; print(os.environ['JUPYTER_TOKEN'])"))
		assert.Equal(s, "[redacted]\n", printed.Outputs[0].Text)

		// A kernel that dies must not pass for a success with no outputs.
		s.UntilFailed(run("import os; os._exit(1)"), notebook.CodeKernelLost)
		assert.NotContains(s, s.logs.String(), string(server.Key))
	})
}
