package catalog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
)

const uninterruptedMark = "[the cell was not interrupted"

// cancelUnattended cancels a run that has no worker, and then gives it one.
func (s *stage) cancelUnattended(uid string) notebook.Result {
	_, err := s.Cancel(uid)
	require.NoError(s, err)
	s.StartWorker()
	return decoded[notebook.Result](s, s.UntilEnded(uid, wire.Cancelled).Result)
}

func TestACellThatIsCancelledWhileItHasNoWorkerIsInterrupted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, connect := s.sharedSession()
		connect() // So nothing is buffered, and only the kernel can tell whose cell it is running.
		cell := s.newLongCell()
		uid := s.runCell(runtime, cell.code, nil)
		s.untilOnce("the cell begins", cell.began)
		s.worker.crash()
		assert.Regexp(s, `begun|missing here`, textOf(s.cancelUnattended(uid).Outputs))
		s.untilOnce("the cell is interrupted", cell.interrupted)
		assert.Equal(s, 1, cell.began.count())
	})
}

// leavingAThread is code whose thread goes on printing in the cell's name, for as long as work does.
func leavingAThread(work longCell) string {
	body := strings.Replace(work.code, "time.sleep(0.01)", "print('.', flush=True); time.sleep(0.05)", 1)
	return fmt.Sprintf("import contextvars, threading\nthreading.Thread(target=contextvars.copy_context().run, args=(exec, %q, {})).start()\n", body)
}

func TestACancelSparesTheCellThatAnotherClientBeganMeanwhile(t *testing.T) {
	for name, c := range map[string]struct{ stays, thread, handOver bool }{
		"and left":                         {},
		"though our thread still prints":   {stays: true, thread: true},
		"though a clean hand-over follows": {handOver: true},
	} {
		t.Run(name, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				runtime, connect := s.sharedSession()
				ours, theirs, thread := s.newLongCell(), s.newLongCell(), s.newLongCell()
				if c.thread {
					ours.code = leavingAThread(thread) + ours.code
				}
				uid := s.runCell(runtime, ours.code, nil)
				s.untilOnce("our cell begins", ours.began)
				s.worker.stop()
				ours.finish()
				other, others := connect(), 1
				other.send(s, theirs.code)
				s.untilOnce("their cell begins", theirs.began)
				if !c.stays {
					other.Close()
					others = 0
				}
				s.untilConnections(other.kernelID, others)
				if c.handOver {
					next := s.StartWorker()
					s.untilConnections(other.kernelID, others+1)
					next.stop()
				}
				result := s.cancelUnattended(uid)
				assert.Contains(s, textOf(result.Outputs), uninterruptedMark)
				assert.True(s, result.Uninterrupted)
				theirs.finish()
				s.untilConnections(other.kernelID, others) // We have stopped watching.
				connect()                                  // It returns when their cell is over.
				assert.Zero(s, theirs.interrupted.count())
			})
		})
	}
}

func TestAnInterruptSparesTheNextCellWhileOurOutputsAreStillOnTheirWay(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		_, connect := s.sharedSession()
		us, other, theirs := connect(), connect(), s.newLongCell()
		ours := us.server.Track(jupyter.NewRecord(), jupyter.Limits{})
		require.NoError(s, us.Send(ours, "for _ in range(20): display({'image/png': 'x' * 500_000}, raw=True)"))
		for !ours.Record().Begun {
			require.NoError(s, us.Follow(s.Context(), ours, time.After(time.Millisecond)))
		}
		other.send(s, theirs.code)
		s.untilOnce("their cell begins", theirs.began)
		ctx, stop := context.WithTimeout(s.Context(), patience)
		defer stop()
		require.NoError(s, us.Interrupt(ctx, ours))
		theirs.finish()
		connect() // It returns when their cell is over.
		assert.Zero(s, theirs.interrupted.count())
	})
}
