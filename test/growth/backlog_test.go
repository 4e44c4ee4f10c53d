package growth

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var rare = durable.Signal[int]{Name: "rare"}

// sendAll sends a signal many times at once.
func sendAll(r *rig.Rig, signal durable.Signal[int], uid string, count int, options ...durable.Option) {
	var all sync.WaitGroup
	for range count {
		all.Go(func() { assert.NoError(r.T, signal.Send(r.Ctx, r.Client(), uid, 1, options...)) })
	}
	all.Wait()
}

func TestARoundReadsOnlyTheFrontOfItsBacklog(t *testing.T) {
	small, large := atBothSizes(t, 20, func(r *rig.Rig, backlog int) int {
		run := rig.Start(r, flow, "busy", 0)
		sendAll(r, rare, "busy", 1)
		sendAll(r, ping, "busy", backlog)
		sendAll(r, rare, "busy", 1)
		worker := r.Worker(flow.Handle(func(ctx durable.Context, sum int) (int, error) {
			n, err := ping.Receive(ctx, 0)
			if err != nil {
				return sum, nil
			}
			_, _ = durable.Signal[int]{Name: "stop"}.Receive(ctx, 0)
			return 0, flow.ContinueAsNew(sum + n)
		}))
		assert.Equal(r.T, backlog, rig.Result(r, run))
		return rowsTouched(r, "message", worker, r.Observer())
	})
	assert.Less(t, large, 15*small)
}

func TestARoundDoesNotReadTheSignalsOfEarlierRounds(t *testing.T) {
	small, large := atBothSizes(t, 10, func(r *rig.Rig, spent int) int {
		const rounds = 20
		run := rig.Start(r, flow, "old", 0)
		exec(r, `INSERT INTO @.message (run_id, token, at, seq, spent, key, topic, sent_by, value, error)
			SELECT id, id, now(), n, true, id::text || n, 'signal:ping', '', '', '' FROM @.run, generate_series(1, $1::int) AS n`, spent)
		exec(r, `UPDATE @.run SET inbox = $1::int, detail = json_build_object('inbox_spent', $1::int)`, spent)
		worker := r.Worker(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if _, err := receivePing(ctx, 0); err != nil || round == rounds-1 {
				return 0, err
			}
			return 0, flow.ContinueAsNew(round + 1)
		}))
		for range rounds {
			sendAll(r, ping, "old", 1)
		}
		rig.Result(r, run)
		return rowsTouched(r, "message", worker, r.Observer())
	})
	assert.Less(t, large, 2*small)
}

// Rounds take any number of signals of either name, while more are sent, and are replayed after each wait.
func TestABacklogIsReceivedOnceAndInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const each = 80
		signals := []durable.Signal[int]{ping, rare}
		gatherer := durable.Workflow[[2][]int, [2][]int]{Name: "Gatherer"}
		run := rig.Start(r, gatherer, "gatherer", [2][]int{})
		random := rand.New(rand.NewPCG(1, 2))
		var want [2][]int
		send := func(count int) {
			for range count {
				which := random.IntN(2)
				if len(want[which]) == each {
					which = 1 - which
				}
				require.NoError(t, signals[which].Send(r.Ctx, r.Client(), "gatherer", len(want[which])))
				want[which] = append(want[which], len(want[which]))
			}
		}
		send(each + each/2)
		handler := gatherer.Handle(func(ctx durable.Context, got [2][]int) ([2][]int, error) {
			random := rand.New(rand.NewPCG(uint64(len(got[0])), uint64(len(got[1]))))
			for range 1 + random.IntN(12) {
				which := random.IntN(5) / 4
				if len(got[which]) == each {
					which = 1 - which
				}
				if len(got[which]) == each {
					return got, nil
				}
				n, err := signals[which].Receive(ctx, durable.Forever)
				if random.IntN(8) == 0 {
					_, failed := child.Call(ctx, "", 0)
					err = errors.Join(err, failed)
				}
				if got[which] = append(slices.Clip(got[which]), n); err != nil {
					return got, err
				}
			}
			return got, gatherer.ContinueAsNew(got)
		})
		r.Node(durable.Config{Workflows: []durable.Handler{handler, child.Handle(double)}}, rig.NoCache)
		r.Worker(handler, child.Handle(double))
		send(each / 2)
		assert.Equal(t, want, rig.Result(r, run))
	})
}

func TestARunThatIsStartedAgainTouchesOnlyTheFrontOfItsBacklog(t *testing.T) {
	small, large := atBothSizes(t, 20, func(r *rig.Rig, backlog int) int {
		sendAll(r, ping, "busy", backlog, flow.OrStart(0))
		var tally rig.Tally
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := receivePing(ctx, 0)
			return 0, errors.Join(err, durable.Do(ctx, "count", func(context.Context) error { tally.Add("read"); return nil }))
		}))
		r.Eventually("all are read", func() bool { return tally.Get("read") == backlog })
		r.Until("busy", durable.Completed)
		return rowsTouched(r, "message", worker, r.Observer())
	})
	assert.Less(t, large, 20*small)
}

// Runs take a few signals of either name, perhaps continue as new, and end in any way, while more are sent.
func TestABacklogPassesFromRunToRunOnceAndInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		signals := []durable.Signal[int]{ping, rare}
		var want, got [2][]int
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(3, 4))
		send := func(count int) {
			for range count {
				which := random.IntN(4) / 3
				require.NoError(t, signals[which].Send(r.Ctx, r.Client(), "inbox", len(want[which]), flow.OrStart(0)))
				want[which] = append(want[which], len(want[which]))
			}
		}
		send(70)
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			random := ctx.Random()
			for range 1 + random.IntN(4) {
				which := random.IntN(2)
				n, err := signals[which].Receive(ctx, 0)
				if err != nil {
					which = 1 - which
					if n, err = signals[which].Receive(ctx, 0); err != nil {
						return 0, nil
					}
				}
				_ = durable.Do(ctx, "note", func(context.Context) error {
					mu.Lock()
					defer mu.Unlock()
					got[which] = append(got[which], n)
					return nil
				})
				if random.IntN(6) == 0 {
					_ = durable.Sleep(ctx, 20*time.Millisecond)
				}
			}
			return 0, []error{nil, errors.New("failed"), flow.ContinueAsNew(0)}[random.IntN(3)]
		})
		r.Node(durable.Config{Workflows: []durable.Handler{handler}}, rig.NoCache)
		r.Worker(handler)
		send(30)
		r.Eventually("all are read", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(got[0])+len(got[1]) >= 100
		})
		assert.Equal(t, want, got)
	})
}

func TestUpdatesInALongBacklogAreAnsweredOrToldThatNoRunWill(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const calls, answered = 40, 5
		ask := durable.Update[int, int]{Name: "ask"}
		stored, outcomes := make(chan struct{}), make([]error, calls)
		var all sync.WaitGroup
		for i := range calls {
			all.Go(func() {
				var reply int
				reply, outcomes[i] = ask.Call(r.Ctx, r.Client(), "desk", i, flow.OrStart(0), durable.WhenStored(func() { stored <- struct{}{} }))
				assert.True(t, outcomes[i] != nil || reply == 2*i)
			})
			rig.Await(r, stored)
		}
		gate := rig.NewGate()
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			last, _, _ := flow.LastResult(ctx)
			if last == answered {
				return last, durable.Do(ctx, "wait", gate.Pass)
			}
			request, err := ask.Receive(ctx, durable.Forever)
			if err != nil {
				return 0, err
			}
			return last + 1, request.Reply(ctx, 2*request.Request)
		}))
		rig.Await(r, gate.Entered)
		assert.Len(t, r.Describe("desk").Signals, calls-answered, "while the run is open")
		gate.Open()
		all.Wait()
		for i, err := range outcomes {
			if i < answered {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, durable.ErrEnded)
			}
		}
		assert.Len(t, r.Describe("desk").Signals, calls-answered, "the run that read none keeps them")
	})
}

func TestARunThatIsRehearsedKeepsTheBacklogThatItWasPassed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const backlog = 30
		sendAll(r, ping, "edited", backlog, flow.OrStart(0))
		body := func(edited bool) durable.Handler {
			return flow.Handle(func(ctx durable.Context, _ int) (read int, err error) {
				if edited {
					_ = durable.Do(ctx, "added", func(context.Context) error { return nil })
				}
				_, _ = receivePing(ctx, 0)
				if _, again, _ := flow.LastResult(ctx); !again {
					return 1, nil
				}
				for _, err = rare.Receive(ctx, durable.Forever); err == nil; read++ {
					_, err = ping.Receive(ctx, 0)
				}
				return read, nil
			})
		}
		first := r.Node(durable.Config{Version: "v1", Workflows: []durable.Handler{body(false)}})
		r.Eventually("the second run waits", func() bool { run := r.Describe("edited"); return run.Previous != "" && run.Status == durable.Waiting })
		first.Stop(r.Ctx)
		r.Node(durable.Config{Version: "v2", Workflows: []durable.Handler{body(true)}})
		sendAll(r, rare, "edited", 1)
		assert.JSONEq(t, strconv.Itoa(backlog-1), string(r.Until("edited", durable.Completed).Result))
	})
}

func TestARunThatIsRetriedBeforeTheNextIsStartedStillPassesItsBacklogOn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const backlog = 30
		sendAll(r, ping, "retried", backlog, flow.OrStart(0))
		var tally rig.Tally
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := durable.Do(ctx, "open", func(context.Context) error {
				if tally.Add("opened") == 2 {
					return errors.New("closed")
				}
				return nil
			}); err != nil {
				return 0, err
			}
			_, err := receivePing(ctx, 0)
			return 0, errors.Join(err, durable.Do(ctx, "count", func(context.Context) error { tally.Add("read"); return nil }))
		})
		first := r.Node(durable.Config{Workflows: []durable.Handler{handler}}, rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if rig.Saves(batches, durable.Failed) {
					n.CutOff(true)
				}
				return nil
			})
		}))
		r.Eventually("the second run fails", func() bool { return r.Describe("retried").Status == durable.Failed })
		require.NoError(t, r.Client().Retry(r.Ctx, "retried"))
		first.Crash()
		r.Worker(handler)
		r.Eventually("all are read", func() bool { return tally.Get("read") == backlog })
	})
}

func TestABranchReadsABacklogThatWasPassedOnWhileATransactionalStepHoldsTheRun(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	sendAll(r, ping, "self", 40, flow.OrStart(0))
	t.Cleanup(func() { // A deadlock would keep the schema from being dropped.
		exec(r, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE pid IN (SELECT pid FROM pg_locks WHERE relation = '@.run'::regclass) AND state = 'idle in transaction'`)
	})
	locked, done := make(chan struct{}), make(chan error, 1)
	noteLocked := sync.OnceFunc(func() { close(locked) })
	r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		if _, again, _ := flow.LastResult(ctx); !again {
			return receivePing(ctx, 0)
		}
		other := durable.Go(ctx, "other", func(ctx durable.Context) (int, error) {
			return durable.TxStep(ctx, "tell", func(ctx context.Context, tx pgx.Tx) (int, error) {
				err := rare.SendTx(ctx, r.Client(), tx, "self", 1)
				noteLocked()
				time.Sleep(300 * time.Millisecond) // The receive comes meanwhile.
				return 0, err
			})
		})
		<-locked
		_, received := receivePing(ctx, 0)
		_, sent := other.Wait(ctx)
		done <- errors.Join(received, sent)
		return durable.Signal[int]{Name: "never"}.Receive(ctx, durable.Forever)
	}))
	assert.NoError(t, rig.Await(r, done))
}
