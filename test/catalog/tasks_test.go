package catalog_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// storedTask reads a row under its stored names.
func (s *stage) storedTask(id string) object {
	var answer struct{ Doc object }
	require.NoError(s, realPlatform(s.T).Solr.Do(s.Context(), rest.Request{
		Method: http.MethodGet, Path: "/mcp-tasks/get", Query: url.Values{"id": {id}, "expandMacros": {"false"}},
	}, &answer))
	return answer.Doc
}

func (s *stage) noticeKinds() (kinds []any) {
	for _, notice := range s.Platform.AIAgents.Notifications() {
		assert.Equal(s, person, notice.UserUID)
		kinds = append(kinds, notice.Metadata["kind"])
	}
	return kinds
}

func TestTheGatewaysRowIsUpdatedInPlaceThroughZooKeeper(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		zooKeeper := standin.RealSolr(s).ZooKeeper
		s.Configure = func(settings *workflows.Settings) {
			settings.Platform.Projection, settings.Platform.SolrZooKeeper = "", zooKeeper
		}
		uid := newUID() + ` "odd" ${uid}`
		putRaw(s.T, realSolr(s.T), object{"id": "row-" + uid, "uid": uid, "status_s": "working", "tool_s": "theirs", "ttl_ms_l": 5})
		_, err := s.TryStart(gateway, approval.Name, uid, object{"user_uid": person, "tool": "ours"})
		require.NoError(s, err)

		assert.Equal(s, "Waiting for a decision.", s.untilTask(uid, tasks.InputRequired).String("status_message"))
		require.NoError(s, s.Signal(uid, "input", object{"approved": true}))
		run := s.UntilEnded(uid, wire.Completed)

		task, _ := s.task(uid)
		assert.JSONEq(s, string(run.Result), string(task.Structured()))
		row := s.storedTask("row-" + uid)
		assert.Subset(s, row, object{"status_s": "completed", "tool_s": "theirs", "ttl_ms_l": 5.0})
		assert.NotContains(s, row, "status_message_t")
		assert.Nil(s, s.storedTask(uid), "a second row was made")

		assert.Equal(s, []any{"task.waiting", "task.resumed"}, s.noticeKinds())
		require.Len(s, s.Platform.AIAgents.Events(), 1)
		assert.Equal(s, "completed", s.Platform.AIAgents.Events()[0].Status)
	})
}

func TestARowThatTheGatewayWritesLateOrUncommittedStillEnds(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		gatewayWrites := func(uid string) {
			require.NoError(s, realPlatform(t).Solr.Do(s.Context(), rest.Request{
				Method: http.MethodPost, Path: "/mcp-tasks/update", JSON: []object{{"id": "row-" + uid, "uid": uid, "status_s": "working"}},
			}, nil))
		}
		early := newUID()
		gatewayWrites(early)
		_, err := s.TryStart(gateway, approval.Name, early, object{"timeout": 0.001})
		require.NoError(s, err)
		s.UntilEnded(early, wire.Completed)
		assert.Equal(s, "completed", s.storedTask("row-" + early)["status_s"])
		assert.Nil(s, s.storedTask(early))

		late := s.Start(gateway, approval.Name, nil)
		s.untilTask(late, tasks.InputRequired)
		putRaw(t, realSolr(t), object{"id": "row-" + late, "uid": late, "status_s": "working"})
		require.NoError(s, s.Signal(late, "input", object{"approved": true}))
		s.UntilEnded(late, wire.Completed)
		assert.Equal(s, "completed", s.storedTask("row-" + late)["status_s"])
	})
}

func TestASolrOutageDelaysTheProjectionAndNothingElse(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		// A node that is starting answers 404.
		away := standin.Detail(http.StatusNotFound, "no such collection")
		restore := s.Platform.Solr.Answer(standin.SolrRoute, away)
		uid := s.Start("ai-agents", sandbox.Name, object{"user_uid": person})
		s.UntilWaiting(uid, "await_expiry")
		restore()
		assert.Contains(s, s.untilTask(uid, tasks.Working).String("status_message"), "is running")

		restore = s.Platform.Solr.Answer(standin.SolrRoute, away)
		require.NoError(s, s.Signal(uid, "expiry", nil))
		s.UntilWaiting(uid, "project_task")
		assert.Empty(s, s.Platform.Runtimes.Running(), "the sandbox waited for Solr")
		_, err := s.Cancel(uid)
		assert.Equal(s, http.StatusConflict, statusOf(err), "the ending is decided")

		restore()
		s.taskAgrees(s.UntilEnded(uid, wire.Completed))
		assert.Subset(s, s.storedTask(uid), object{"type_s": "mcp_task", "initiating_user_uid": person, "workflow_id_s": uid, "queue_s": "sandbox"})
	})
}

func TestADeploymentCanRenameSolrFields(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		file := filepath.Join(s.TempDir(), "fields.json")
		require.NoError(s, os.WriteFile(file, []byte(`{"tasks": {"fields": {"status": "state_s"}}}`), 0o600))
		s.Configure = func(settings *workflows.Settings) { settings.Platform.SolrFieldsFile = file }
		uid := s.Start(gateway, approval.Name, object{"timeout": 0.001})
		s.UntilEnded(uid, wire.Completed)
		assert.Equal(s, "completed", s.storedTask(uid)["state_s"])
		assert.NotContains(s, s.storedTask(uid), "status_s")
	})
}

func TestAFailureIsProjectedAndToldAndNoticesFailNothing(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		s.Platform.AIAgents.Answer("POST /agents/{id}/events", standin.Detail(http.StatusInternalServerError, "down"))
		uid := s.Start(gateway, notebook.Name, object{"user_uid": person, "runtime_name": "runtime-gone", "code": "1"})
		assert.Contains(s, s.UntilFailed(uid, sandbox.CodeLost), "runtime-gone")
		s.taskAgrees(s.Describe(uid))
		assert.Equal(s, []any{"task.failed"}, s.noticeKinds())
		assert.Len(s, s.Platform.AIAgents.Calls("POST /agents/{id}/events"), 1)
	})
}

func TestOnlyAnMCPTaskGetsAGrant(t *testing.T) {
	for caller, grants := range map[string]int{gateway: 1, "ai-agents": 0} {
		t.Run(caller, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				s.UntilEnded(s.Start(caller, sandbox.Name, object{"user_uid": person, "ttl_seconds": 0.001}), wire.Completed)
				require.Len(s, s.Platform.IAM.Grants(), grants)
				assert.Len(s, s.Platform.AIAgents.Events(), grants)
				assert.Len(s, s.Platform.IAM.Calls("POST /api-keys/temporary"), 1-grants)
				launch := s.Platform.Runtimes.Calls("POST /runtimes")[0]
				assert.Equal(s, person, launch.User)
				assert.Equal(s, grants == 1, launch.Grant != "")
			})
		})
	}
}

func TestWithNoIAMARunGoesOnWithTheServiceKey(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = func(settings *workflows.Settings) { settings.Platform.IAMURL = "" }
		s.UntilEnded(s.Start(gateway, sandbox.Name, object{"user_uid": person, "ttl_seconds": 0.001}), wire.Completed)
		assert.Empty(s, s.Platform.Runtimes.Calls("POST /runtimes")[0].User)
		assert.Contains(s, s.logs.String(), "DATALAYER_IAM_URL")
	})
}

func TestAPersonWhomIAMRefusesBuysNoCompute(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.IAM.Answer("POST /api-keys/temporary", standin.Detail(http.StatusForbidden, "not allowed"))
		assert.Contains(s, s.UntilFailed(s.Start(scheduler, agent.Name, object{"user_uid": person}), rest.CodeRefused), "not allowed")
		assert.Empty(s, s.Platform.Runtimes.All())
	})
}

func TestStepsJoinTheTraceOfTheirArguments(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		const traceID = "0af7651916cd43dd8448eb211c80319c"
		s.UntilEnded(s.Start(gateway, sandbox.Name, object{"ttl_seconds": 0.001, "traceparent": "00-" + traceID + "-b7ad6b7169203331-01"}), wire.Completed)
		assert.Contains(s, s.Platform.Runtimes.Calls("POST /runtimes")[0].Header.Get("traceparent"), traceID)
	})
}
