package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const gapMark = "[output may be missing here"

// otherClient is a person's connection to a kernel.
type otherClient struct {
	*jupyter.Session
	server   jupyter.Server
	kernelID string
}

// sharedSession is a runtime, and a way to connect to its kernel while that is free.
func (s *stage) sharedSession() (runtime standin.Runtime, connect func() otherClient) {
	kernelID, server := s.Platform.UseJupyter(), standin.RealJupyter(s)
	return s.Platform.Runtimes.Add(person, "session"), func() otherClient {
		session, err := server.Connect(s.Context(), kernelID, jupyter.Link{})
		require.NoError(s, err)
		s.Cleanup(session.Close)
		return otherClient{session, server, kernelID}
	}
}

func (c otherClient) send(s *stage, code string) {
	require.NoError(s, c.Send(c.server.Track(jupyter.NewRecord(), jupyter.Limits{}), code))
}

// counting is a cell that prints numbers until it is told to finish, and then their count.
func (s *stage) counting() longCell {
	cell := s.newLongCell()
	cell.code = "n = 0\n" + strings.Replace(cell.code, "time.sleep(0.01)", "print(n, flush=True); n += 1; time.sleep(0.002)", 1) + "\nprint('of', n)"
	return cell
}

func (s *stage) countedInFull(text string) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	require.Equal(s, "begun", lines[0])
	for i, line := range lines[1 : len(lines)-1] {
		require.Equal(s, fmt.Sprint(i), line)
	}
	assert.Equal(s, fmt.Sprint("of ", len(lines)-2), lines[len(lines)-1])
}

func (s *stage) untilIdle(kernelID string) {
	s.Eventually("the kernel is idle", func() bool {
		kernel, err := standin.RealJupyter(s).Kernel(s.Context(), kernelID)
		return err == nil && kernel.State == "idle"
	})
}

func (s *stage) untilConnections(kernelID string, count int) {
	s.Helper()
	s.Eventually(fmt.Sprint("the kernel has ", count, " clients"), func() bool {
		kernel, err := standin.RealJupyter(s).Kernel(s.Context(), kernelID)
		return err == nil && kernel.Connections == count
	})
}

func TestAStopHandsACellOverWithAllItsOutput(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		kernelID, runtime, cell, waiting := s.Platform.UseJupyter(), s.Platform.Runtimes.Add(person, "session"), s.counting(), s.newEffect()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		next := s.runCell(runtime, waiting.code, nil)
		s.StartWorker().stop() // It returns although the cell goes on.
		s.worker.stop()
		cell.finish()
		s.untilIdle(kernelID)
		s.StartWorker()
		result := s.cellResult(uid)
		assert.False(s, result.Incomplete)
		s.countedInFull(textOf(result.Outputs))
		s.cellResult(next)
		assert.Equal(s, []int{1, 0, 1}, []int{cell.began.count(), cell.interrupted.count(), waiting.count()})
	})
}

func TestACellOutlivesAWorkerThatDiesAndTheGapIsMarked(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.counting()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		s.Crash()
		cell.finish()
		result := s.cellResult(uid)
		assert.Equal(s, "ok", result.Status)
		if text := textOf(result.Outputs); result.Incomplete {
			assert.Contains(s, text, gapMark)
		} else {
			s.countedInFull(text)
		}
		assert.Equal(s, []int{1, 0}, []int{cell.began.count(), cell.interrupted.count()})
	})
}

func TestWithNoBufferTheKernelIsAskedHowTheCellEnded(t *testing.T) {
	for ending, want := range map[string]string{"1": "ok", "raise KeyError('mislaid')": "error"} {
		t.Run(want, func(t *testing.T) {
			onDurableEngines(t, func(s *stage) {
				runtime, connect := s.sharedSession()
				connect() // While it is connected, the server buffers nothing.
				cell, printed := s.newLongCell(), s.Platform.WatchPrints("begun")
				uid := s.runCell(runtime, cell.code+"\n"+ending, nil)
				s.Eventually("its first output has come", printed)
				s.worker.stop()
				cell.finish()
				connect() // It returns when the cell is over.
				s.StartWorker()
				result := s.cellResult(uid)
				assert.Equal(s, want, result.Status)
				assert.True(s, result.Incomplete)
				assert.Contains(s, textOf(result.Outputs), "begun\n\n"+gapMark)
				assert.Equal(s, want == "error", strings.Contains(textOf(result.Outputs), "KeyError: 'mislaid'"))
				assert.NotNil(s, result.ExecutionCount)
			})
		})
	}
}

func TestACellThatNeverReachedTheKernelIsSent(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, effect := s.session(), s.newEffect()
		s.Platform.LoseNextRequest()
		result := s.cellResult(s.runCell(runtime, effect.code+"\nprint('once')", nil))
		assert.Equal(s, "once\n", textOf(result.Outputs))
		assert.Equal(s, 1, effect.count())
	})
}

func TestACellOfWhichTheKernelCannotTellMayHaveRun(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, connect := s.sharedSession()
		other, ours, theirs := connect(), s.newEffect(), s.newEffect()
		lost := s.Platform.LoseNextRequest()
		s.Around(func(_ context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply {
			if in.Step == "execute" && in.Woke.Again && lost() {
				other.send(s, theirs.code)
				s.untilOnce("their cell has run", theirs)
			}
			return invoke()
		})
		s.UntilFailed(s.runCell(runtime, ours.code, nil), catalog.CodeMayHaveRun)
		assert.Zero(s, ours.count())
	})
}

func TestAKernelThatRestartedWhileNobodyListenedIsLost(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime, cell, dying := s.session(), s.newLongCell(), s.newEffect()
		uid := s.runCell(runtime, cell.code+"\n"+dying.code+"\nos._exit(1)", nil)
		s.untilOnce("the cell begins", cell.began)
		s.worker.crash()
		cell.finish()
		s.untilOnce("the kernel dies", dying)
		s.StartWorker()
		s.UntilFailed(uid, notebook.CodeKernelLost)
		assert.Equal(s, 1, cell.began.count())
	})
}

func TestARestartOfWhichNoMessageArrivesIsNoticed(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		kernelID, runtime, cell := s.Platform.UseJupyter(), s.Platform.Runtimes.Add(person, "session"), s.newLongCell()
		unheard := s.Platform.MuteKernel()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		unheard(func() {
			restart := rest.Request{Method: http.MethodPost, Path: "/api/kernels/" + kernelID + "/restart"}
			require.NoError(s, standin.RealJupyter(s).Do(s.Context(), restart, nil))
		})
		assert.Contains(s, s.UntilFailed(uid, notebook.CodeKernelLost), "restarted")
	})
}

func TestGivingUpOnAKernelThatIsStartingLeavesItsBufferWorking(t *testing.T) {
	t.Parallel()
	server := standin.RealJupyter(t)
	id, err := server.StartKernel(t.Context(), "", "")
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.ShutDown(t.Context(), id)) }()
	impatient, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	if session, err := server.Connect(impatient, id, jupyter.Link{}); err == nil {
		session.Close()
	}
	session, err := server.Connect(t.Context(), id, jupyter.Link{})
	require.NoError(t, err)
	defer session.Close()
	require.Eventually(t, func() bool {
		kernel, err := server.Kernel(t.Context(), id)
		return err == nil && kernel.Connections == 1
	}, patience, 20*time.Millisecond, "the server buffers only when its count falls to exactly zero")
}
