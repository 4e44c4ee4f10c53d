package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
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

func TestACancelStopsACellThatAwaits(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		waiting, stopped := s.newEffect(), s.newEffect()
		uid := s.runCell(s.session(), fmt.Sprintf(`import asyncio
asyncio.get_running_loop().call_later(0.1, exec, %q)
try:
    await asyncio.sleep(3600)
finally:
    %s`, waiting.code, stopped.code), nil)
		s.untilOnce("the cell awaits", waiting)
		_, err := s.Cancel(uid)
		require.NoError(s, err)
		s.untilOnce("the cell is stopped", stopped)
	})
}

func TestACancelSaysThatACellWentOnAfterItsInterrupt(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		first, second := s.newLongCell(), s.newLongCell()
		defer second.finish()
		uid := s.runCell(s.session(), first.code+"\n"+second.code, nil)
		s.untilOnce("the cell begins", first.began)
		_, err := s.Cancel(uid)
		require.NoError(s, err)
		result := decoded[notebook.Result](s, s.UntilEnded(uid, wire.Cancelled).Result)
		s.untilOnce("the cell goes on", second.began)
		assert.True(s, result.Uninterrupted)
		assert.Contains(s, textOf(result.Outputs), "may still be running")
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

// behindASlowLink is the client's server, where an interrupt arrives only once arrives is true.
func (c otherClient) behindASlowLink(s *stage, arrives func() bool) jupyter.Server {
	target, err := url.Parse(c.server.URL)
	require.NoError(s, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for strings.HasSuffix(r.URL.Path, "/interrupt") && !arrives() && s.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		proxy.ServeHTTP(w, r)
	}))
	s.Cleanup(link.Close)
	return jupyter.NewServer(c.server.Client, link.URL, c.server.Key)
}

// While C code holds Python's lock the kernel answers nothing, so the evidence comes just as such a cell ends.
func TestAWatchSparesTheNextCellWhenItsEvidenceComesAsOursEnds(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		_, connect := s.sharedSession()
		other, theirs, began, gate := connect(), s.newLongCell(), s.newEffect(), s.newEffect()
		server := other.behindASlowLink(s, func() bool { return theirs.began.count() == 1 })
		us, err := server.Connect(s.Context(), other.kernelID, jupyter.Link{})
		require.NoError(s, err)
		ours := server.Track(jupyter.NewRecord(), jupyter.Limits{})
		require.NoError(s, us.Send(ours, fmt.Sprintf(`import ctypes, os, time
while not os.path.exists(%[1]q): time.sleep(0.01)
ctypes.PyDLL(None).system(b"printf x > '%[2]s'; while [ -e '%[1]s' ]; do sleep 0.01; done")
time.sleep(0.2)`, gate.file, began.file)))
		for ours.Record().Count == nil {
			require.NoError(s, us.Follow(s.Context(), ours, time.After(time.Millisecond)))
		}
		require.NoError(s, os.WriteFile(gate.file, nil, 0o600))
		s.untilOnce("our cell is in C", began)
		other.send(s, theirs.code)

		afterAGap := ours.Record()
		afterAGap.Missed = true
		ctx, stop := context.WithTimeout(s.Context(), 300*time.Millisecond)
		defer stop()
		assert.Error(s, us.Interrupt(ctx, server.Track(afterAGap, jupyter.Limits{})))
		require.NoError(s, os.Remove(gate.file))
		s.untilConnections(other.kernelID, 1) // We have stopped watching.
		theirs.finish()
		connect() // It returns when their cell is over.
		assert.Equal(s, []int{1, 0}, []int{theirs.began.count(), theirs.interrupted.count()})
	})
}
