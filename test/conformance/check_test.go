package conformance

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestCheckReplayGroupsTheOpenRunsByWhatANewBuildWouldDoAndChangesNothing(t *testing.T) {
	r := postgres(t)
	var e effects
	code := func(edited bool) durable.Handler {
		return flow.Handle(func(ctx durable.Context, way int) (int, error) {
			name := "mail"
			if edited && way == 1 {
				e.do(ctx, "audit")
			} else if edited && way == 2 {
				name = "email"
			}
			e.do(ctx, name)
			return receivePing(ctx, 0)
		})
	}
	worker := deploy(r, "v1", code(false), child.Handle(receivePing))
	for n := range 20 {
		rig.Start(r, flow, fmt.Sprint("run-", n), min(n%10, 3))
		r.Until(fmt.Sprint("run-", n), durable.Waiting)
	}
	rig.Start(r, child, "forgotten", 0)
	send(r, "run-0", 0)
	r.Until("run-0", durable.Completed)
	r.Until("forgotten", durable.Waiting)
	worker.Stop(r.Ctx)
	before := r.Describe("run-1")

	config, covered := durable.Config{Schema: r.Schema, Version: "v2", Workflows: []durable.Handler{code(true)}}, 0
	report, err := durable.CheckReplay(r.Ctx, r.Pool, config, func(runs int) { covered = runs })
	require.NoError(t, err)
	assert.Equal(t, []int{20, 20, 2}, []int{covered, report.Runs, report.Stalls})
	var groups []string
	for _, g := range report.Groups {
		groups = append(groups, fmt.Sprint(g.Runs, " ", g.Outlook, " ", g.Provisional, " ", len(g.Examples), " ", g.Reason))
	}
	assert.Equal(t, []string{
		`2 stalls true 2 step "email" is new, and the recorded step "mail" is not reached`,
		"1 no workflow false 1 the build has no workflow of this name",
		`2 goes on true 2 adds step "audit"`,
		"15 fits false 5 ",
	}, groups)
	assert.Equal(t, map[string]int{"mail": 20}, e.All())
	assert.Equal(t, before, r.Describe("run-1"))

	// A worker and durabletest come to the same verdict.
	history, err := r.Client().Export(r.Ctx, "run-2")
	require.NoError(t, err)
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		verdict, err := env.Rehearse(history)
		require.NoError(t, err)
		assert.Equal(t, report.Groups[0].Verdict, verdict)
	})
	r.Node(config)
	send(r, "run-2", 0)
	assert.Equal(t, report.Groups[0].Cause, rig.Stall(r, flow.Run(r.Client(), "run-2"), durable.ErrMismatch))
}

func TestCheckReplayRefusesASchemaThatHoldsNoRuns(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	_, err := durable.CheckReplay(r.Ctx, r.Pool, durable.Config{Schema: r.Schema, Workflows: []durable.Handler{flow.Handle(double)}}, nil)
	assert.ErrorContains(t, err, r.Schema)
	assert.Zero(t, count(r, "pg_namespace WHERE nspname = $1", r.Schema))
}

func TestCheckReplayNamesThePatchesWhoseOldWayARunStillNeeds(t *testing.T) {
	r := rig.Postgres(t)
	code := func(patched bool) body {
		return func(ctx durable.Context, _ int) (int, error) {
			if patched {
				ctx.Patched("cents")
			}
			_, _ = receivePing(ctx, 0)
			_, _ = durable.Step(ctx, "hold", func(context.Context) (int, error) { return 0, nil })
			return receivePing(ctx, 0)
		}
	}
	reason := func(code body) string {
		report, err := durable.CheckReplay(r.Ctx, r.Pool, durable.Config{Schema: r.Schema, Version: "next", Workflows: []durable.Handler{flow.Handle(code)}}, nil)
		require.NoError(t, err)
		return report.Groups[0].Reason
	}
	const want = `needs the old way at Patched("cents")`
	d := parkUnder(r, code(false))
	assert.Equal(t, want, reason(code(true)), "before the run has met the patch")
	d.wakeUnder(code(true))
	r.Eventually("the run has met the patch", func() bool { run := r.Describe("run"); return len(run.Steps) > 2 && run.Status == durable.Waiting })
	assert.Equal(t, want, reason(code(true)))
	assert.Equal(t, want, reason(code(false)), "the patch is deleted too soon")
}
