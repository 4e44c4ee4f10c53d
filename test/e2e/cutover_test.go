package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	peers "github.com/datalayer/datalayer-durable/test/platform/agents"
)

// theirSolr is a mapping in which collections, types, fields and ids all differ from ours.
func theirSolr() solr.Mapping {
	theirs := solr.Mapping{
		"tasks":         {Collection: "gateway_tasks_v2", Type: "task", Fields: map[string]string{"status": "state_s", "cell_id": "cell_uid"}},
		"eval_runs":     {Collection: "benchmarks", Type: "eval_run", Fields: map[string]string{"launch_uid": "launch_id_s"}},
		"eval_launches": {Collection: "benchmarks"},
		"eval_tasks":    {Collection: "benchmarks", ID: "result-{run}-{case}"},
	}
	for _, kind := range []string{"execution", "attempt", "event", "acknowledgement", "artifact", "claim"} {
		section := solr.Section{Collection: "delegations", Fields: map[string]string{"type": "kind_s"}}
		if kind != "claim" {
			section.Type, section.ID = "o_"+kind[:3], "{account}/{execution}/"+kind+"-{n:4}"
			section.Fields["payload"], section.Fields["account"] = "document_t", "account_id_s"
		}
		if kind == "execution" {
			section.ID, section.Fields["root"] = "{account}/{execution}", "tree_s"
		}
		theirs["orchestration_"+kind+"s"] = section
	}
	return theirs
}

// pickled has Python encode a literal as DBOS does.
func pickled(t *testing.T, literal string) string {
	program := "import base64, pickle; print(base64.b64encode(pickle.dumps(" + literal + ")).decode(), end='')"
	output, err := exec.Command(standin.FindProgram(t, "python3", "python"), "-I", "-c", program).Output()
	require.NoError(t, err)
	return string(output)
}

// theirDatabase has runs whose arguments and signals go by other names than ours, in each of DBOS's encodings.
func theirDatabase(t *testing.T) (url string) {
	name := "app_" + strings.ToLower(rand.Text())
	url, system := newDatabase(t, name), pgtest.PoolAt(t, newDatabase(t, name+"_dbos_sys"))
	run := func(statement string, values ...any) {
		_, err := system.Exec(t.Context(), statement, values...)
		require.NoError(t, err)
	}
	run(`CREATE SCHEMA dbos;
		CREATE TABLE dbos.workflow_status (workflow_uuid text, name text, inputs text, status text DEFAULT 'SUCCESS', created_at bigint DEFAULT 1);
		CREATE TABLE dbos.workflow_input (workflow_uuid text, inputs text);
		CREATE TABLE dbos.notifications (destination_uuid text, topic text, message text, created_at_epoch_ms bigint DEFAULT 1)`)
	run(`INSERT INTO dbos.workflow_status VALUES ('a', 'ApprovalWorkflow', $1), ('s', 'SandboxWorkflow', $2), ('o', 'OrchestrationWorkflow', NULL),
			('e', 'EvalRunWorkflow', $3), ('n', 'NotebookRunWorkflow', 'encrypted'), ('b', 'run_build', '{}'),
			('x:compute', 'SandboxWorkflow', '{"args": [{"internal": 1}]}')`,
		pickled(t, `{"args": ("a", {"user_id": "u", "tool": "t", "arguments": {"path": "x"}, "timeout_seconds": 60.5, "note": None}), "kwargs": {}}`),
		pickled(t, `{"args": ({"task_uid": "s", "arguments": {"user": "u", "environment_name": "e", "ttl": 60}},), "kwargs": {}}`),
		`{"positionalArgs": ["e"], "namedArgs": {"arguments": {"userUid": "u", "config": {"requestTimeout": 30}}}}`)
	run(`INSERT INTO dbos.workflow_input VALUES ('o', $1)`,
		pickled(t, `{"args": (), "kwargs": {"task_uid": "o", "arguments": {"execution_uid": "o", "account_id": "a", "user_id": "u"}}}`))
	run(`INSERT INTO dbos.notifications VALUES ('a', 'input', $1)`, pickled(t, `{"approved": True, "decidedBy": "u"}`))
	return url
}

// printedFile is what check printed for a setting.
func printedFile(t *testing.T, output, setting string) string {
	match := regexp.MustCompile(`(?s)` + setting + ` would need.*?\n(\{.*?\n\})\n`).FindStringSubmatch(output)
	require.NotNil(t, match, "nothing was printed for %s", setting)
	return match[1]
}

func TestWhatCheckPrintsMakesTheWorkflowsRunOnAPlatformWithOtherNames(t *testing.T) {
	t.Parallel()
	cloud, p := standin.RealSolr(t), standin.Start(t)
	for collection, shards := range map[string]int{"gateway_tasks_v2": 1, "benchmarks": 2, "delegations": 2} {
		cloud.NewCollection(t, collection, shards)
	}
	theirs, err := json.Marshal(theirSolr())
	require.NoError(t, err)
	p.SolrFieldsFile = fileWith(t, string(theirs))
	evals, control := p.AddEvals(), peers.NewControlPlane(p)
	worker := peers.NewWorker(p, peers.A2Av1, peers.Answers("Forty-two."))
	e := inMemory().with(env{
		"DATALAYER_DURABLE_PROJECTION": "solr", "DATALAYER_SOLR_URL": cloud.URL, "DATALAYER_DURABLE_WORKER_NETWORKS": "127.0.0.1",
	})
	services := env{
		"DATALAYER_AI_AGENTS_URL": p.AIAgents.URL, "DATALAYER_AI_AGENTS_API_KEY": p.AIAgents.Key, "DATALAYER_IAM_URL": p.IAM.URL,
		"DATALAYER_IAM_API_KEY": p.IAM.Key, "DATALAYER_RUNTIMES_URL": p.Runtimes.URL, "DATALAYER_SPACER_URL": p.Spacer.URL,
	}
	start := func(s server, workflow, uid, arguments string, values ...any) {
		s.start(fmt.Sprintf(`{"workflow": %q, "task_uid": %q, "arguments": %s}`, workflow, uid, fmt.Sprintf(arguments, values...)))
	}
	// work runs an execution and a benchmark, and reads what came of them by their names.
	work := func(s server, executionArguments, evalArguments string) {
		record := control.Accept(peers.NewExecution(worker.Agent))
		run := evals.Launch(standin.Benchmark{Cases: standin.Cases(2), Evaluators: []standin.Object{{"name": "equals"}}, Config: standin.Object{"concurrency": 1}}).Runs[0]
		start(s, "OrchestrationWorkflow", record.Execution().ID, executionArguments, record.Execution().ID, control.Account)
		start(s, "EvalRunWorkflow", run, "%s", evalArguments)
		s.await(record.Execution().ID, wire.Completed)
		s.await(run, wire.Completed)
		ended, err := record.Refresh(t.Context())
		require.NoError(t, err)
		answer, err := record.Answer(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []any{execution.Completed, "Forty-two."}, []any{ended.Status, answer})
		assert.Equal(t, "completed", evals.Record("eval_runs", standin.DocID(run)).String("status"))
		assert.Equal(t, "passed", evals.Record("eval_tasks", "result-"+run+"-c1").String("status"))
	}

	// A server that knows their layout leaves the records that their service would have.
	former := serve(t, e.with(services).with(env{"DATALAYER_SOLR_FIELDS_FILE": p.SolrFieldsFile})).as("X-API-Key", p.AIAgents.Key)
	work(former, `{"execution_id": %q, "account_uid": %q, "user_uid": "user-1"}`, `{"user_uid": "user-1"}`)
	former.kill()
	cloud.Add(t, "benchmarks")
	cloud.Add(t, "delegations")
	cloud.Add(t, "gateway_tasks_v2", standin.Object{"id": "row-1", "uid": "tsk_1", "type_s": "task", "state_s": "working", "cell_uid": "c", "tool_s": "deploy"})

	// The operator knows two collections by name, and the third roughly.
	known := solr.Mapping{"tasks": {Collection: "gateway-tasks"}}
	for name, section := range theirSolr() {
		if name != "tasks" {
			known[name] = solr.Section{Collection: section.Collection}
		}
	}
	knownFile, err := json.Marshal(known)
	require.NoError(t, err)
	e = e.with(env{"DATALAYER_DURABLE_ENGINE": "dbos", "DBOS_DATABASE_URL": theirDatabase(t), "DATALAYER_SOLR_FIELDS_FILE": fileWith(t, string(knownFile))})
	checking := launch(t, e, "check")
	require.Equal(t, 1, checking.exitCode())
	assert.Contains(t, checking.output(), "can't read 1 of NotebookRunWorkflow")
	assert.Regexp(t, `unset .* were not tried, .*: 1 of "run_build";`, checking.output())
	fields := printedFile(t, checking.output(), "DATALAYER_SOLR_FIELDS_FILE")
	assert.JSONEq(t, string(theirs), fields)

	e = e.with(env{
		"DATALAYER_SOLR_FIELDS_FILE":   fileWith(t, fields),
		"DATALAYER_DURABLE_NAMES_FILE": fileWith(t, printedFile(t, checking.output(), "DATALAYER_DURABLE_NAMES_FILE")),
	})
	checking = launch(t, e, "check")
	require.Zero(t, checking.exitCode())
	assert.NotContains(t, checking.output(), "would need")
	captured := launch(t, e, "check", "--requests", fileWith(t, `{"workflow": "SandboxWorkflow", "arguments": {"user": "u", "gpus": 2}}`))
	assert.Equal(t, 1, captured.exitCode())
	assert.Contains(t, printedFile(t, captured.output(), "DATALAYER_DURABLE_NAMES_FILE"), `"gpus": "?"`)

	s := serve(t, e.with(services)).as("X-API-Key", p.AIAgents.Key)
	work(s, `{"execution_uid": %q, "account_id": %q, "user_id": "user-1"}`, `{"userUid": "user-1", "config": {"requestTimeout": 30}}`)
	start(s, "SandboxWorkflow", "box", `{"user": "user-1", "environment_name": %q, "ttl": 0.01}`, standin.Environment)
	assert.Contains(t, string(s.await("box", wire.Completed).Result), `"reason":"ttl"`)
	start(s, "ApprovalWorkflow", "tsk_1", `{"user_id": "user-1", "tool": "deploy", "timeout_seconds": 600}`)
	require.Equal(t, http.StatusOK, s.status(http.MethodPost, "/v1/workflows/tsk_1/signal", `{"name": "input", "payload": {"approved": true, "decidedBy": "user-1"}}`))
	assert.Contains(t, string(s.await("tsk_1", wire.Completed).Result), `"decided_by":"user-1"`)
	assert.Equal(t, "completed", evals.Record("tasks", "row-1").String("status"))
}
