package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	inTurn    = durable.OneAtATime("k", durable.OverlapWait)
	skipping  = durable.OneAtATime("k", durable.OverlapSkip)
	replacing = durable.OneAtATime("k", durable.OverlapReplace)
	turnLine  = "turn:" + flow.Name + "/k"
	// untilPinged continues as new on a ping of 0, and cleans up until a second ping if it is cancelled.
	untilPinged = flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		n, err := ping.Receive(ctx, durable.Forever)
		if err != nil {
			return 0, errors.Join(err, awaitPing(ctx.WithoutCancel()))
		} else if n == 0 {
			return 0, flow.ContinueAsNew(0)
		}
		return n, nil
	})
)

func TestRunsOfOneKeyGoOneAtATimeInTheOrderOfTheirStarts(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		uids := []string{"c", "a", "d", "b"}
		for _, uid := range append(uids, "gone") {
			rig.Start(r, flow, uid, 0, inTurn)
			assert.True(t, rig.Start(r, flow, uid, 0, replacing).Existed, "a repeat takes no second place")
		}
		require.NoError(t, r.Client().Cancel(r.Ctx, "gone", ""))
		worker := r.Worker(untilPinged)
		_, err := flow.Start(r.Ctx, worker.Client, "last", 0, inTurn)
		require.NoError(t, err)
		rig.Start(r, flow, "other key", 0, durable.OneAtATime("other", durable.OverlapSkip))
		waitsFor(r, "other key", "signal")
		uids = append(uids, "last")
		for i, uid := range uids {
			send(r, uid, 0)
			r.Eventually("it has continued as new", func() bool { return r.Describe(uid).Round == 1 })
			waitsFor(r, uid, "signal")
			for _, later := range uids[i+1:] {
				assert.Equal(t, durable.Condition{Kind: "turn", Name: flow.Name + "/k", HeldBy: uid}, waitsFor(r, later, "turn"))
			}
			worker.Crash()
			worker = r.Worker(untilPinged)
			require.NoError(t, r.Client().Terminate(r.Ctx, uid, ""))
		}
		linesEmpty(r, turnLine)
	})
}

func TestARunThatSkipsEndsUnbegunWhileAnotherHasItsKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		parent := durable.Workflow[int, int]{Name: "Parent"}
		first := rig.Start(r, flow, "first", 0, skipping)
		var skipped []*durable.Run[int]
		for range store.LineDepth + 8 {
			skipped = append(skipped, rig.Start(r, flow, "", 0, skipping))
		}
		r.Worker(untilPinged, parent.Handle(func(ctx durable.Context, _ int) (int, error) { return flow.Call(ctx, "", 0, skipping) }))
		for _, run := range append(skipped, rig.Start(r, parent, "", 0)) {
			_ = rig.Failure(r, run, durable.ErrSkipped)
		}
		assert.Equal(t, durable.Cancelled, r.Describe(skipped[0].UID).Status)
		send(r, "first", 1)
		rig.Result(r, first)
		rig.Start(r, flow, "later", 0, skipping)
		waitsFor(r, "later", "signal")
	})
}

func TestARunThatReplacesWaitsForTheCleanUpOfThoseAhead(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(untilPinged)
		old := rig.Start(r, flow, "old", 0, replacing)
		waitsFor(r, "old", "signal")
		var between []*durable.Run[int]
		for range store.LineDepth + 8 {
			between = append(between, rig.Start(r, flow, "", 0, inTurn))
		}
		between = append(between, rig.Start(r, flow, "newer", 0, replacing))
		rig.Start(r, flow, "newest", 0, replacing)
		rig.Start(r, flow, "behind", 0, inTurn)
		for _, run := range between {
			assert.ErrorContains(t, rig.Failure(r, run, durable.ErrCancelled), "replaced it")
		}
		assert.Equal(t, "old", waitsFor(r, "newest", "turn").HeldBy)
		send(r, "old", 1)
		_ = rig.Failure(r, old, durable.ErrCancelled)
		waitsFor(r, "newest", "signal")
		assert.Equal(t, "newest", waitsFor(r, "behind", "turn").HeldBy)
	})
}

func TestARetryOrAForkWaitsItsTurnAndCountsAgainstItsRate(t *testing.T) {
	for name, policy := range map[string]durable.Option{"skip": skipping, "replace": replacing} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				r.Worker(flow.Handle(func(ctx durable.Context, waits int) (int, error) {
					if waits > 0 {
						return 0, awaitPing(ctx)
					}
					e.do(ctx, "prepare")
					return durable.Step(ctx, "pay", failsOnce(&e.Tally, "pay"))
				}))
				run := rig.Start(r, flow, "run", 0, policy, durable.Throttle("k", 2, time.Hour))
				_ = rig.Failure(r, run, errDeclined)
				other := rig.Start(r, flow, "other", 1, policy)
				waitsFor(r, "other", "signal")
				require.NoError(t, r.Client().Retry(r.Ctx, "run"))
				_, err := r.Client().Fork(r.Ctx, "run", "pay", "fork")
				require.NoError(t, err)
				waitsFor(r, "run", "turn")
				waitsFor(r, "fork", "turn")
				send(r, "other", 1)
				rig.Result(r, other)
				rig.Result(r, run)
				assert.Equal(t, durable.Condition{Kind: "rate", Name: flow.Name + "/k"}, waitsFor(r, "fork", "rate"))
				assert.Equal(t, map[string]int{"prepare": 1, "pay": 2}, e.All())
			})
		})
	}
}

func TestAKeysRateHoldsAndThenLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const period = 150 * time.Millisecond
		clock := durable.Workflow[int, time.Time]{Name: "Clock"}
		r.Worker(clock.Handle(func(ctx durable.Context, _ int) (time.Time, error) { return ctx.Now(), nil }))
		var runs []*durable.Run[time.Time]
		for range 7 {
			runs = append(runs, rig.Start(r, clock, "", 0, durable.Throttle("k", 2, period)))
		}
		first := r.Describe(runs[0].UID).CreatedAt
		for i, run := range runs {
			assert.GreaterOrEqual(t, rig.Result(r, run).Sub(first), time.Duration(i/2)*period)
		}
		linesEmpty(r, "rate:Clock/k")
	})
}

func TestAPausedRunTakesNoPlaceInItsRate(t *testing.T) {
	t.Parallel()
	hourOfStart := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return ctx.Now().Hour(), nil })
	durabletest.Run(t, handlers(hourOfStart), func(t *testing.T, env *durabletest.Env) {
		for _, uid := range []string{"first", "paused", "third"} {
			_, err := flow.Start(env.Ctx, env.Client, uid, 0, durable.Throttle("k", 1, time.Hour))
			require.NoError(t, err)
			env.Advance(0)
		}
		require.NoError(t, env.Client.Pause(env.Ctx, "paused"))
		env.Advance(90 * time.Minute)
		require.NoError(t, env.Client.Resume(env.Ctx, "paused"))
		for hour, uid := range []string{"first", "third", "paused"} {
			began, err := flow.Run(env.Client, uid).Result(env.Ctx)
			require.NoError(t, err)
			assert.Equal(t, hour, began, uid)
		}
	})
}

func TestRunsOverAKeysRateLimitAreSkipped(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var runs []*durable.Run[int]
		for range 40 {
			runs = append(runs, rig.Start(r, flow, "", 0, durable.RateLimit("k", 2, time.Hour)))
		}
		r.Worker(flow.Handle(echo))
		for _, run := range runs[2:] {
			_ = rig.Failure(r, run, durable.ErrSkipped)
		}
		for _, run := range append(runs[:2], rig.Start(r, flow, "", 0, durable.RateLimit("other", 2, time.Hour))) {
			rig.Result(r, run)
		}
		for range 2 {
			rig.Result(r, rig.Start(r, flow, "", 0, durable.RateLimit("brief", 1, time.Millisecond)))
			time.Sleep(2 * time.Millisecond)
		}
	})
}

func TestDelayedAndScheduledRunsTakeTheirTurns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(untilPinged)
		rig.Start(r, flow, "tomorrow", 0, inTurn, durable.Delay(24*time.Hour))
		rig.Start(r, flow, "now", 0, inTurn)
		waitsFor(r, "now", "signal")
		rig.Start(r, flow, "soon", 0, inTurn, durable.Delay(time.Millisecond))
		waitsFor(r, "soon", "turn")
		_ = rig.Failure(r, rig.Start(r, flow, "late", 0, inTurn, durable.Timeout(time.Millisecond)), durable.ErrDeadline)

		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "tick", Cron: "@every 1s"}, 0, inTurn))
		var ticks []durable.Summary
		r.Eventually("it has ticked", func() bool { ticks = list(r, durable.Filter{UIDPrefix: "tick@"}); return len(ticks) > 0 })
		assert.Equal(t, []string{turnLine}, ticks[0].WaitingOn)
	})
}

func TestASkippedRunThatAlwaysRunsIsCalledWithItsCancel(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		always := durable.Workflow[int, int]{Name: "Always", AlwaysRuns: true}
		r.Worker(always.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := awaitPing(ctx); !errors.Is(err, durable.ErrSkipped) {
				return 0, err
			}
			return durable.Step(ctx.WithoutCancel(), "report", tally.Step("report"))
		}))
		rig.Start(r, always, "first", 0, skipping)
		_ = rig.Failure(r, rig.Start(r, always, "second", 0, skipping), durable.ErrSkipped)
		assert.Equal(t, 1, tally.Get("report"))

		send(r, "first", 1)
		_, err := r.Client().Fork(r.Ctx, "second", "report", "fork")
		require.NoError(t, err)
		waitsFor(r, "fork", "signal") // It begins at the cancel, as any fork of a cancelled run does.
	})
}

func TestAStartWhoseAcknowledgementIsLostReplacesNoLaterRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(untilPinged)
		var lost atomic.Bool
		stored, repeat := make(chan struct{}), rig.NewGate()
		starter := r.Node(durable.Config{}, rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if len(batches[0].Inserts) == 0 || lost.Swap(true) {
					return nil
				}
				close(stored)
				return errors.Join(repeat.Pass(context.Background()), rig.ErrCut)
			})
		}))
		started := make(chan error, 1)
		go func() { _, err := flow.Start(r.Ctx, starter.Client, "first", 0, replacing); started <- err }()
		rig.Await(r, stored)
		send(r, "first", 1)
		r.Until("first", durable.Completed)
		later := rig.Start(r, flow, "later", 0, inTurn)
		waitsFor(r, "later", "signal")
		repeat.Open()
		require.NoError(t, rig.Await(r, started))
		linesEmpty(r)
		send(r, "later", 1)
		rig.Result(r, later)
		linesEmpty(r, turnLine)
	})
}

func TestAStartInATransactionTakesItsTurnOnlyIfThatCommits(t *testing.T) {
	r := postgres(t)
	r.Worker(untilPinged)
	tx, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(context.Background()) }()
	_, err = flow.StartTx(r.Ctx, r.Client(), tx, "slow", 0, inTurn)
	require.NoError(t, err)
	rig.Start(r, flow, "quick", 0, inTurn)
	waitsFor(r, "quick", "signal")
	require.NoError(t, tx.Commit(r.Ctx))
	assert.Equal(t, "quick", waitsFor(r, "slow", "turn").HeldBy)
	send(r, "quick", 1)
	waitsFor(r, "slow", "signal")
}

func TestBadTurnsAndRatesAreRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for i, option := range []durable.Option{
			durable.OneAtATime(" ", durable.OverlapWait), durable.OneAtATime("k", ""), durable.OneAtATime("k", durable.OverlapAllow),
			durable.Throttle("", 1, time.Second), durable.Throttle("k", 0, time.Second), durable.Throttle("k", 1001, time.Second), durable.Throttle("k", 1, 0),
		} {
			_, err := flow.Start(r.Ctx, r.Client(), "run", 0, option)
			assert.ErrorIs(t, err, durable.ErrInvalid, i)
			assert.ErrorIs(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "s", Cron: "@daily"}, 0, option), durable.ErrInvalid, i)
		}
		assert.ErrorIs(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "s", Cron: "@daily", Overlap: durable.OverlapReplace}, 0), durable.ErrInvalid)
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), "run", 0, inTurn), durable.ErrInvalid)
		assert.Empty(t, list(r, durable.Filter{}))
	})
}

func TestARunThatASignalStartsTakesItsTurn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(untilPinged)
		rig.Start(r, flow, "first", 0, inTurn)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "second", 7, flow.OrStart(0, inTurn)))
		waitsFor(r, "second", "turn")
		send(r, "first", 1)
		assert.Equal(t, 7, rig.Result(r, flow.Run(r.Client(), "second")))
		linesEmpty(r, turnLine)
	})
}
