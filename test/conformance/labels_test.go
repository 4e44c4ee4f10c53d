package conformance

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestLabelsThatAWorkflowSetsAreShownInheritedAndTheSameOnReplay(t *testing.T) {
	type labels = map[string]string
	throughFaults(t, "labels:plan", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		work(child.Handle(echo), flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == 0 {
				assert.Equal(t, labels{"tenant": "acme", "trial": "yes"}, ctx.Labels())
				assert.NoError(t, ctx.SetLabels(labels{"plan": "basic", "trial": ""}))
				return 0, flow.ContinueAsNew(1)
			}
			assert.Equal(t, labels{"tenant": "acme", "plan": "basic"}, ctx.Labels())
			assert.NoError(t, ctx.SetLabels(labels{"plan": "pro"}))
			_, _ = durable.Go(ctx, "branch", func(ctx durable.Context) (int, error) {
				assert.NoError(t, ctx.SetLabels(labels{"branch": ctx.Labels()["plan"]}))
				return 0, nil
			}).Wait(ctx)
			assert.Equal(t, labels{"tenant": "acme", "plan": "pro"}, ctx.Labels())
			_, _ = child.Call(ctx, "child", 0)
			n, _ := durable.Step(ctx, "here", func(context.Context) (int, error) { return len(ctx.UID()), nil })
			_, _ = receivePing(ctx, 0)
			return 0, ctx.SetLabels(labels{"last": strconv.Itoa(n)})
		}))
		run := rig.Start(r, flow, "run", 0, durable.Labels(labels{"tenant": "acme", "trial": "yes"}))
		send(r, "run", 0)
		rig.Result(r, run)
		assert.Equal(t, labels{"tenant": "acme", "plan": "pro", "branch": "pro", "last": "3"}, list(r, durable.Filter{UID: "run"})[0].Labels)
		assert.Equal(t, labels{"tenant": "acme", "plan": "pro"}, r.Describe("child").Labels)

		forked := fork(r, "run", "here", "fork")
		assert.Equal(t, labels{"tenant": "acme", "plan": "pro", "branch": "pro"}, r.Describe("fork").Labels)
		send(r, "fork", 0)
		rig.Result(r, forked)
		assert.Equal(t, "4", r.Describe("fork").Labels["last"])
	})
}

func TestLabelsBeyondTheLimitsAreRefusedWhole(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		full := map[string]string{}
		for i := range 32 {
			full[strconv.Itoa(i)] = "x"
		}
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			for _, bad := range []map[string]string{{"0": "y", "extra": "x"}, {"": "x"}, {"0": strings.Repeat("x", 5000)}, {"0": "\xff"}} {
				assert.ErrorIs(t, ctx.SetLabels(bad), durable.ErrInvalid)
			}
			assert.Equal(t, full, ctx.Labels())
			assert.ErrorIs(t, durable.Do(ctx, "inside", func(context.Context) error { return ctx.SetLabels(full) }), durable.ErrMisuse)
			return 0, ctx.SetLabels(map[string]string{"1": "", "extra": "x"})
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0, durable.Labels(full)))
		shown := r.Describe("run").Labels
		assert.Len(t, shown, 32)
		assert.Equal(t, []string{"x", "", "x"}, []string{shown["0"], shown["1"], shown["extra"]})
	})
}

func TestLabelsThatADeployAddsDoNotOverwriteLaterOnes(t *testing.T) {
	t.Parallel()
	for name, added := range map[string]map[string]string{"the same label": {"stage": "early"}, "and another": {"stage": "early", "plan": "pro"}} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				rest := func(ctx durable.Context, _ int) (int, error) {
					e.do(ctx, "first")
					_ = ctx.SetLabels(map[string]string{"stage": "late"})
					e.do(ctx, "second")
					return receivePing(ctx, 0)
				}
				d := parkUnder(r, rest)
				d.wakeUnder(func(ctx durable.Context, _ int) (int, error) { _ = ctx.SetLabels(added); return rest(ctx, 0) })
				d.result()
				fork(r, "run", "second", "fork")
				for _, uid := range []string{"run", "fork"} {
					shown := r.Describe(uid).Labels
					assert.Equal(t, []string{"late", added["plan"]}, []string{shown["stage"], shown["plan"]}, uid)
				}
			})
		})
	}
}

func TestARetryTakesBackTheLabelsThatFollowedItsFailure(t *testing.T) {
	type labels = map[string]string
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var calls rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_ = ctx.SetLabels(labels{"stage": "paying"})
			err := durable.Do(ctx, "pay", func(context.Context) error {
				if calls.Add("pay") == 1 {
					return errDeclined
				}
				return nil
			})
			if err != nil {
				_ = ctx.SetLabels(labels{"stage": "declined", "alarm": "on", "plan": ""})
				return 0, err
			}
			assert.Equal(t, labels{"stage": "paying", "plan": "pro"}, ctx.Labels())
			return receivePing(ctx, 0)
		}))
		_ = rig.Failure(r, rig.Start(r, flow, "run", 0, durable.Labels(labels{"plan": "pro"})), errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.Equal(t, labels{"stage": "paying", "plan": "pro"}, r.Until("run", durable.Waiting).Labels)
		assert.Empty(t, list(r, durable.Filter{Labels: labels{"alarm": "on"}}))
		assert.Len(t, list(r, durable.Filter{Labels: labels{"stage": "paying", "plan": "pro"}}), 1)
	})
}
