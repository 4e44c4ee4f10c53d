package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// failsOnce is a step that is declined the first time.
func failsOnce(tally *rig.Tally, name string) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		if tally.Add(name) == 1 {
			return 0, errDeclined
		}
		return 1, nil
	}
}

func TestAPausedRunBeginsNoStepUntilItIsResumed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		queued := rig.Start(r, flow, "queued", 0)
		require.NoError(t, r.Client().Pause(r.Ctx, "queued"))
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			uid := ctx.UID()
			_ = durable.Do(ctx, "first", func(ctx context.Context) error { tally.Add(uid); return gate.Pass(ctx) })
			_, _ = durable.Step(ctx, "second", tally.Step(uid))
			return receivePing(ctx, 0)
		}))
		running, doomed := rig.Start(r, flow, "running", 0), rig.Start(r, flow, "doomed", 0)
		rig.Await(r, gate.Entered)
		rig.Await(r, gate.Entered)
		require.NoError(t, errors.Join(r.Client().Pause(r.Ctx, "running"), r.Client().Pause(r.Ctx, "running"), r.Client().Pause(r.Ctx, "doomed")))
		gate.Open()
		for _, uid := range []string{"queued", "running", "doomed"} {
			r.Until(uid, durable.Waiting)
			send(r, uid, 7)
			assert.True(t, r.Describe(uid).Paused)
		}
		require.NoError(t, r.Client().Cancel(r.Ctx, "doomed", ""))
		rig.Failure(r, doomed, durable.ErrCancelled)
		assert.Equal(t, map[string]int{"running": 1, "doomed": 1}, tally.All())

		for _, run := range []*durable.Run[int]{queued, running} {
			require.NoError(t, r.Client().Resume(r.Ctx, run.UID))
			assert.Equal(t, 7, rig.Result(r, run))
			assert.Equal(t, 2, tally.Get(run.UID))
			assert.ErrorIs(t, r.Client().Pause(r.Ctx, run.UID), durable.ErrEnded)
		}
	})
}

func TestAPauseKeepsTimersAndDeadlinesCounting(t *testing.T) {
	t.Parallel()
	sleeper := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, time.Hour) }))
	durabletest.Run(t, sleeper, func(t *testing.T, env *durabletest.Env) {
		status := func(uid string) durable.Status {
			env.Advance(0)
			run, err := env.Client.Describe(env.Ctx, uid)
			require.NoError(t, err)
			return run.Status
		}
		for uid, option := range map[string]durable.Option{"asleep": {}, "bounded": durable.Timeout(90 * time.Minute), "delayed": durable.Delay(5 * time.Hour)} {
			_, err := flow.Start(env.Ctx, env.Client, uid, 0, option)
			env.Advance(0)
			require.NoError(t, errors.Join(err, env.Client.Pause(env.Ctx, uid)))
		}
		env.Advance(2 * time.Hour)
		assert.Equal(t, []durable.Status{durable.Waiting, durable.Cancelled}, []durable.Status{status("asleep"), status("bounded")})
		require.NoError(t, errors.Join(env.Client.Resume(env.Ctx, "asleep"), env.Client.Resume(env.Ctx, "delayed")))
		assert.Equal(t, []durable.Status{durable.Completed, durable.Queued}, []durable.Status{status("asleep"), status("delayed")})
	})
}

func TestARetryRepeatsOnlyWhatFailed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Step(ctx, "optional", failsOnce(&tally, "optional"))
			_, _ = durable.Step(ctx, "reserve", tally.Step("reserve"))
			parts, err := durable.Map(ctx, "each", upTo(3), 3, func(ctx durable.Context, i int) (int, error) {
				if i == 0 {
					return durable.Step(ctx, "part", tally.Step("sound"))
				}
				return durable.Step(ctx, "part", failsOnce(&tally, fmt.Sprint(i)))
			})
			if err != nil {
				_, _ = durable.Step(ctx, "report", tally.Step("report"))
				return 0, fmt.Errorf("the parts: %w", err)
			}
			return parts[0] + parts[1] + parts[2], nil
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run", durable.By("operator")))
		assert.Equal(t, 3, rig.Result(r, run))
		assert.Equal(t, map[string]int{"optional": 1, "reserve": 1, "sound": 1, "1": 2, "2": 2, "report": 1}, tally.All())
		retried := r.Describe("run")
		assert.Nil(t, retried.Error)
		assert.Equal(t, "operator", retried.Retired[0].By)
		assert.ErrorIs(t, r.Client().Retry(r.Ctx, "run"), durable.ErrConflict)
	})
}

func TestARetryWaitsAgainForASignalThatTimedOut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var patience atomic.Int64
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return ping.Receive(ctx, time.Duration(patience.Load()))
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Failure(r, run, durable.ErrTimeout)
		patience.Store(int64(time.Hour))
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		r.Until("run", durable.Waiting)
		send(r, "run", 4)
		assert.Equal(t, 4, rig.Result(r, run))
	})
}

func TestAParentIsRetriedOnceItsChildHasBeen(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(
			flow.Handle(func(ctx durable.Context, _ int) (int, error) { return child.Call(ctx, "child", 0) }),
			child.Handle(func(ctx durable.Context, _ int) (int, error) {
				return durable.Step(ctx, "work", failsOnce(&tally, "work"))
			}))
		run := rig.Start(r, flow, "parent", 0)
		rig.Failure(r, run, errDeclined)
		err := r.Client().Retry(r.Ctx, "parent")
		require.ErrorIs(t, err, durable.ErrConflict)
		assert.ErrorContains(t, err, `its child "child"`)

		require.NoError(t, r.Client().Retry(r.Ctx, "child"))
		r.Until("child", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "parent"))
		assert.Equal(t, 1, rig.Result(r, run))
	})
}

func TestARunThatPanickedOrWasQuarantinedGoesOnUnderFixedCode(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		version := func(name string) *rig.Node {
			return r.Node(durable.Config{Version: name, Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, n int) (int, error) {
				_, err := durable.Step(ctx, "handled", failsOnce(&tally, ctx.UID()), durable.AtMostOnce())
				assert.ErrorIs(t, err, errDeclined)
				if name == "fixed" {
					return 1, nil
				}
				if n == 0 {
					panic("boom")
				}
				return 0, durable.Do(ctx, "poison", gate.Pass)
			})}})
		}
		worker := version("broken")
		panicked := rig.Start(r, flow, "panicked", 0)
		_ = rig.Stall(r, panicked, durable.ErrPanic)
		worker.Stop(r.Ctx)
		worker = version("broken")
		quarantined := rig.Start(r, flow, "quarantined", 1)
		for range recovery.MaxCrashes {
			rig.Await(r, gate.Entered)
			worker.Crash()
			worker = version("broken")
		}
		_ = rig.Stall(r, quarantined, durable.ErrQuarantined)
		worker.Stop(r.Ctx)

		version("fixed")
		assert.Equal(t, 1, rig.Result(r, panicked), "a new build tries it unasked")
		_ = rig.Stall(r, quarantined, durable.ErrQuarantined)
		require.NoError(t, r.Client().Retry(r.Ctx, "quarantined"))
		for _, run := range []*durable.Run[int]{panicked, quarantined} {
			assert.Equal(t, 1, rig.Result(r, run))
			assert.Equal(t, 1, tally.Get(run.UID))
		}
	})
}

func TestOnlyAForkRepeatsAnAtMostOnceStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return durable.Step(ctx, "pay", failsOnce(&tally, "pay"), durable.AtMostOnce())
		}))
		rig.Failure(r, rig.Start(r, flow, "run", 0), errDeclined)
		require.ErrorIs(t, r.Client().Retry(r.Ctx, "run"), durable.ErrConflict)
		fork, err := r.Client().Fork(r.Ctx, "run", "pay", "")
		require.NoError(t, err)
		assert.JSONEq(t, "1", string(rig.Result(r, fork)))
		assert.Equal(t, durable.Failed, r.Describe("run").Status)
	})
}

func TestAForkKeepsWhatCameBeforeItsStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally, keys rig.Tally
		story := durable.Workflow[int, []int]{Name: "Story"}
		r.Worker(
			child.Handle(func(ctx durable.Context, _ int) (int, error) { return durable.Step(ctx, "work", tally.Step("child")) }),
			story.Handle(func(ctx durable.Context, input int) ([]int, error) {
				early, _ := durable.Step(ctx, "early", tally.Step("early"))
				first, _ := receivePing(ctx, 0)
				fromChild, _ := child.Call(ctx, "", 0)
				late, _ := durable.Step(ctx, "late", func(ctx context.Context) (int, error) { keys.Add(durable.StepKey(ctx)); return tally.Add("late"), nil })
				second, err := receivePing(ctx, 0)
				return []int{input, early, first, fromChild, late, second}, err
			}))
		run := rig.Start(r, story, "run", 9)
		send(r, "run", 10)
		send(r, "run", 20)
		assert.Equal(t, []int{9, 1, 10, 1, 1, 20}, rig.Result(r, run))

		fork := func(step, uid string, pings ...int) *durable.Run[json.RawMessage] {
			fork, err := r.Client().Fork(r.Ctx, "run", step, uid)
			require.NoError(t, err)
			for _, n := range pings {
				send(r, uid, n)
			}
			return fork
		}
		assert.JSONEq(t, "[9, 1, 10, 1, 2, 30]", string(rig.Result(r, fork("late", "late fork", 30))))
		assert.JSONEq(t, "[9, 2, 40, 2, 3, 50]", string(rig.Result(r, fork("", "whole fork", 40, 50))))
		assert.True(t, fork("late", "late fork").Existed)
		assert.Len(t, keys.All(), 3)
		assert.Equal(t, "run", r.Describe("late fork").ForkedFrom)

		for want, args := range map[error][3]string{
			durable.ErrInvalid: {"run", "no such step", ""}, durable.ErrUIDTaken: {"run", "late", "run"}, durable.ErrNotFound: {"nobody", "", ""},
		} {
			_, err := r.Client().Fork(r.Ctx, args[0], args[1], args[2])
			assert.ErrorIs(t, err, want)
		}
	})
}

func TestAForkOfACancelledRunIsNotCancelled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, _ := receivePing(ctx, 0)
			return durable.Step(ctx, "use", give(n))
		}))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		rig.Failure(r, run, durable.ErrCancelled)
		fork, err := r.Client().Fork(r.Ctx, "run", "use", "fork")
		require.NoError(t, err)
		send(r, "fork", 6)
		assert.JSONEq(t, "6", string(rig.Result(r, fork)))
	})
}
