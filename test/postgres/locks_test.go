package postgres

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// countSkips counts the node's transactions that found a run locked by another.
func countSkips(skips *atomic.Int64) rig.Option {
	return rig.Prepare(func(n *rig.Node) {
		n.After(func(batches []*store.Batch) error {
			for _, batch := range batches {
				for _, lock := range batch.Locks {
					if lock.Exists && lock.Row == nil {
						skips.Add(1)
					}
				}
			}
			return nil
		})
	})
}

func TestAClaimWaitsForAFencedWriteInFlightAndThenSeesIt(t *testing.T) {
	r := parallel(t)
	gate := rig.NewGate()
	config := durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Step(ctx, "pay", func(ctx context.Context) (int, error) { return 0, gate.Pass(ctx) })
	})}}
	owner := r.Node(config)
	run := rig.Start(r, flow, "run", 0)
	rig.Await(r, gate.Entered)
	owned, err := owner.Store.Owned(r.Ctx, owner.ID)
	require.NoError(t, err)
	record := func(seq int) *store.Append {
		return &store.Append{Run: owned[0].ID, Epoch: owned[0].Epoch, Record: &store.Record{
			Seq: seq, Key: durabletype.Key{Kind: durabletype.KindStep, Name: "pay"}, Phase: store.PhaseDone, Outcome: store.Outcome{Value: "7"},
		}}
	}

	// The owner's write has passed its epoch check, and not committed, when the owner is taken for dead.
	inFlight := owner.Store.Begin()
	require.NoError(t, inFlight.Exchange(r.Ctx, &store.Batch{Appends: []*store.Append{record(1)}}, false))
	owner.CutOff(true)
	owner.DeclareDead()
	var skips atomic.Int64
	r.Node(config, countSkips(&skips))
	r.Eventually("the heir has found the run locked", func() bool { return skips.Load() > 0 })
	assert.Equal(t, owner.ID, r.Describe("run").Executor)
	require.NoError(t, inFlight.Exchange(r.Ctx, &store.Batch{}, true))

	assert.Equal(t, 7, rig.Result(r, run))
	assert.Empty(t, gate.Entered, "the step did not run again")
	late := record(2)
	require.NoError(t, owner.Store.Begin().Exchange(r.Ctx, &store.Batch{Appends: []*store.Append{late}}, true))
	assert.Equal(t, store.Fenced, late.Result)
	assert.Equal(t, 1, count(r, "@.journal"))
}

func TestARunCannotParkPastASignalThatHasNotCommitted(t *testing.T) {
	r := parallel(t)
	proceed := make(chan struct{})
	var skips atomic.Int64
	worker := r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		<-proceed
		return receivePing(ctx, 0)
	})}}, countSkips(&skips))
	worker.Mute(true)
	run := rig.Start(r, flow, "run", 0)
	r.Until("run", durable.Running)

	// The sender sees a running run, so it wakes nothing. The run sees no signal, so it wants to park.
	tx := begin(r)
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "run", 7))
	close(proceed)
	r.Eventually("the park has found the run locked", func() bool { return skips.Load() > 0 })
	require.NoError(t, tx.Commit(r.Ctx))
	assert.Equal(t, 7, rig.Result(r, run))
}

func TestASignalCannotSlipPastAParkThatHasNotCommitted(t *testing.T) {
	r := parallel(t)
	var skips atomic.Int64
	sender, worker := r.Node(durable.Config{}, countSkips(&skips)), r.Worker(flow.Handle(receivePing))
	worker.Mute(true)
	sent := make(chan error, 1)
	var once sync.Once
	worker.During(func(batches []*store.Batch) error {
		if rig.Saves(batches, durable.Waiting) {
			once.Do(func() {
				go func() { sent <- ping.Send(r.Ctx, sender.Client, "run", 7) }()
				r.Eventually("the signal has found the run locked", func() bool { return skips.Load() > 0 })
			})
		}
		return nil
	})
	run := rig.Start(r, flow, "run", 0)
	require.NoError(t, rig.Await(r, sent))
	assert.Equal(t, 7, rig.Result(r, run))
}

func TestAChildsEndingDoesNotDeadlockWithACancelFromAbove(t *testing.T) {
	r := parallel(t)
	gate := rig.NewGate()
	var skips atomic.Int64
	r.Node(durable.Config{Workflows: []durable.Handler{
		flow.Handle(func(ctx durable.Context, _ int) (int, error) { return child.Call(ctx, "child", 0) }),
		child.Handle(func(ctx durable.Context, _ int) (int, error) { return 1, durable.Do(ctx, "work", gate.Pass) }),
	}}, countSkips(&skips))
	run := rig.Start(r, flow, "parent", 0)
	rig.Await(r, gate.Entered)
	r.Until("parent", durable.Waiting)

	// The cancel holds the parent and wants the child. The ending holds the child and wants the parent.
	tx := begin(r)
	require.NoError(t, r.Client().CancelTx(r.Ctx, tx, "parent", ""))
	gate.Open()
	r.Eventually("the ending has found the parent locked", func() bool { return skips.Load() > 0 })
	require.NoError(t, r.Client().CancelTx(r.Ctx, tx, "child", ""))
	require.NoError(t, tx.Commit(r.Ctx))

	rig.Failure(r, run, durable.ErrCancelled)
	r.Until("child", durable.Cancelled)
}

func TestACascadeOutlastsALockedChildAndDelaysNoOther(t *testing.T) {
	r := parallel(t)
	r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		_, _ = child.Child(ctx, "locked", 0)
		return child.Call(ctx, "free", 0)
	}))
	rig.Start(r, flow, "parent", 0)
	r.Until("locked", durable.Waiting)
	r.Until("free", durable.Waiting)
	tx := begin(r)
	require.NoError(t, durable.Signal[int]{Name: "other"}.SendTx(r.Ctx, r.Client(), tx, "locked", 0))
	require.NoError(t, r.Client().Cancel(r.Ctx, "parent", ""))
	r.Until("free", durable.Cancelled)
	r.Until("parent", durable.Cancelled)
	require.NoError(t, tx.Rollback(r.Ctx))
	r.Until("locked", durable.Cancelled)
}

func TestAnOpenStartTxStallsNoOtherStartInTheSameFlush(t *testing.T) {
	r := parallel(t)
	const others = 20
	worker := r.Worker(flow.Handle(double))
	tx := begin(r)
	_, err := flow.StartTx(r.Ctx, r.Client(), tx, "contested", 100)
	require.NoError(t, err)

	// Transactions are refused until one holds all the starts together.
	var together atomic.Bool
	worker.Before(func(batches []*store.Batch) error {
		inserts := len(batches[0].Inserts)
		if together.CompareAndSwap(false, inserts == others+1); inserts > 0 && !together.Load() {
			return rig.ErrCut
		}
		return nil
	})
	contested := make(chan *durable.Run[int], 1)
	go func() {
		run, err := flow.Start(r.Ctx, worker.Client, "contested", 0)
		assert.NoError(t, err)
		contested <- run
	}()
	var starters sync.WaitGroup
	for n := range others {
		starters.Go(func() {
			if run, err := flow.Start(r.Ctx, worker.Client, fmt.Sprint("run-", n), n); assert.NoError(t, err) {
				result, err := run.Result(r.Ctx)
				assert.NoError(t, err)
				assert.Equal(t, 2*n, result)
			}
		})
	}
	starters.Wait()
	assert.Empty(t, contested)

	require.NoError(t, tx.Commit(r.Ctx))
	run := rig.Await(r, contested)
	assert.True(t, run.Existed)
	assert.Equal(t, 200, rig.Result(r, run))
}

func TestStartTxCommitsAndRollsBackWithItsCaller(t *testing.T) {
	r := parallel(t)
	worker := r.Worker(flow.Handle(double))
	kept, dropped := begin(r), begin(r)
	run, err := flow.StartTx(r.Ctx, worker.Client, kept, "kept", 2)
	require.NoError(t, err)
	again, err := flow.StartTx(r.Ctx, worker.Client, kept, "kept", 3)
	require.NoError(t, err)
	assert.True(t, again.Existed)
	_, err = flow.StartTx(r.Ctx, worker.Client, dropped, "dropped", 2)
	require.NoError(t, err)
	assert.Zero(t, count(r, "@.run"))

	var lockTimeout string
	require.NoError(t, kept.QueryRow(r.Ctx, "SHOW lock_timeout").Scan(&lockTimeout))
	assert.Equal(t, "0", lockTimeout, "the caller's settings are untouched")
	require.NoError(t, dropped.Rollback(r.Ctx))
	require.NoError(t, kept.Commit(r.Ctx))
	assert.Equal(t, 4, rig.Result(r, run))
	assert.Equal(t, 1, count(r, "@.run"))
}

func TestConcurrentWritesShareCommits(t *testing.T) {
	r := parallel(t)
	node := r.Node(durable.Config{})
	var starters sync.WaitGroup
	for range 200 {
		starters.Go(func() {
			_, err := flow.Start(r.Ctx, node.Client, "", 0)
			assert.NoError(t, err)
		})
	}
	starters.Wait()
	assert.Equal(t, 200, count(r, "@.run"))
	assert.Less(t, count(r, "(SELECT DISTINCT xmin::text FROM @.run) AS transactions"), 100)
}

func TestAHeldParentDelaysNoTimerAndTakesNoSlot(t *testing.T) {
	r := parallel(t)
	var tally rig.Tally
	const children = 1100 // More than one batch of timers.
	r.Node(durable.Config{Queues: map[string]durable.Queue{"default": {Slots: 20}}, Workflows: []durable.Handler{
		child.Handle(func(ctx durable.Context, n int) (int, error) {
			_, err := durable.Race(ctx, "alarm", durable.After(time.Duration(n)*time.Millisecond))
			tally.Add("woken")
			return n, err
		}),
		flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			results, err := durable.Map(ctx, "all", make([]int, children), children, func(ctx durable.Context, _ int) (int, error) {
				return child.Call(ctx, "", int(time.Hour/time.Millisecond))
			})
			return len(results), err
		}),
	}})
	run := rig.Start(r, flow, "parent", 0)
	r.Eventually("all wait", func() bool { return count(r, "@.run WHERE status = 'waiting'") == children+1 })
	tx := begin(r)
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "parent", 0))
	// Their timers are brought forward, and a new generation has each replay with its shorter sleep.
	exec(r, `UPDATE @.run SET wake_at = now(), input = '0', detail = '{"generation":1}' WHERE parent_uid = 'parent'`)
	r.Eventually("the children have woken", func() bool { return tally.Get("woken") == children })
	assert.Equal(t, 5, rig.Result(r, rig.Start(r, child, "", 5)))
	require.NoError(t, tx.Rollback(r.Ctx))
	assert.Equal(t, children, rig.Result(r, run))
}

func TestAHeldRunAtTheHeadOfALimitedQueueDelaysNoOther(t *testing.T) {
	r := parallel(t)
	config := durable.Config{
		Workflows: []durable.Handler{flow.Handle(double)},
		Queues:    map[string]durable.Queue{"default": {Limits: durable.Limits{Concurrency: 1}}},
	}
	r.Node(config).Stop(r.Ctx)
	head, next := rig.Start(r, flow, "head", 1), rig.Start(r, flow, "next", 2)
	tx := begin(r)
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "head", 0))
	r.Node(config)
	assert.Equal(t, 4, rig.Result(r, next))
	require.NoError(t, tx.Rollback(r.Ctx))
	assert.Equal(t, 2, rig.Result(r, head))
}
