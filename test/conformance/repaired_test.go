package conformance

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestARetriedRunThatHadSettledStillRefusesACancel(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := ctx.Settle(); err != nil {
				return e.do(ctx.WithoutCancel(), "refund"), err
			}
			e.do(ctx, "ship")
			return durable.Step(ctx, "notify", failsOnce(&e.Tally, "notify"))
		})
		worker := r.Worker(handler)
		run := rig.Start(r, flow, "run", 0)
		rig.Failure(r, run, errDeclined)
		worker.Stop(r.Ctx)

		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.ErrorIs(t, r.Client().Cancel(r.Ctx, "run", ""), durable.ErrEnded)
		r.Worker(handler)
		rig.Result(r, run)
		assert.Equal(t, map[string]int{"ship": 1, "notify": 2}, e.All())
	})
}

func TestASignalThatAWorkerHadNoKeyForIsReceivedOnceTheKeyIsBack(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		decision := durable.Signal[int]{Name: "decision", Once: true}
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return decision.Receive(ctx, durable.Forever) }))
		run := rig.Start(r, flow, "run", 0)
		require.NoError(t, decision.Send(r.Ctx, r.Node(durable.Config{Codec: codecOf(t, 1)}).Client, "run", 7))
		keyless := r.Node(config)
		_ = rig.Stall(r, run, durable.ErrBadValue)
		assert.False(t, r.Describe("run").Stalled.Acceptable, "accepting would throw the signal away")
		keyless.Stop(r.Ctx)

		config.Codec = codecOf(t, 1)
		restored := r.Node(config)
		require.NoError(t, restored.Retry(r.Ctx, "run"))
		assert.Equal(t, 7, rig.Result(r, flow.Run(restored.Client, "run")))
	})
}

func TestARetryAndAForkEachGetTheTimeThatTheRunWasGiven(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return durable.Step(ctx, "pay", func(context.Context) (int, error) { return 0, errDeclined })
		}))
		rig.Failure(r, rig.Start(r, flow, "run", 0, durable.Timeout(time.Hour)), errDeclined)
		worker.Stop(r.Ctx)

		_, err := r.Client().Fork(r.Ctx, "run", "pay", "fork")
		require.NoError(t, errors.Join(err, r.Client().Retry(r.Ctx, "run")))
		_, err = r.Client().Fork(r.Ctx, "run", "pay", "fork-of-retry")
		require.NoError(t, err)
		for _, uid := range []string{"run", "fork", "fork-of-retry"} {
			run := r.Describe(uid)
			assert.Equal(t, time.Hour, run.Deadline.Sub(run.UpdatedAt), uid)
		}
	})
}

func TestAForkFromAnotherStepUnderTheSameUIDIsAConflict(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "quote") + e.do(ctx, "pay"), nil }))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		for _, existed := range []bool{false, true} {
			fork, err := r.Client().Fork(r.Ctx, "run", "pay", "fix")
			require.NoError(t, err)
			assert.Equal(t, existed, fork.Existed)
		}
		for _, step := range []string{"quote", ""} {
			_, err := r.Client().Fork(r.Ctx, "run", step, "fix")
			assert.ErrorIs(t, err, durable.ErrConflict)
			assert.ErrorContains(t, err, `from "pay"`)
		}
	})
}

func TestAChildInheritsLabelsAndPriorityAndOnTheSameQueueTheKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, plain := child.Child(ctx, "plain", 0)
			_, elsewhere := child.Child(ctx, "elsewhere", 0, durable.OnQueue("other"))
			_, own := child.Child(ctx, "own", 0, durable.Key(""), durable.Prioritize(durable.Normal), durable.Labels(map[string]string{"plan": "free"}))
			return 0, errors.Join(plain, elsewhere, own)
		}))
		labels := map[string]string{"tenant": "acme", "plan": "pro"}
		rig.Result(r, rig.Start(r, flow, "", 0, durable.Key("acme"), durable.Prioritize(durable.High), durable.Labels(labels)))
		for uid, want := range map[string][]any{
			"plain":     {"acme", durable.High, labels},
			"elsewhere": {"", durable.High, labels},
			"own":       {"", durable.Normal, map[string]string{"tenant": "acme", "plan": "free"}},
		} {
			run := r.Describe(uid)
			assert.Equal(t, want, []any{run.Key, run.Priority, run.Labels}, uid)
		}
	})
}

func TestAnIdempotencyKeyHoldsForSevenDaysThoughTheRunContinuesAsNew(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(func(ctx durable.Context, sum int) (int, error) {
		n, err := receivePing(ctx, 0)
		if n == 0 {
			return sum, err
		}
		return 0, flow.ContinueAsNew(sum + n)
	}))
	run := rig.Start(r, flow, "run", 0)
	sendInRound := func(round, n int, key string) {
		r.Eventually("the run has continued", func() bool { return r.Describe("run").Round == round })
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", n, durable.IdempotencyKey(key)))
	}
	sendInRound(0, 1, "first")
	// This update takes no lock on the run, so it must not meet the round's own.
	r.Eventually("the first message is spent", func() bool { return r.Describe("run").Round == 1 })
	execute(r, "UPDATE durable.message SET at = at - interval '6 days 23 hours'")
	sendInRound(1, 10, "second")
	sendInRound(2, 1, "first")
	send(r, "run", 0)
	assert.Equal(t, 11, rig.Result(r, run))
}

func TestAForkIsSettledIfItKeepsWhatFollowedTheSettling(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			e.do(ctx, "quote")
			if err := ctx.Settle(); err != nil {
				return 0, err
			}
			return e.do(ctx, "ship") + e.do(ctx, "mail"), nil
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		worker.Stop(r.Ctx)
		for step, want := range map[string]error{"quote": nil, "ship": nil, "mail": durable.ErrEnded} {
			_, err := r.Client().Fork(r.Ctx, "run", step, step)
			require.NoError(t, err)
			assert.ErrorIs(t, r.Client().Cancel(r.Ctx, step, ""), want, step)
		}
	})
}

func TestForksAndRetriesCountAgainstTheirQueuesRate(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			e.do(ctx, "quote")
			if _, err := receivePing(ctx, 0); err != nil {
				return 0, err
			}
			return 0, e.try(ctx, "pay", "pay", 1)
		}))
		config.Queues = map[string]durable.Queue{"default": {Limits: durable.Limits{Rate: 2, Period: time.Hour}}}
		r.Node(config)
		awake := rig.Start(r, flow, "awake", 0)
		r.Until("awake", durable.Waiting)
		run := rig.Start(r, flow, "run", 0)
		send(r, "run", 0)
		rig.Failure(r, run, errDeclined)

		fork(r, "run", "pay", "fork")
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		send(r, "awake", 0)
		rig.Result(r, awake) // It was queued last, so the others have had their turn.
		assert.Equal(t, []durable.Status{durable.Queued, durable.Queued}, []durable.Status{r.Describe("run").Status, r.Describe("fork").Status})
	})
}
