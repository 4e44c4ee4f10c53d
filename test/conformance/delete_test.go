package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestDeleteErasesAnEndedRunAndNoOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.NoError(t, durable.Stream[int]{Name: "log"}.Append(ctx, 1))
			return receivePing(ctx, 0)
		}))
		labelled := durable.Labels(map[string]string{"tenant": "acme"})
		run := rig.Start(r, flow, "run", 0, labelled)
		r.Until("run", durable.Waiting)
		assert.ErrorIs(t, r.Client().Delete(r.Ctx, "run"), durable.ErrConflict)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 1, durable.IdempotencyKey("once")))
		rig.Result(r, run)
		rig.Start(r, child, "other", 0)

		require.NoError(t, r.Client().Delete(r.Ctx, " run\n"))
		assert.ErrorIs(t, r.Client().Delete(r.Ctx, "run"), durable.ErrNotFound)
		assert.Equal(t, []string{"other"}, found(r, r.Client(), durable.Filter{}))
		if r.Pool != nil {
			for _, table := range []string{"journal", "message", "post", "label"} {
				assert.Zero(t, count(r, "durable."+table), table)
			}
		}
		again := rig.Start(r, flow, "run", 0)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 2, durable.IdempotencyKey("once")))
		assert.Equal(t, 2, rig.Result(r, again))
	})
}

func TestARunIsNotDeletedBeforeItsEndingHasReachedItsChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		workflows := []durable.Handler{child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) { return child.Call(ctx, "child", 0) })}
		worker := r.Worker(workflows...)
		rig.Start(r, flow, "parent", 0)
		r.Until("child", durable.Waiting)
		worker.Stop(r.Ctx)
		require.NoError(t, r.Client().Terminate(r.Ctx, "parent", ""))
		assert.ErrorContains(t, r.Client().Delete(r.Ctx, "parent"), "has yet to reach its children")

		r.Worker(workflows...)
		r.Eventually("the parent is deleted", func() bool { return r.Client().Delete(r.Ctx, "parent") == nil })
		r.Until("child", durable.Cancelled)
	})
}

func TestRetentionDiffersByWorkflowAndByOutcome(t *testing.T) {
	audit, plain := durable.Workflow[int, int]{Name: "Audit"}, durable.Workflow[int, int]{Name: "Plain"}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		workflows := []durable.Handler{flow.Handle(asTold), audit.Handle(asTold), plain.Handle(asTold)}
		r.Worker(workflows...)
		for _, workflow := range []durable.Workflow[int, int]{flow, audit, plain} {
			rig.Result(r, rig.Start(r, workflow, workflow.Name+" completed", 0))
			rig.Failure(r, rig.Start(r, workflow, workflow.Name+" failed", 1), errDeclined)
		}
		rig.Start(r, plain, "open", 4)
		r.Node(durable.Config{Workflows: workflows, Retention: time.Millisecond, RetentionRules: []durable.RetentionRule{
			{Status: durable.Failed, Keep: time.Hour},
			{Workflow: "audit", Keep: durable.Forever},
			{Workflow: "Audit", Status: durable.Failed, Keep: time.Millisecond},
			{Workflow: "Flow", Keep: time.Millisecond},
		}})
		r.Eventually("four runs are deleted", func() bool { return len(list(r, durable.Filter{})) <= 3 })
		// Once this has gone too, a whole pass has followed.
		rig.Start(r, plain, "last", 0)
		r.Eventually("the last is deleted", func() bool { return len(list(r, durable.Filter{UID: "last"})) == 0 })
		assert.Equal(t, []string{"open", "Plain failed", "Audit completed"}, found(r, r.Client(), durable.Filter{}))
	})
}

func TestARetentionRuleThatMakesNoSenseIsRefused(t *testing.T) {
	t.Parallel()
	for says, rules := range map[string][]durable.RetentionRule{
		"neither":           {{Keep: time.Hour}},
		"no time":           {{Workflow: "Flow"}},
		`"waiting"`:         {{Status: durable.Waiting, Keep: time.Hour}},
		`like "Flow"`:       {{Workflow: "Folw", Keep: durable.Forever}},
		"a rule of its own": {{Workflow: "flows", Keep: durable.Forever}},
		"the same status":   {{Workflow: "Flow", Keep: time.Hour}, {Workflow: "Flw", Status: durable.Failed, Keep: durable.Forever}},
		"two":               {{Workflow: "Flow", Keep: time.Hour}, {Workflow: "flow ", Keep: time.Minute}},
	} {
		_, err := durable.NewInMemory(t.Context(), durable.Config{Workflows: []durable.Handler{flow.Handle(double)}, RetentionRules: rules})
		assert.ErrorContains(t, err, says)
	}
	client, err := durable.NewInMemory(t.Context(), durable.Config{
		Workflows: []durable.Handler{flow.Handle(double)}, RetentionRules: []durable.RetentionRule{{Workflow: "Flows", Keep: time.Hour}, {Workflow: "Flow", Keep: time.Hour}},
	})
	require.NoError(t, err, "another worker's workflow can have a similar name")
	client.Stop(t.Context())
}

func TestARetentionRuleInAnotherLetterCaseHoldsOnAWorkerThatLacksItsWorkflow(t *testing.T) {
	audit := durable.Workflow[int, int]{Name: "Audit"}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(audit.Handle(asTold))
		rig.Result(r, rig.Start(r, audit, "audit", 0))
		r.Node(durable.Config{
			Workflows: []durable.Handler{flow.Handle(asTold)}, Retention: time.Millisecond,
			RetentionRules: []durable.RetentionRule{{Workflow: "audit", Keep: durable.Forever}},
		})
		rig.Start(r, flow, "last", 0)
		r.Eventually("the last is deleted", func() bool { return len(list(r, durable.Filter{UID: "last"})) == 0 })
		assert.Equal(t, []string{"audit"}, found(r, r.Client(), durable.Filter{}))
	})
}
