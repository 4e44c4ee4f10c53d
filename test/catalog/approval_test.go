package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func withNoPlatform(settings *workflows.Settings) {
	settings.Platform = platform.Settings{Projection: platform.ProjectionNone}
}

func TestAnApprovalNeedsNoPlatform(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Configure = withNoPlatform
		uid := s.Start(gateway, "approvalworkflow", nil)
		waiting := s.UntilWaiting(uid, "await_decision")
		assert.Contains(s, waiting.WaitingOn, wire.Condition{Kind: wire.OnSignal, Name: "input"})

		for _, malformed := range []any{nil, "yes", object{}, object{"approved": "yes"}, object{"decision": "maybe"}, object{"approved": true, "decision": "rejected"}} {
			assert.Equal(s, http.StatusUnprocessableEntity, statusOf(s.Signal(uid, "input", malformed)), malformed)
		}
		assert.ErrorContains(s, s.Signal(uid, "input", object{"approved": 1}), "payload.approved")
		assert.ErrorContains(s, s.Signal(uid, "decision", object{"approved": true}), `its signals are ["input"]`)

		require.NoError(s, s.Signal(uid, "Input", object{"decision": " Rejected ", "decided_by": person, "note": " too risky\n"}))
		assert.Equal(s, http.StatusConflict, statusOf(s.Signal(uid, "input", object{"approved": true})))
		run := s.UntilEnded(uid, wire.Completed)
		assert.JSONEq(s, `{"approved":false,"decision":"rejected","decided_by":"user-1","note":" too risky\n"}`, string(run.Result))
		assert.Equal(s, http.StatusConflict, statusOf(s.Signal(uid, "input", "anything")))
		assert.Equal(s, http.StatusNotFound, statusOf(s.Signal("absent", "input", object{"approved": true})))

		var steps []string
		for _, step := range run.Steps {
			steps = append(steps, fmt.Sprint(step.Name, " ", step.Status, " ", step.Attempts))
		}
		assert.Equal(s, []string{"request_approval completed 1", "await_decision completed 1", "project_task completed 1"}, steps)
	})
}

func TestOnlyADecisionThatCountsIsAccepted(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Configure = withNoPlatform
		s.Backend()
		var runs sync.WaitGroup
		for i := range 12 {
			// The deadlines fall around the moment at which two people answer at once.
			uid := s.Start(gateway, approval.Name, object{"timeout": 0.001 + float64(i*i)*0.002})
			runs.Go(func() {
				var accepted [2]bool
				var people sync.WaitGroup
				for who := range accepted {
					people.Go(func() {
						err := s.Signal(uid, "input", object{"approved": true, "decided_by": fmt.Sprint(who)})
						assert.Contains(s, []int{http.StatusOK, http.StatusConflict}, statusOf(err), err)
						accepted[who] = err == nil
					})
				}
				people.Wait()
				decision := decoded[approval.Decision](s, s.UntilEnded(uid, wire.Completed).Result)
				assert.Equal(s, [2]bool{decision.DecidedBy == "0", decision.DecidedBy == "1"}, accepted)
				assert.Equal(s, decision.Decision == approval.TimedOut, !*decision.Approved)
			})
		}
		runs.Wait()
	})
}

func TestATimeoutIsADecisionEvenWithNoWorker(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Replica()
		uid := s.Start(gateway, approval.Name, object{"user_uid": person, "expires_at": "2020-01-01 09:00:00+01:00"})
		assert.Equal(s, http.StatusConflict, statusOf(s.Signal(uid, "input", object{"approved": true})))
		s.StartWorker()
		assert.JSONEq(s, `{"approved":false,"decision":"timed_out"}`, string(s.UntilEnded(uid, wire.Completed).Result))
		assert.Empty(s, s.Platform.AIAgents.Approvals(), "nobody is asked what can no longer be decided")
	})
}

func TestAnApprovalIsPutInFrontOfItsPerson(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.AIAgents.AnswerNext("POST /tool-approvals", 1, standin.Hangup())
		expires := time.Now().Add(time.Hour).Truncate(time.Second)
		uid := s.Start(gateway, approval.Name, object{
			"user_uid": person, "client_id": "editor", "tool": "delete_cell", "arguments": object{"index": 3}, "expires_at": expires.Unix(),
		})
		s.UntilWaiting(uid, "await_decision")
		approvals := s.Platform.AIAgents.Approvals()
		require.Len(s, approvals, 1)
		assert.Equal(s, standin.Approval{
			ID: approvals[0].ID, User: person, TaskID: uid, AgentID: "editor", ToolName: "delete_cell",
			ToolArgs: object{"index": 3.0}, ExpiresAt: expires.UTC(),
		}, approvals[0])
	})
}

func TestAnApprovalThatCannotBeShownFails(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(s *stage)
		message string
	}{
		"refused": {func(s *stage) {
			s.Platform.AIAgents.Answer("POST /tool-approvals", standin.JSON(http.StatusOK, object{"success": false, "message": "no such agent"}))
		}, "no such agent"},
		"unset": {func(s *stage) { s.Configure = withNoPlatform }, "DATALAYER_AI_AGENTS_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				test.prepare(s)
				uid := s.Start(gateway, approval.Name, object{"user_uid": person})
				assert.Contains(s, s.UntilFailed(uid, approval.CodeNotRequested), test.message)
			})
		})
	}
}

func TestADecisionAcceptedWhileTheRequestFailsStillCounts(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.AIAgents.Answer("POST /tool-approvals", standin.Detail(http.StatusForbidden, "no"))
		s.Around(func(_ context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply {
			if in.Step == "request_approval" {
				assert.NoError(s, s.Signal(in.Run.UID, "input", object{"approved": true}))
			}
			return invoke()
		})
		run := s.UntilEnded(s.Start(gateway, approval.Name, object{"user_uid": person}), wire.Completed)
		assert.JSONEq(s, `{"approved":true,"decision":"approved"}`, string(run.Result))
	})
}
