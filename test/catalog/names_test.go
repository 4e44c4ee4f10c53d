package catalog_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
)

func fileWith(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s *stage) useNames(content string) {
	path := fileWith(s, content)
	s.Configure = func(settings *workflows.Settings) { settings.NamesFile = path }
}

func TestASandboxIsLaunchedUnderTheNamesOfDatalayersClients(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.UntilEnded(s.Start("ai-agents", sandbox.Name, object{
			"environment_name": "ai-agents-env", "environment_version": 3, "snapshot_uid": "s1", "ttl_seconds": 0.001,
		}), wire.Completed)
		assert.Subset(s, decoded[object](s, s.Platform.Runtimes.Calls("POST /runtimes")[0].Content),
			object{"environment": object{"name": "ai-agents-env", "version": 3.0}, "from": "s1"})
		assert.Contains(s, s.UntilFailed(s.Start("ai-agents", sandbox.Name, object{"environment_name": "no-such-env"}), sandbox.CodeLaunchFailed), "no-such-env")
	})
}

func TestAnEnvironmentVersionThatIsEmptyAsksForNone(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		for i, arguments := range []object{
			{"environment_name": nil, "environment_version": nil}, {"environment_name": "ai-agents-env", "environment_version": ""},
		} {
			arguments["ttl_seconds"] = 0.001
			s.UntilEnded(s.Start("ai-agents", sandbox.Name, arguments), wire.Completed)
			assert.Equal(s, object{"name": "ai-agents-env"}, decoded[object](s, s.Platform.Runtimes.Calls("POST /runtimes")[i].Content)["environment"])
		}
	})
}

func TestAnUnknownArgumentOrPayloadKeyIsRefused(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		for workflow, c := range map[string]struct {
			arguments object
			says      string
		}{
			sandbox.Name: {object{"enviroment": "gpu-env"}, `arguments: unknown "enviroment" (nearest known: environment)`},
			agent.Name:   {object{"user_uid": person, "environment": object{"name": "a", "revision": 2}}, `"environment.revision"`},
			evals.Name:   {object{"user_uid": person, "config": object{"git": "abc", "budget_limit": 2}}, `unknown "config.budget_limit" (nearest known: config.budget)`},
		} {
			_, err := s.TryStart(gateway, workflow, newUID(), c.arguments)
			assert.Equal(s, http.StatusUnprocessableEntity, statusOf(err), workflow)
			assert.ErrorContains(s, err, c.says)
		}
		assert.Empty(s, s.Platform.Runtimes.All())

		uid := s.Start(gateway, approval.Name, object{"labels": object{}, "priority": nil})
		err := s.Signal(uid, "input", object{"approved": true, "notes": "only on Monday"})
		assert.Equal(s, http.StatusUnprocessableEntity, statusOf(err))
		assert.ErrorContains(s, err, `payload: unknown "notes" (nearest known: note)`)
		require.NoError(s, s.Signal(uid, "input", object{"approved": true, "notes": ""}))
		s.UntilEnded(uid, wire.Completed)
	})
}

func TestAWholeRecordOfContentsIsASignalsPayload(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = withNoPlatform
		uid := s.Start("contents", contents.Name, object{"operation_uid": "op"})
		require.NoError(s, s.Signal(uid, contents.Changed.Name, object{
			"uid": "op", "operation_kind": "transfer", "attempt": 1, "max_attempts": 3, "status": "failed", "error": object{"code": "FULL", "retryable": true},
		}))
		s.UntilFailed(uid, "FULL")
	})
}

func TestAnOperatorRenamesAndIgnoresWhatCallersSendButNotWhatStepsSend(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.useNames(`{
			"AgentRunWorkflow": {"arguments": {"owner": "user_uid"}, "signals": {"finished": "agent_done", "ping": null}, "payloads": {"agent_done": {"output": "result"}}},
			"SandboxWorkflow": {"arguments": {"user_uid": null}, "signals": {"expiry": null}}}`)
		uid := s.Start(scheduler, agent.Name, object{"owner": person})
		s.UntilWaiting(uid, "await_agent")
		require.NoError(s, s.Signal(uid, "Ping", object{"n": 1}))
		assert.Contains(s, s.logs.String(), "a signal is ignored")
		require.NoError(s, s.Signal(uid, "finished", object{"output": 42}))
		assert.JSONEq(s, `{"status": "completed", "result": 42}`, string(s.UntilEnded(uid, wire.Completed).Result))
		assert.Equal(s, http.StatusConflict, statusOf(s.Signal(uid, "ping", nil)))

		s.UntilEnded(uid+":compute", wire.Completed)
		assert.Equal(s, person, s.Platform.Runtimes.Calls("POST /runtimes")[0].User)
	})
}

func TestARefusedStartNamesEveryMissingSetting(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = withNoPlatform
		_, err := s.TryStart("runtimes", environments.BuildName, newUID(), object{"build_uid": "b"})
		for _, setting := range []string{"DATALAYER_DURABLE_BUILDER", "DATALAYER_RUNTIMES_URL", "DATALAYER_DURABLE_RUNTIMES_API_KEY"} {
			assert.ErrorContains(s, err, setting)
		}
		_, err = s.TryStart("ai-agents", evals.Name, newUID(), object{"user_uid": person})
		for _, setting := range []string{"DATALAYER_SOLR_ZK_HOST", "DATALAYER_AI_AGENTS_URL"} {
			assert.ErrorContains(s, err, setting)
		}
		_, err = s.TryStart(scheduler, agent.ScheduledName, newUID(), object{"user_uid": person, "run_uid": "r", "notebook_uid": "nb"})
		for _, setting := range []string{"DATALAYER_RUNTIMES_URL", "DATALAYER_IAM_API_KEY", "DATALAYER_SPACER_URL", "DATALAYER_SCHEDULER_URL"} {
			assert.ErrorContains(s, err, setting)
		}
	})
}
