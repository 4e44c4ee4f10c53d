package e2e

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// earlierApproval leaves a run of an ApprovalWorkflow that had these steps before its wait.
func earlierApproval(r *rig.Rig, uid string, steps ...string) {
	workflow := durable.Workflow[struct{}, struct{}]{Name: "ApprovalWorkflow", Queue: "approval"}
	node := r.Worker(workflow.Handle(func(ctx durable.Context, _ struct{}) (struct{}, error) {
		for _, step := range append(steps, "await_decision") {
			reply := json.RawMessage(`{}`)
			if step == "await_decision" {
				reply = json.RawMessage(`{"wait": {"signals": ["input"]}}`)
			}
			if _, err := durable.Step(ctx, step, func(context.Context) (json.RawMessage, error) { return reply, nil }); err != nil {
				return struct{}{}, err
			}
		}
		_, err := durable.Race(ctx, "await_decision", durable.Signal[json.RawMessage]{Name: "input"}.Into(new(json.RawMessage)))
		return struct{}{}, err
	}))
	rig.Start(r, workflow, uid, struct{}{})
	r.Until(uid, durable.Waiting)
	node.Stop(r.Ctx)
}

func TestCheckReplaySaysWhatThisBuildWouldDoWithOpenRuns(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	database := env{"DATALAYER_DURABLE_DATABASE_URL": pgtest.URL(t), "DATALAYER_DURABLE_SCHEMA": r.Schema}
	s := serve(t, withoutDatabase().with(database))
	for _, uid := range []string{"fits_1", "fits_2"} {
		s.start(approvalOf(uid))
		s.await(uid, wire.Waiting)
	}
	s.terminate()
	require.Zero(t, s.exitCode())
	earlierApproval(r, "older", "issue_grant")

	// As on a standby, and with a platform setting that serve would refuse.
	e := database.with(env{"PGOPTIONS": "-c default_transaction_read_only=on", "DATALAYER_RUNTIMES_URL": "no URL"})
	checking := launch(t, e, "check", "--replay")
	assert.Zero(t, checking.exitCode())
	assert.Contains(t, checking.output(), "rehearsed so far")
	assert.Regexp(t, `2 ApprovalWorkflow fits\n +for example: fits_\d, fits_\d`, checking.output())
	assert.Regexp(t, `1 ApprovalWorkflow goes on \(provisional\): .*request_approval.*\n +for example: older`, checking.output())

	earlierApproval(r, "renamed", "issue_grant", "ask")
	checking = launch(t, e, "check", "--replay")
	assert.Equal(t, 1, checking.exitCode())
	assert.Regexp(t, `(?s)1 ApprovalWorkflow stalls.*for example: renamed\n +JOURNAL_MISMATCH: .*"ask"`, checking.output())
	assert.Contains(t, checking.output(), "Open runs: 4. Would stall: 1.")
	assert.Nil(t, r.Describe("renamed").Stalled)
}

func TestCheckReplayNeedsPostgres(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"none", "temporal"} {
		checking := launch(t, env{"DATALAYER_DURABLE_ENGINE": engine}, "check", "--replay")
		assert.Equal(t, 1, checking.exitCode())
		assert.Contains(t, checking.output(), "only the runs of the engine postgres can be rehearsed")
	}
}
