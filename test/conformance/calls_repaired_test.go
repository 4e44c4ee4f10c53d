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
	"github.com/datalayer/datalayer-durable/test/rig"
)

// countsAfterPing is a counter that reads no call until it is pinged.
func countsAfterPing(ctx durable.Context, sum int) (int, error) {
	if sum == 0 {
		_ = awaitPing(ctx)
	}
	return counter(ctx, sum)
}

// timeOutThen has a run's call of add(70) time out, and the target then act on it. From then on the code asks for n, and waits.
func timeOutThen(r *rig.Rig, n int) *durable.Run[int] {
	var mended atomic.Bool
	r.Worker(flow.Handle(countsAfterPing), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
		request, timeout := 70, time.Duration(0)
		if mended.Load() {
			request, timeout = n, durable.Forever
		}
		sum, err := add.CallFrom(ctx, "target", request, timeout)
		_, _ = durable.Step(ctx, "after", give(0))
		return sum, err
	}))
	rig.Start(r, flow, "target", 0)
	run := rig.Start(r, adder, "run", 0)
	_ = rig.Failure(r, run, durable.ErrTimeout)
	send(r, "target", 0)
	mended.Store(true)
	return run
}

func TestARetryWithAnotherRequestStallsUntilTheFirstOnesAnswerIsAccepted(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		run := timeOutThen(r, 71)
		for range 2 {
			require.NoError(t, r.Client().Retry(r.Ctx, "run"))
			_ = rig.Stall(r, run, durable.ErrMismatch)
		}
		require.NoError(t, r.Client().Accept(r.Ctx, "run"))
		assert.Equal(t, 70, rig.Result(r, run))
		assert.Equal(t, 70, callAdd(r, "target", 0))
	})
}

func TestARetryDoesNotSendARequestAgainOnceTheCalledRunIsDeleted(t *testing.T) {
	r := postgres(t)
	run := timeOutThen(r, 70)
	assert.Equal(t, 70, callAdd(r, "target", 0))
	execute(r, "DELETE FROM durable.run WHERE uid = 'target'")
	rig.Start(r, flow, "target", 1)
	require.NoError(t, r.Client().Retry(r.Ctx, "run"))
	assert.Equal(t, 70, rig.Result(r, run))
	assert.Equal(t, 1, callAdd(r, "target", 0))
}

func TestARetryOfAForkDoesNotSendItsSourcesRequestAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		timeOutThen(r, 70)
		forked := fork(r, "run", "after", "fork")
		_ = rig.Failure(r, forked, durable.ErrTimeout)
		require.NoError(t, r.Client().Retry(r.Ctx, "fork"))
		_ = rig.Failure(r, forked, durable.ErrConflict)
		assert.Equal(t, 70, callAdd(r, "target", 0))
	})
}

func TestACallerIsRetriedAfterTheRunThatItCalled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(addsOnce, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, _ := add.Receive(ctx, durable.Forever)
			if !mended.Load() {
				return 0, errDeclined
			}
			_ = awaitPing(ctx)
			return 0, call.Reply(ctx, 5)
		}))
		rig.Start(r, flow, "target", 0)
		run := rig.Start(r, adder, "run", 0)
		_ = rig.Failure(r, run, durable.ErrEnded)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.Contains(t, rig.Failure(r, run, durable.ErrEnded).Message, "retry it first")
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "target"))
		waitsFor(r, "target", "signal")
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		waitsFor(r, "run", "answer")
		send(r, "target", 0)
		assert.Equal(t, 5, rig.Result(r, run))
	})
}

func TestACallThatIsRenamedInFlightGetsItsAnswer(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		target := durable.Workflow[int, int]{Name: "Target"}
		r.Worker(target.Handle(doublesWhenPinged))
		called := rig.Start(r, target, "target", 0)
		old := r.Node(durable.Config{Version: "1", Workflows: []durable.Handler{addsOnce}})
		run := rig.Start(r, adder, "run", 21)
		waitsFor(r, "run", "answer")
		old.Stop(r.Ctx)
		r.Node(durable.Config{Version: "2", Workflows: []durable.Handler{adder.Handle(func(ctx durable.Context, n int) (int, error) {
			return add.CallFrom(ctx, "account/target", n, durable.Forever, durable.Was("call add on target"))
		})}})
		send(r, "target", 0)
		rig.Result(r, called)
		assert.Equal(t, 42, rig.Result(r, run))
	})
}

func TestACallTakesThePlaceOfAStepInBackOff(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(counter))
		rig.Start(r, flow, "target", 0)
		old := r.Node(durable.Config{Version: "1", Workflows: []durable.Handler{adder.Handle(func(ctx durable.Context, n int) (int, error) {
			return durable.Step(ctx, "add", func(context.Context) (int, error) { return 0, errors.New("away") }, durable.Retry(durable.RetryPolicy{Delay: time.Second}))
		})}})
		run := rig.Start(r, adder, "run", 21)
		waitsFor(r, "run", "retry")
		old.Stop(r.Ctx)
		r.Node(durable.Config{Version: "2", Workflows: []durable.Handler{adder.Handle(func(ctx durable.Context, n int) (int, error) {
			return add.CallFrom(ctx, "target", n, durable.Forever, durable.Was("add"))
		})}})
		assert.Equal(t, 21, rig.Result(r, run))
	})
}

func TestAForkPassesACallWhoseBranchWasCut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(countsAfterPing), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Go(ctx, "outer", func(ctx durable.Context) (int, error) {
				durable.Go(ctx, "ask", func(ctx durable.Context) (int, error) { return add.CallFrom(ctx, "target", 1, durable.Forever) })
				return receivePing(ctx, 0)
			}).Wait(ctx)
			return durable.Step(ctx, "after", give(0))
		}))
		rig.Start(r, flow, "target", 0)
		run := rig.Start(r, adder, "run", 0)
		waitsFor(r, "run", "answer")
		send(r, "run", 0)
		rig.Result(r, run)
		_, err := r.Client().Fork(r.Ctx, "run", "after", "")
		assert.NoError(t, err)
	})
}

func TestACallerWhoseRowIsLockedHoldsUpNoOther(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(countsAfterPing), addsOnce)
	rig.Start(r, flow, "target", 0)
	run := rig.Start(r, adder, "run", 1)
	waitsFor(r, "run", "answer")
	tx, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(context.Background()) }()
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "run", 0))
	send(r, "target", 0)
	for n := range 5 { // The answer outlasts the round that gave it.
		assert.Equal(t, 2+n, callAdd(r, "target", 1))
	}
	require.NoError(t, tx.Commit(r.Ctx))
	assert.Equal(t, 1, rig.Result(r, run))
	r.Eventually("the chore is done", func() bool { return count(r, "durable.chore") == 0 })
}
