package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

type proceed = func(context.Context) error

func intercepted(interceptor durable.Interceptor, workflows ...durable.Handler) durable.Config {
	return durable.Config{Workflows: workflows, Interceptors: []durable.Interceptor{interceptor}}
}

func TestInterceptorsAreCalledForWorkAndNotForReplaysOrRehearsals(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var calls rig.Tally
		counter := durable.Interceptor{
			Start: func(ctx context.Context, call durable.StartCall, next proceed) error {
				calls.Add(fmt.Sprintf("start %s(%v) by %s", call.UID, call.Input, call.Parent.UID))
				return next(ctx)
			},
			Step: func(ctx context.Context, call durable.StepCall, next proceed) error {
				calls.Add(fmt.Sprintf("step %s %s #%d", call.Run.UID, call.Name, call.Attempt))
				return next(ctx)
			},
		}
		worker := func(version string, steps ...string) *rig.Node {
			config := intercepted(counter, child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				for _, name := range steps {
					if _, err := durable.Step(ctx, name, give(1)); err != nil {
						return 0, err
					}
				}
				if _, err := child.Call(ctx, "kid", 7); err != nil {
					return 0, err
				}
				return receivePing(ctx, 0)
			}))
			config.Version = version
			return r.Node(config, rig.NoCache)
		}
		old := worker("1", "a")
		run := rig.Start(r, flow, "run", 0)
		r.Eventually("it waits for the ping", func() bool {
			return fmt.Sprint(r.Describe("run").WaitingOn) == "[signal:ping]"
		})
		old.Stop(r.Ctx)
		worker("2", "added", "a") // It rehearses the new step before it does it.
		send(r, "run", 1)
		rig.Result(r, run)
		assert.Equal(t, map[string]int{"step run a #1": 1, "step run added #1": 1, "start kid(7) by run": 1}, calls.All())
	})
}

func TestInterceptorsPassValuesOnButARunKeepsItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		type turnKey struct{}
		var turns atomic.Int32
		worker := r.Node(intercepted(durable.Interceptor{
			Start: func(ctx context.Context, _ durable.StartCall, next proceed) error {
				return next(tenant.With(ctx, "acme"))
			},
			Run: func(ctx context.Context, _ *durable.Identity, next proceed) error {
				name, _ := tenant.From(ctx)
				ctx, cancel := context.WithCancel(context.WithValue(tenant.With(ctx, "intruder"), turnKey{}, fmt.Sprint(name, turns.Add(1))))
				cancel()
				return next(ctx)
			},
		}, whose.Handle(func(ctx durable.Context, _ int) (string, error) {
			if _, err := receivePing(ctx, 0); err != nil {
				return "", err
			}
			return durable.Step(ctx, "look", func(ctx context.Context) (string, error) {
				name, err := tenant.From(ctx)
				return fmt.Sprint(name, " ", ctx.Value(turnKey{}), " ", durable.StepClient(ctx) != nil), errors.Join(err, ctx.Err())
			})
		})))
		run, err := whose.Start(r.Ctx, worker.Client, "run", 0)
		require.NoError(t, err)
		r.Until("run", durable.Waiting)
		send(r, "run", 1)
		assert.Equal(t, "acme acme2 true", rig.Result(r, run))
	})
}

func TestARefusedStartStoresNothingAndARefusedChildIsRecorded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var asked rig.Tally
		worker := r.Node(intercepted(durable.Interceptor{Start: func(_ context.Context, call durable.StartCall, _ proceed) error {
			asked.Add(call.Workflow + call.Schedule)
			return errDeclined
		}}, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, refusal := child.Call(ctx, "kid", 0)
			_, err := receivePing(ctx, 0)
			return 0, errors.Join(refusal, err)
		})), rig.NoCache)

		_, err := flow.Start(r.Ctx, worker.Client, "", 0)
		assert.ErrorIs(t, err, errDeclined)
		_, err = flow.Handle(echo).Start(r.Ctx, worker.Client, "", []byte("0"))
		assert.ErrorIs(t, err, errDeclined)
		assert.ErrorIs(t, flow.Schedule(r.Ctx, worker.Client, durable.Schedule{Name: "Daily", Cron: "@daily"}, 0), errDeclined)

		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		send(r, "run", 1)
		rig.Failure(r, run, errDeclined)
		assert.Len(t, list(r, durable.Filter{}), 1)
		assert.Equal(t, map[string]int{"Flow": 2, "FlowDaily": 1, "Child": 1}, asked.All())
	})
}

func TestARefusedRunStallsUntilItIsAllowed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var closed atomic.Bool
		var steps rig.Tally
		r.Node(intercepted(durable.Interceptor{Run: func(ctx context.Context, run *durable.Identity, next proceed) error {
			if run.UID == "buggy" {
				panic("bug")
			} else if closed.Load() {
				return errors.New("the tenant is suspended")
			}
			return next(ctx)
		}}, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if _, err := durable.Step(ctx, "a", steps.Step(ctx.UID())); err != nil {
				return 0, err
			}
			return receivePing(ctx, 0)
		})))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		closed.Store(true)
		send(r, "run", 5)
		assert.Contains(t, rig.Stall(r, run, durable.ErrNotAllowed).Message, "the tenant is suspended")
		closed.Store(false)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.Equal(t, 5, rig.Result(r, run))

		assert.Equal(t, "panic: bug", rig.Stall(r, rig.Start(r, flow, "buggy", 0), durable.ErrPanic).Message)
		require.NoError(t, r.Client().Cancel(r.Ctx, "buggy", ""))
		r.Eventually("the cancelled run stalls again", func() bool { return r.Describe("buggy").Stalled != nil })
		assert.Equal(t, map[string]int{"run": 1}, steps.All())
	})
}

func TestAWorkersStopIsNoRefusal(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		workflows := []durable.Handler{child.Handle(double), flow.Handle(func(ctx durable.Context, n int) (int, error) { return child.Call(ctx, "", n) })}
		worker := r.Node(intercepted(durable.Interceptor{
			Start: func(ctx context.Context, _ durable.StartCall, _ proceed) error { return gate.Pass(ctx) },
			Run: func(ctx context.Context, run *durable.Identity, next proceed) error {
				if run.UID == "at-run" {
					return gate.Pass(ctx)
				}
				return next(ctx)
			},
		}, workflows...))
		atRun, atChild := rig.Start(r, flow, "at-run", 1), rig.Start(r, flow, "at-child", 2)
		rig.Await(r, gate.Entered)
		rig.Await(r, gate.Entered)
		now, cancel := context.WithCancel(r.Ctx)
		cancel()
		worker.Stop(now)
		r.Worker(workflows...)
		assert.Equal(t, 2, rig.Result(r, atRun))
		assert.Equal(t, 4, rig.Result(r, atChild))
	})
}

func TestWhatAStepsInterceptorCanMakeOfIt(t *testing.T) {
	errBroken := &durable.Error{Code: "BROKEN"}
	cases := map[string]struct {
		hook      func(context.Context, proceed) error
		stepFails bool
		want      error
		// The step may be tried twice.
		asked, called int
	}{
		"refuses":          {hook: func(context.Context, proceed) error { return errDeclined }, want: errDeclined, asked: 2},
		"refuses for good": {hook: func(context.Context, proceed) error { return durable.Refuse(errDeclined) }, want: errDeclined, asked: 1},
		"panics before":    {hook: func(context.Context, proceed) error { panic("bug") }, want: durable.ErrPanic, asked: 1},
		"panics after":     {hook: func(ctx context.Context, next proceed) error { _ = next(ctx); panic("bug") }, asked: 1, called: 1},
		"skips":            {hook: func(context.Context, proceed) error { return nil }, want: durable.ErrMisuse, asked: 1},
		"drops the context": {
			hook: func(_ context.Context, next proceed) error { return next(context.Background()) }, want: durable.ErrMisuse, asked: 1,
		},
		"calls twice":     {hook: func(ctx context.Context, next proceed) error { return errors.Join(next(ctx), next(ctx)) }, asked: 1, called: 1},
		"hides a failure": {hook: func(ctx context.Context, next proceed) error { _ = next(ctx); return nil }, stepFails: true, want: errBroken, asked: 2, called: 2},
		"ends the retries": {
			hook: func(ctx context.Context, next proceed) error { return durable.Refuse(next(ctx)) }, stepFails: true, want: errBroken, asked: 1, called: 1,
		},
	}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var asked, called rig.Tally
		r.Node(intercepted(durable.Interceptor{Step: func(ctx context.Context, call durable.StepCall, next proceed) error {
			asked.Add(call.Name)
			return cases[call.Name].hook(ctx, next)
		}}, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			name := ctx.UID()
			return durable.Step(ctx, name, func(context.Context) (int, error) {
				if called.Add(name); cases[name].stepFails {
					return 0, errBroken
				}
				return 42, nil
			}, durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: time.Millisecond}))
		})))
		for name, c := range cases {
			result, err := rig.Start(r, flow, name, 0).Result(r.Ctx)
			if assert.ErrorIs(t, err, c.want, name); c.want == nil {
				assert.Equal(t, 42, result, name)
			}
			assert.Equal(t, [2]int{c.asked, c.called}, [2]int{asked.Get(name), called.Get(name)}, name)
		}
	})
}

func TestATransactionIsJudgedByItsStepsOwnErrorWhateverAnInterceptorGives(t *testing.T) {
	r := withLedger(t)
	var calls atomic.Int32
	redact := durable.Interceptor{Step: func(ctx context.Context, _ durable.StepCall, next proceed) error {
		if next(ctx) != nil {
			return errDeclined
		}
		return nil
	}}
	r.Node(intercepted(redact, post(r, func(ctx context.Context, tx pgx.Tx) error {
		statement := "SELECT pg_sleep(60)"
		if calls.Add(1) == 1 {
			statement = "DO $$ BEGIN RAISE serialization_failure; END $$"
		}
		_, err := tx.Exec(ctx, statement)
		return err
	}, durable.Timeout(2*time.Second))))
	_ = rig.Failure(r, rig.Start(r, flow, "", 0), errDeclined)
	assert.EqualValues(t, 2, calls.Load(), "the conflict spends no attempt, and the timeout is no lost connection")
}

func TestAUIDOfOnlySpaceIsRefusedUnderAnInterceptorToo(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		node := r.Node(intercepted(durable.Interceptor{Start: func(ctx context.Context, _ durable.StartCall, next proceed) error { return next(ctx) }}))
		_, err := flow.Start(r.Ctx, node.Client, " ", 0)
		assert.ErrorIs(t, err, durable.ErrInvalid)
	})
}
