package conformance

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAWorkflowCancelsAnotherRunOnceThroughFaultsRetriesAndForks(t *testing.T) {
	throughFaults(t, "cancel target", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		var calls rig.Tally
		// No worker has the target, so the first cancel ends it, and a second would be refused.
		rig.Start(r, child, "target", 0)
		work(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := durable.Do(ctx, "flaky", func(context.Context) error {
				if calls.Add("flaky") == 1 {
					return errDeclined
				}
				return nil
			})
			assert.NoError(t, ctx.CancelRun("target\n", "replaced"))
			_, _ = durable.Step(ctx, "after", give(0))
			return 0, err
		}))
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Result(r, run)
		rig.Result(r, fork(r, "run", "after", "fork"))
		target := r.Until("target", durable.Cancelled)
		assert.Equal(t, []string{"run", "replaced"}, []string{target.Cancel.By, target.Cancel.Reason})
		assert.Len(t, target.Interventions, 1)
	})
}

func TestAWorkflowsCancelThatIsRefusedStaysRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(child.Handle(echo), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, ctx.CancelRun("later", ""), durable.ErrNotFound)
			assert.ErrorIs(t, ctx.CancelRun("ended", ""), durable.ErrEnded)
			for _, err := range []error{
				ctx.CancelRun(ctx.UID(), ""), ctx.CancelRun("", ""), ctx.CancelRun("later", strings.Repeat("x", 5000)),
				ctx.CancelRun("later", "", durable.By("\x00")), ctx.CancelRun("later", "", durable.Delay(time.Second)),
			} {
				assert.ErrorIs(t, err, durable.ErrInvalid)
			}
			_, err := receivePing(ctx, 0)
			assert.ErrorIs(t, ctx.CancelRun("later", ""), durable.ErrCancelled)
			return 0, errors.Join(err, ctx.WithoutCancel().CancelRun("later", "as clean-up", durable.By("ann")))
		})), rig.NoCache)
		rig.Result(r, rig.Start(r, child, "ended", 0))
		rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		rig.Start(r, child, "later", 0, durable.Delay(time.Hour))
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		cancel := r.Until("later", durable.Cancelled).Cancel
		assert.Equal(t, []string{"ann", "as clean-up"}, []string{cancel.By, cancel.Reason})
	})
}

func TestAWorkflowSignalsAnotherRunOnceThroughFaultsRetriesAndForks(t *testing.T) {
	throughFaults(t, "send ping to target", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		var calls rig.Tally
		rig.Start(r, child, "target", 0)
		work(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := durable.Do(ctx, "flaky", func(context.Context) error {
				if calls.Add("flaky") == 1 {
					return errDeclined
				}
				return nil
			})
			assert.NoError(t, ping.SendFrom(ctx, " target", 7))
			_, _ = durable.Step(ctx, "after", give(0))
			return 0, err
		}))
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Result(r, run)
		rig.Result(r, fork(r, "run", "after", "later"))
		signals := r.Describe("target").Signals
		require.Len(t, signals, 1)
		assert.Equal(t, []string{"run", "7"}, []string{signals[0].By, string(signals[0].Value)})

		rig.Result(r, fork(r, "run", "send ping to target", "again"))
		assert.Len(t, r.Describe("target").Signals, 2, "a fork from the send does it anew")
	})
}

func TestRunsOnTwoWorkersSignalEachOtherInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const turns = 20
		talk := func(ctx durable.Context, other string) (sum int, err error) {
			_, _ = durable.Signal[int]{Name: "begin"}.Receive(ctx, durable.Forever)
			for i := range turns {
				err = errors.Join(err, ping.SendFrom(ctx, other, i))
			}
			for i := range turns {
				n, _ := receivePing(ctx, 0)
				assert.Equal(t, i, n)
			}
			return 0, err
		}
		left, right := durable.Workflow[string, int]{Name: "Left"}, durable.Workflow[string, int]{Name: "Right"}
		r.Worker(left.Handle(talk))
		r.Worker(right.Handle(talk))
		runs := []*durable.Run[int]{rig.Start(r, left, "left", "right"), rig.Start(r, right, "right", "left")}
		for _, run := range runs {
			require.NoError(t, durable.Signal[int]{Name: "begin"}.Send(r.Ctx, r.Client(), run.UID, 0))
		}
		for _, run := range runs {
			rig.Result(r, run)
			assert.Len(t, r.Describe(run.UID).Signals, turns+1)
		}
	})
}

func TestAWorkflowsSignalIsCheckedLikeAnyOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		once := durable.Signal[int]{Name: "once", Once: true}
		r.Node(handlers(child.Handle(echo, ping, once), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, ping.SendFrom(ctx, "nobody", 0), durable.ErrNotFound)
			assert.ErrorIs(t, ping.SendFrom(ctx, "ended", 0), durable.ErrEnded)
			assert.ErrorIs(t, ping.SendFrom(ctx, "open", 0, durable.Before(time.Unix(1, 0))), durable.ErrSignalClosed)
			assert.ErrorIs(t, durable.Signal[any]{Name: "ping"}.SendFrom(ctx, "open", func() {}), durable.ErrBadValue)
			assert.ErrorIs(t, ping.SendFrom(durable.Context{}, "open", 0), durable.ErrMisuse)
			for i, err := range []error{
				ping.SendFrom(ctx, "", 0), ping.SendFrom(ctx, "open", 0, durable.Delay(time.Second)), ping.SendFrom(ctx, "open", 0, durable.IdempotencyKey("\x00")),
				durable.Signal[int]{Name: "\x00"}.SendFrom(ctx, "open", 0), durable.Signal[int]{Name: "undeclared"}.SendFrom(ctx, "open", 0),
				durable.Signal[string]{Name: "ping"}.SendFrom(ctx, "open", "text"), ping.SendFrom(ctx, ctx.UID(), 9),
			} {
				assert.ErrorIs(t, err, durable.ErrInvalid, i)
			}
			assert.NoError(t, once.SendFrom(ctx, "open", 0))
			assert.ErrorIs(t, once.SendFrom(ctx, "open", 0), durable.ErrSignalClosed)
			assert.NoError(t, durable.Signal[any]{Name: "PING"}.SendFrom(ctx, "open", 1), "it is respelled, and fits")
			for range 2 {
				assert.NoError(t, ping.SendFrom(ctx, "open", 2, durable.IdempotencyKey("key")))
			}
			return 0, durable.Sleep(ctx, 20*time.Millisecond)
		})), rig.NoCache)
		rig.Result(r, rig.Start(r, child, "ended", 0))
		rig.Start(r, child, "open", 0, durable.Delay(time.Hour))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.Len(t, r.Describe("open").Signals, 3)
	})
}

func TestASendThatWasAStepIsNotRepeatedByTheDeployThatChangesIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Start(r, child, "target", 0)
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Do(ctx, "notify", func(ctx context.Context) error { return ping.Send(ctx, durable.StepClient(ctx), "target", 1) })
			return receivePing(ctx, 0)
		})
		code := func(options ...durable.Option) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_ = ping.SendFrom(ctx, "target", 1, options...)
				return receivePing(ctx, 0)
			}
		}
		d.wakeUnder(code())
		assert.Regexp(t, `(?s)otherruns_test.go.*durable.Was\("notify"\)`, d.mismatch())
		d.deploy(code(durable.Was("notify")))
		r.Until("run", durable.Completed)
		assert.Len(t, r.Describe("target").Signals, 1)
	})
}

func TestAWorkflowsSignalPassesTheInterceptorsOnceAndCarriesItsValues(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var calls rig.Tally
		account := durable.Carried[int]{Name: "account"}
		config := handlers(child.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := receivePing(ctx, 0)
			sender, _ := account.OfSender(ctx)
			return sender, err
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, ping.SendFrom(ctx, "barred", 0), errDeclined)
			assert.NoError(t, ping.SendFrom(ctx, "target", 0))
			return 0, durable.Sleep(ctx, 50*time.Millisecond)
		}))
		config.Interceptors = []durable.Interceptor{{Send: func(ctx context.Context, call durable.SendCall, next func(context.Context) error) error {
			if calls.Add(call.By + " to " + call.UID); call.UID == "barred" {
				return errDeclined
			}
			return next(ctx)
		}}}
		r.Node(config, rig.NoCache)
		target := rig.Start(r, child, "target", 0)
		run, err := flow.Start(account.With(r.Ctx, 42), r.Client(), "run", 0)
		require.NoError(t, err)
		rig.Result(r, run)
		assert.Equal(t, 42, rig.Result(r, target))
		assert.Equal(t, map[string]int{"run to barred": 1, "run to target": 1}, calls.All())
	})
}

func TestAPausedRunNeitherSignalsNorCancelsAnother(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(durable.Context) error{
		"signal": func(ctx durable.Context) error { return ping.SendFrom(ctx, "target", 1) },
		"cancel": func(ctx durable.Context) error { return ctx.CancelRun("target", "") },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				reached := func() bool { target := r.Describe("target"); return len(target.Signals) > 0 || target.Status.Ended() }
				rig.Start(r, child, "target", 0)
				r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
					err := durable.Do(ctx, "pause", func(ctx context.Context) error { return r.Client().Pause(ctx, "run") })
					return 0, errors.Join(err, act(ctx))
				}))
				run := rig.Start(r, flow, "run", 0)
				r.Until("run", durable.Waiting)
				assert.False(t, reached())
				require.NoError(t, r.Client().Resume(r.Ctx, "run"))
				rig.Result(r, run)
				assert.True(t, reached())
			})
		})
	}
}

func TestAWorkflowsSignalStartsTheRunThatItIsFor(t *testing.T) {
	throughFaults(t, "send ping to target", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		work(child.Handle(func(ctx durable.Context, base int) (int, error) {
			n, err := receivePing(ctx, 0)
			return base + n, err
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, ping.SendFrom(ctx, "target\n", 7, child.OrStart(100))
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.Equal(t, 107, rig.Result(r, child.Run(r.Client(), "target")))
		target := r.Describe("target")
		assert.Equal(t, []string{"run", "", ""}, []string{target.StartedBy, target.ParentUID, target.Previous})
	})
}
