package faults_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

// freeze returns once the process has stopped answering, which is a little after the signal.
func freeze(process *worker.Process) {
	process.Freeze()
	for answers := true; answers; {
		ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
		answers = process.Ready(ctx) == nil
		cancel()
	}
}

func TestAFrozenWorkerIsReplacedAndChangesNothingWhenItThaws(t *testing.T) {
	t.Parallel()
	record, park := proxy.Executes("name: Append", ""), proxy.Executes("LockRunsByID", "")
	for name, c := range map[string]struct {
		verb workload.Verb
		// at is the statement after which the worker freezes, holding the run's lock. Without one it freezes in the step.
		at proxy.Match
		// halfSent keeps the end of that round trip from the server, whose session is then not idle.
		halfSent bool
		// recordedBy is whose call of the step counts.
		recordedBy string
	}{
		"in a step":                                             {verb: workload.Step, recordedBy: "b"},
		"in a transactional step":                               {verb: workload.Tx, recordedBy: "b"},
		"before a transactional step's commit":                  {verb: workload.Tx, at: record, recordedBy: "b"},
		"halfway through sending a record":                      {verb: workload.Step, at: record, halfSent: true, recordedBy: "b"},
		"halfway through sending a transactional step's record": {verb: workload.Tx, at: record, halfSent: true, recordedBy: "b"},
		"in the transaction that parks":                         {verb: workload.Step, at: park, recordedBy: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			link := s.link()
			a := s.worker("a", through(link))
			run := s.begin(plan("run", gated(c.verb, "work"), op(workload.Receive, "hear"), op(workload.Once, "pay"), op(workload.Receive, "end")))
			s.awaitCall("run/work", a)
			s.worker("b").OpenGate()

			thawed, thaw := context.WithCancel(t.Context())
			defer thaw()
			if c.at == nil {
				freeze(a)
			} else {
				link.Stall(c.at, func() {
					if freeze(a); c.halfSent {
						<-thawed.Done()
					}
				})
			}
			a.OpenGate()
			s.await("b had taken over", func() bool { return len(s.logged(effects.Recovered, "run")) > 0 })
			s.awaitStatus("run", durable.Waiting)
			note := run.Notes()[0]
			require.NoError(t, workload.Note.Send(t.Context(), s.client, "run", note, durable.IdempotencyKey(note)))
			s.await("b had paid", func() bool { return len(s.logged(effects.Saw, "run/pay")) > 0 })

			thaw()
			a.Thaw()
			// A graceful stop waits for whatever it still tries to write.
			require.NoError(t, a.Stop(s.patiently()))
			s.check()
			result := run.Ending.Values
			assert.Regexp(t, "^"+c.recordedBy+"#", result["run/work"])
			journal := workload.Values{}
			for _, step := range s.describe("run").Steps {
				if step.Kind == durabletype.KindStep {
					assert.Equal(t, 1, step.Attempts, step.Name)
					journal[step.Name] = string(step.Result)
				}
			}
			assert.Equal(t, workload.Values{"work": strconv.Quote(result["run/work"]), "pay": strconv.Quote(result["run/pay"])}, journal)
		})
	}
}
