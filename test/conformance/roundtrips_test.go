package conformance

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// countTransactions counts a node's transactions that match.
func countTransactions(count *atomic.Int32, matches func([]*store.Batch) bool) rig.Option {
	return rig.Prepare(func(n *rig.Node) {
		n.After(func(batches []*store.Batch) error {
			if matches(batches) {
				count.Add(1)
			}
			return nil
		})
	})
}

func endsUnlocked(batches []*store.Batch) bool {
	return slices.ContainsFunc(batches[0].Completions, func(c *store.Completion) bool { return c.Done })
}

func TestARunThatNothingDisturbsEndsWithoutALock(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var unlocked atomic.Int32
		worker := r.Node(handlers(flow.Handle(func(ctx durable.Context, n int) (int, error) { return durable.Step(ctx, "step", give(n)) })),
			countTransactions(&unlocked, endsUnlocked))
		run, err := flow.Start(r.Ctx, worker.Client, "run", 7, durable.Timeout(time.Hour))
		require.NoError(t, err)
		assert.Equal(t, 7, rig.Result(r, run))
		ended := r.Describe("run")
		assert.Equal(t, []any{durable.Completed, "", time.Time{}}, []any{ended.Status, ended.Executor, ended.Deadline})
		assert.True(t, ended.UpdatedAt.After(ended.CreatedAt))
		r.Eventually("the ending is seen to have taken no lock", func() bool { return unlocked.Load() == 1 })
	})
}

func TestAnEndingKeepsWhatWasDoneToItsRunUnseen(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		disturbances := []func() error{
			func() error { return r.Client().Cancel(r.Ctx, "0", "") },
			func() error { return r.Client().Pause(r.Ctx, "1") },
			func() error { return ping.Send(r.Ctx, r.Client(), "2", 0, flow.OrStart(3)) },
		}
		worker := r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			if n == len(disturbances) {
				return receivePing(ctx, 0)
			}
			return n, disturbances[n]() // It must come after the run's last record.
		}))
		worker.Mute(true)
		_ = rig.Failure(r, rig.Start(r, flow, "0", 0), durable.ErrCancelled)
		rig.Result(r, rig.Start(r, flow, "1", 1))
		assert.Len(t, r.Describe("1").Interventions, 1)
		rig.Result(r, rig.Start(r, flow, "2", 2))
		r.Eventually("the signal has started the next run", func() bool { return r.Describe("2").Previous != "" })
	})
}

// chatty answers each add with its request, and gives up once it has waited for as long as its input.
func chatty(ctx durable.Context, patience int) (int, error) {
	for {
		call, err := add.Receive(ctx, time.Duration(patience))
		if err == nil {
			err = call.Reply(ctx, call.Request)
		}
		if err != nil {
			return 0, err
		}
	}
}

func TestABusyRunStaysClaimedBetweenItsCallsAndParksOnceTheyStop(t *testing.T) {
	r := postgres(t)
	const calls = 30
	var parkings atomic.Int32
	r.Node(handlers(flow.Handle(chatty)), rig.Linger(time.Second),
		countTransactions(&parkings, func(batches []*store.Batch) bool { return rig.Saves(batches, durable.Waiting) }))
	run := rig.Start(r, flow, "run", int(time.Hour))
	r.Until("run", durable.Waiting)
	for n := range calls {
		assert.Equal(t, n, callAdd(r, "run", n))
	}
	assert.Less(t, parkings.Load(), int32(calls/3))
	r.Until("run", durable.Waiting)

	callAdd(r, "run", 0)
	require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
	_ = rig.Failure(r, run, durable.ErrCancelled)
}

func TestAQuickDialogueTakesOneTripForEachCallAndRecordsNoTimers(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const calls = 30
		var timers, handovers atomic.Int32
		r.Node(handlers(flow.Handle(chatty)), rig.Linger(time.Second), countTransactions(&timers, func(batches []*store.Batch) bool {
			return slices.ContainsFunc(rig.Records(batches), func(record *store.Record) bool { return record.Phase == store.PhaseTimer })
		}))
		caller := r.Node(durable.Config{}, rig.Linger(time.Second), countTransactions(&handovers, handsOver))
		rig.Start(r, flow, "run", int(time.Hour))
		r.Until("run", durable.Waiting)
		for n := range calls {
			got, err := add.Call(r.Ctx, caller.Client, "run", n)
			require.NoError(t, err)
			assert.Equal(t, n, got)
		}
		assert.Greater(t, handovers.Load(), int32(calls*2/3))
		assert.Less(t, timers.Load(), int32(calls/3))

		r.Until("run", durable.Waiting)
		assert.WithinDuration(t, time.Now().Add(time.Hour), r.Describe("run").WakeAt, time.Minute, "the last wait has its timer after all")
	})
}

func TestARunThatIsStartedByACallLingersForTheNext(t *testing.T) {
	r := postgres(t)
	var parkings atomic.Int32
	r.Node(handlers(flow.Handle(chatty)), rig.Linger(time.Hour),
		countTransactions(&parkings, func(batches []*store.Batch) bool { return rig.Saves(batches, durable.Waiting) }))
	for n := range 3 {
		got, err := add.Call(r.Ctx, r.Client(), "run", n, flow.OrStart(int(durable.Forever)))
		require.NoError(t, err)
		assert.Equal(t, n, got)
		time.Sleep(50 * time.Millisecond) // One that is to park has then done so.
	}
	assert.Zero(t, parkings.Load())
}

func handsOver(batches []*store.Batch) bool {
	return slices.ContainsFunc(batches[0].Handovers, func(h *store.Handover) bool { return h.Done })
}

func TestAQuickCallHeedsWhatHasHappenedSinceTheLastAnswer(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(flow.Handle(chatty)), rig.Linger(time.Hour))
		var loseAnswer atomic.Bool
		caller := r.Node(durable.Config{}, rig.Linger(time.Hour), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if handsOver(batches) && loseAnswer.CompareAndSwap(true, false) {
					return rig.ErrCut
				}
				return nil
			})
		}))
		call := func(n int, options ...durable.Option) int {
			got, err := add.Call(r.Ctx, caller.Client, "run", n, options...)
			require.NoError(t, err)
			return got
		}
		run := rig.Start(r, flow, "run", int(durable.Forever))
		r.Until("run", durable.Waiting)
		assert.Equal(t, 1, call(1, durable.IdempotencyKey("once")))
		assert.Equal(t, 1, call(2, durable.IdempotencyKey("once")), "a key that has been used")
		assert.Equal(t, 3, callAdd(r, "run", 3))
		assert.Equal(t, 4, call(4), "another caller's message")
		loseAnswer.Store(true)
		assert.Equal(t, 5, call(5), "a commit that is not acknowledged")
		assert.False(t, loseAnswer.Load())
		history, err := r.Client().Export(r.Ctx, "run")
		require.NoError(t, err)
		assert.Len(t, history.Messages, 4)

		require.NoError(t, r.Client().Terminate(r.Ctx, "run", ""))
		_, err = add.Call(r.Ctx, caller.Client, "run", 6)
		assert.ErrorIs(t, err, durable.ErrEnded)
		_, err = run.Result(r.Ctx)
		assert.Error(t, err)
	})
}

func TestABusyRunGivesWayToItsTimerAStopAndARunThatNeedsItsSlot(t *testing.T) {
	r := postgres(t)
	config := handlers(flow.Handle(chatty), child.Handle(echo))
	makeBusy := func(uid string, patience time.Duration) *durable.Run[int] {
		run := rig.Start(r, flow, uid, int(patience))
		r.Until(uid, durable.Waiting)
		callAdd(r, uid, 0)
		return run
	}
	worker := r.Node(config, rig.Linger(time.Hour))
	_ = rig.Failure(r, makeBusy("timed", 3*time.Second), durable.ErrTimeout)
	makeBusy("stopped", durable.Forever)
	worker.Stop(r.Ctx)
	assert.Equal(t, durable.Waiting, r.Describe("stopped").Status)

	config.Queues = map[string]durable.Queue{"default": {Slots: 1}}
	r.Node(config, rig.Linger(time.Hour))
	makeBusy("alone", durable.Forever)
	rig.Result(r, rig.Start(r, child, "next", 0))
}

func TestWorkersClaimRunsFromTheirNoticeAndEachRunKeepsItsWorker(t *testing.T) {
	r := postgres(t)
	execute(r, "ALTER TABLE durable.river_job ADD CHECK (state <> 'running')") // No fetch can succeed.
	where := durable.Workflow[int, []string]{Name: "Where"}
	for _, name := range []string{"a", "b"} {
		r.Node(durable.Config{Name: name, Workflows: []durable.Handler{where.Handle(func(ctx durable.Context, _ int) (names []string, _ error) {
			for range 2 {
				_ = awaitPing(ctx)
				here, _ := durable.Step(ctx, "where", give(name))
				names = append(names, here)
			}
			return names, nil
		})}}, rig.Linger(0))
	}
	awaitListeners(r, 2)
	time.Sleep(2 * transition.PollInterval) // Each then knows of the other.
	used := map[string]bool{}
	for len(used) < 2 {
		run := rig.Start(r, where, "", 0)
		for range 2 {
			r.Until(run.UID, durable.Waiting)
			send(r, run.UID, 0)
		}
		names := rig.Result(r, run)
		assert.Equal(t, names[0], names[1])
		used[names[0]] = true
	}
}

func TestAResultTellsItsLimitedQueueThatThereIsRoom(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var told atomic.Int32
		config := handlers(flow.Handle(echo))
		config.Queues = map[string]durable.Queue{"default": {Limits: durable.Limits{Concurrency: 1}}}
		r.Node(config, countTransactions(&told, func(batches []*store.Batch) bool {
			return rig.Saves(batches, durable.Completed) && slices.Contains(batches[len(batches)-1].Notices, store.AdmitNotice("default"))
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		r.Eventually("the ending has sent the notice", func() bool { return told.Load() > 0 })
	})
}

func TestRunsThatAreQueuedTogetherBeginByPriority(t *testing.T) {
	r := postgres(t)
	const urgent = 9
	began, gate := make(chan int, urgent+1), rig.NewGate()
	defer gate.Open()
	config := handlers(flow.Handle(func(ctx durable.Context, n int) (int, error) {
		return 0, durable.Do(ctx, "work", func(ctx context.Context) error { began <- n; return gate.Pass(ctx) })
	}))
	config.Queues = map[string]durable.Queue{"default": {Slots: 1}}
	r.Node(config)
	awaitListeners(r, 1)
	require.NoError(t, pgx.BeginFunc(r.Ctx, r.Pool, func(tx pgx.Tx) (err error) {
		for n := 0; n <= urgent && err == nil; n++ {
			_, err = flow.StartTx(r.Ctx, r.Client(), tx, "", n, durable.Prioritize(map[bool]durable.Priority{true: durable.Urgent}[n == urgent]))
		}
		return err
	}))
	assert.Equal(t, urgent, rig.Await(r, began))
}

func awaitListeners(r *rig.Rig, workers int) {
	r.Eventually("the workers listen for jobs", func() bool {
		return count(r, "pg_stat_activity WHERE query LIKE 'LISTEN %' || $1 || '.river_%'", r.Schema) == workers
	})
}
