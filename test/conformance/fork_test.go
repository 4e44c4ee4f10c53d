package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func fork(r *rig.Rig, uid, step, newUID string) *durable.Run[int] {
	r.T.Helper()
	_, err := r.Client().Fork(r.Ctx, uid, step, newUID)
	require.NoError(r.T, err)
	return flow.Run(r.Client(), newUID)
}

func TestAForkKeepsWhatWasNamedAfterItsSource(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		owner := durable.State[string]{Name: "owner"}
		r.Worker(
			child.Handle(func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "charge", durable.AtMostOnce()), nil }),
			flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				charged, err := child.Call(ctx, ctx.UID()+"-pay", 0)
				_, _ = durable.GoStep(ctx, "log "+ctx.UID(), e.Step("log")).Wait(ctx)
				_ = owner.Set(ctx, ctx.UID())
				e.do(ctx, "ship")
				_, _ = child.Call(ctx, ctx.UID()+"-tip", 0)
				e.do(ctx, "mail")
				return charged, err
			}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.Equal(t, 1, rig.Result(r, fork(r, "run", "ship", "pay")))
		assert.Equal(t, 1, rig.Result(r, fork(r, "pay", "mail", "again")))
		assert.Equal(t, map[string]int{"charge": 3, "log": 1, "ship": 2, "mail": 3}, e.All())
		assert.Equal(t, "pay", r.Describe("pay-tip").ParentUID)
	})
}

func TestAForkDoesNotStartAChildThatOutlivedItsSource(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(
			child.Handle(func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "charge"); return receivePing(ctx, 0) }),
			flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				charge, err := child.Child(ctx, "", 0)
				if e.do(ctx, "ship") > 1 {
					return charge.Wait(ctx)
				}
				return 0, err
			}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		uid := list(r, durable.Filter{ParentUID: "run"})[0].UID
		_, err := r.Client().Fork(r.Ctx, "run", "ship", "fork")
		require.ErrorIs(t, err, durable.ErrConflict)
		assert.ErrorContains(t, err, uid)

		send(r, uid, 7)
		r.Until(uid, durable.Completed)
		assert.Equal(t, 7, rig.Result(r, fork(r, "run", "ship", "fork")))
		assert.Equal(t, 1, e.Get("charge"))
	})
}

func TestAForkKeepsAStepThatWasUnderWayBesideItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		mailed := rig.NewGate()
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			ship := durable.GoStep(ctx, "ship", func(ctx context.Context) (int, error) { return e.Add("ship"), mailed.Pass(ctx) })
			_, _ = receivePing(ctx, 0)
			failed := e.try(ctx, "mail", "mail", 1)
			mailed.Open()
			_, err := ship.Wait(ctx)
			return 0, errors.Join(failed, err)
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, mailed.Entered)
		// The store's clock dates the step by its record, which a busy machine may be slow to write.
		time.Sleep(500 * time.Millisecond)
		send(r, "run", 0)
		rig.Failure(r, run, errDeclined)
		rig.Result(r, fork(r, "run", "mail", "fork"))
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Result(r, run)
		rig.Result(r, fork(r, "run", "mail", "fork of the retry"))
		assert.Equal(t, map[string]int{"ship": 1, "mail": 4}, e.All())
	})
}

func TestAForkOfARetriedRunKeepsWhatTheRetryDid(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			return 0, errors.Join(e.try(ctx, "pay", "pay", 1), e.try(ctx, "ship", "ship", 0))
		})
		d.worker.Stop(r.Ctx)
		d.retry()
		_, err := r.Client().Fork(r.Ctx, "run", "ship", "early")
		require.ErrorIs(t, err, durable.ErrConflict, "its past would have a gap")

		d.deploy(func(ctx durable.Context, _ int) (int, error) {
			return 0, errors.Join(e.try(ctx, "pay", "pay", 1), e.try(ctx, "ship", "ship", 0))
		})
		rig.Result(r, d.run)
		rig.Result(r, fork(r, "run", "ship", "fork"))
		assert.Equal(t, map[string]int{"pay": 2, "ship": 2}, e.All())
	})
}

func TestAForkIsRefusedBetweenTwoStepsThatARetryHasYetToRedo(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			return 0, errors.Join(e.try(ctx, "pay", "pay", 1), e.try(ctx, "ship", "ship", 1))
		})
		d.worker.Stop(r.Ctx)
		d.retry()
		_, err := r.Client().Fork(r.Ctx, "run", "ship", "")
		assert.ErrorIs(t, err, durable.ErrConflict, "the run and its fork would both pay")
		_, err = r.Client().Fork(r.Ctx, "run", "pay", "")
		assert.NoError(t, err)
	})
}

func TestAForkDoesNotTakeAStepsOwnErrorForACancel(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Do(ctx, "ask", func(context.Context) error { return fmt.Errorf("the other run: %w", durable.ErrCancelled) })
			return e.do(ctx, "ship") + e.do(ctx, "mail"), nil
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		rig.Result(r, fork(r, "run", "mail", "fork"))
		assert.Equal(t, map[string]int{"ship": 1, "mail": 2}, e.All())
	})
}

func TestAForkIsRetriedOnceItsSourcesChildHasBeen(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(child.Handle(func(ctx durable.Context, _ int) (int, error) { return 5, e.try(ctx, "charge", "charge", 1) }))
		failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			f, _ := child.Child(ctx, "kid", 0)
			e.do(ctx, "ship")
			return f.Wait(ctx)
		})
		fork(r, "run", "ship", "fork")
		r.Until("fork", durable.Failed)
		require.NoError(t, r.Client().Retry(r.Ctx, "kid"))
		r.Until("kid", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "fork"))
		assert.Equal(t, 5, rig.Result(r, flow.Run(r.Client(), "fork")))
	})
}

func TestAForkDoesNotTakeAnItemsIndexForItsUID(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			got, err := durable.Map(ctx, "each", upTo(3), 3, func(ctx durable.Context, i int) (int, error) {
				return durable.Step(ctx, "get", func(context.Context) (int, error) {
					time.Sleep(time.Duration(3-i) * 50 * time.Millisecond)
					return i + 1, nil
				})
			})
			e.do(ctx, "ship")
			return got[0]*100 + got[1]*10 + got[2], err
		}))
		assert.Equal(t, 123, rig.Result(r, rig.Start(r, flow, "2", 0)))
		assert.Equal(t, 123, rig.Result(r, fork(r, "2", "ship", "1")))
	})
}

func TestAForkOfARetriedRunIsCutInTheOrderOfTheNewWay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			err := e.try(ctx, "quote", "quote", 1)
			if err == nil {
				_, err = durable.GoStep(ctx, "charge", e.Step("charge"), durable.AtMostOnce()).Wait(ctx)
			}
			return e.do(ctx, "release"), err
		})
		d.retry()
		rig.Result(r, d.run)
		rig.Result(r, fork(r, "run", "release", "late"))
		assert.Equal(t, map[string]int{"quote": 2, "charge": 1, "release": 2}, e.All())
		rig.Result(r, fork(r, "run", "charge", "early"))
		assert.Equal(t, map[string]int{"quote": 2, "charge": 2, "release": 3}, e.All())
	})
}

func TestAForkIsRefusedWhileAWorkerOfTheFirstVersionCouldTakeIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "quote") + e.do(ctx, "pay"), nil }))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		old := durable.Executor{ID: "old", Name: "old", Version: "1", Queues: []string{"default"}, Workflows: []string{flow.Name}, DeadAfter: time.Hour}
		require.NoError(t, r.Observer().Store.Beat(r.Ctx, old))
		_, err := r.Client().Fork(r.Ctx, "run", "pay", "fork")
		require.ErrorIs(t, err, durable.ErrConflict)
		require.NoError(t, r.Observer().Store.Leave(r.Ctx, old.ID))
		rig.Result(r, fork(r, "run", "pay", "fork"))
	})
}

func TestAForkAtTheCancelOfARetryNeitherStallsNorRepeatsWhatFollowedTheFailure(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		var patience atomic.Int64
		code := func(ctx durable.Context, _ int) (int, error) {
			n, err := ping.Receive(ctx, time.Duration(patience.Load()))
			ctx.Random()
			e.do(ctx.WithoutCancel(), "release")
			e.do(ctx.WithoutCancel(), "mail")
			if errors.Is(err, durable.ErrCancelled) {
				e.do(ctx.WithoutCancel(), "tidy")
			}
			return n, err
		}
		d := failUnder(r, code)
		patience.Store(int64(time.Hour))
		d.retry()
		r.Until("run", durable.Waiting)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		r.Until("run", durable.Cancelled)

		for _, step := range []string{"mail", "tidy"} {
			_, err := r.Client().Fork(r.Ctx, "run", step, "")
			assert.ErrorIs(t, err, durable.ErrConflict, step)
			assert.ErrorContains(t, err, `fork from no later than "release"`, step)
		}
		forked := fork(r, "run", "release", "fork")
		assert.Nil(t, r.Until("fork", durable.Waiting).Stalled)
		send(r, "fork", 7)
		assert.Equal(t, 7, rig.Result(r, forked))
		assert.Equal(t, map[string]int{"release": 2, "mail": 2, "tidy": 1}, e.All())
	})
}

func TestAForkOfAForkKeepsOnlyTheLaterStepsThatWereUnderWay(t *testing.T) {
	t.Parallel()
	var e effects
	slow := func(ctx durable.Context, name string, d time.Duration) *durable.Future[int] {
		return durable.GoStep(ctx, name, func(context.Context) (int, error) { time.Sleep(d); return e.Add(name), nil })
	}
	code := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		beside := slow(ctx, "beside", time.Hour)
		_, _ = slow(ctx, "pay", time.Minute).Wait(ctx)
		_, _ = slow(ctx, "after", time.Minute).Wait(ctx)
		_, err := beside.Wait(ctx)
		return e.do(ctx, "ship") + e.do(ctx, "mail"), err
	})
	durabletest.Run(t, handlers(code), func(t *testing.T, env *durabletest.Env) {
		_, err := flow.Start(env.Ctx, env.Client, "run", 0)
		require.NoError(t, err)
		source := "run"
		for _, step := range []string{"mail", "ship", "pay"} {
			env.Advance(2 * time.Hour)
			_, err = env.Client.Fork(env.Ctx, source, step, "from "+step)
			require.NoError(t, err)
			source = "from " + step
		}
		env.Advance(2 * time.Hour)
		assert.Equal(t, map[string]int{"beside": 1, "pay": 2, "after": 2, "ship": 3, "mail": 4}, e.All())
	})
}
