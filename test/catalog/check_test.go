package catalog_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func noRoute(r *standin.Request, _ standin.Route) standin.Reply {
	return standin.Detail(http.StatusNotFound, "nothing answers "+r.Method+" "+r.URL.Path)
}

// checked runs the check against stand-ins that answer its questions as the services would.
func checked(t *testing.T, edit func(p *standin.Platform, settings *workflows.Settings)) map[string]check.Finding {
	p := standin.Start(t)
	answer := func(status int, detail string) standin.Route {
		return func(*standin.Request) standin.Reply { return standin.Detail(status, detail) }
	}
	p.Runtimes.Handle("GET /internal/environment-reconciliation/candidates", standin.InternalKey, answer(http.StatusOK, ""))
	p.IAM.Handle("GET /secrets/{id}/value", standin.InternalKey, answer(http.StatusNotFound, "no such secret"))
	p.AIAgents.Handle("GET /notifications", standin.ServiceKey, answer(http.StatusOK, ""))
	p.AIInference.Handle("GET /chat/completions", standin.Anyone, answer(http.StatusMethodNotAllowed, "Method Not Allowed"))
	p.Scheduler.Handle("GET /schedules/runs/{uid}/outcome", standin.Anyone, answer(http.StatusMethodNotAllowed, "Method Not Allowed"))
	for _, service := range []*standin.Service{p.Runtimes.Service, p.IAM.Service, p.Contents.Service} {
		service.Handle("GET /{unknown}", standin.Anyone, func(r *standin.Request) standin.Reply { return noRoute(r, nil) })
	}

	settings := workflows.Settings{Platform: p.Settings()}
	edit(p, &settings)
	built, err := workflows.New(settings, nil)
	require.NoError(t, err)
	defer built.Close()
	findings := map[string]check.Finding{}
	for _, finding := range check.Run(t.Context(), built.Platform, settings.CheckTargets()) {
		words := strings.Fields(finding.Subject)
		findings[words[len(words)-1]] = finding
	}
	assert.Empty(t, p.IAM.Grants())
	assert.Empty(t, p.Runtimes.All())
	return findings
}

func TestCheckPassesARightDeployment(t *testing.T) {
	t.Parallel()
	findings := checked(t, func(*standin.Platform, *workflows.Settings) {})
	assert.Len(t, findings, 9)
	for _, finding := range findings {
		assert.Equal(t, check.OK, finding.Verdict, finding)
	}
}

func TestCheckSaysWhatDoesNotMatch(t *testing.T) {
	t.Parallel()
	findings := checked(t, func(p *standin.Platform, settings *workflows.Settings) {
		settings.Platform.IAMAPIKey = "a-key-that-was-rotated"
		settings.Platform.SpacerURL = ""
		settings.Platform.AIAgentsAPIKey = ""
		settings.Environments.Builder = "no-such-builder"
		p.Contents.Intercept("GET /operations/{uid}", noRoute)
		p.Scheduler.Answer("GET /schedules/runs/{uid}/outcome", standin.Hangup())
	})
	for subject, detail := range map[string]string{
		"DATALAYER_IAM_API_KEY":      "the key is refused",
		"DATALAYER_CONTENTS_API_KEY": "is this the URL of Contents?",
		"DATALAYER_SCHEDULER_URL":    "did not answer",
		"DATALAYER_DURABLE_BUILDER":  "not found",
	} {
		assert.Equal(t, check.Mismatch, findings[subject].Verdict, subject)
		assert.Contains(t, findings[subject].Detail, detail)
		assert.NotContains(t, findings[subject].Detail, "rotated")
	}
	assert.Equal(t, check.Unset, findings["DATALAYER_SPACER_URL"].Verdict)
	assert.Equal(t, check.Unset, findings["DATALAYER_AI_AGENTS_API_KEY"].Verdict)
	assert.Equal(t, check.OK, findings["DATALAYER_RUNTIMES_API_KEY"].Verdict)
}

// said is the findings as lines.
func said(findings []check.Finding) (text string) {
	for _, finding := range findings {
		text += fmt.Sprintf("%s %s: %s\n", finding.Verdict, finding.Subject, finding.Detail)
	}
	return text
}

func TestCheckReportsWhatWouldBeMisreadInSolrAndGuessesAtNothing(t *testing.T) {
	t.Parallel()
	cloud := standin.RealSolr(t)
	name := cloud.NewCollection(t, "checked-"+rand.Text(), 1)
	docs := []object{
		{"id": "r1", "type_s": "evalset_run", "uid": "r1", "status_s": "pending", "metrics_t": "{'python': True}", "elapsed_ms_s": "12"},
		{"id": "l1", "type_s": "evalset_launch", "uid": "l1", "phase_i": 2},
		{"id": "exec_1", "type_s": "execution", "account_uid_s": "a", "root_execution_uid_s": "exec_1", "payload_t": `{"executionId": "exec_1", "objective": "text"}`},
		{"id": "evt_af31", "type_s": "event", "account_uid_s": "a", "payload_t": `{"eventId": "evt_af31", "executionId": "exec_1", "sequence": 1}`},
		{"id": "exec_1:attempt:0", "type_s": "attempt", "account_uid_s": "a", "payload_t": `{"executionId": "exec_1", "number": 0}`},
	}
	cloud.Add(t, name, docs...)
	// These are the latest, so the others are found only by looking further.
	docs = nil
	for i := range 150 {
		docs = append(docs, object{"id": fmt.Sprint("t", i), "type_s": "mcp_task", "uid": "t", "status_s": "working", "detail_s": "d"})
	}
	cloud.Add(t, name, docs...)

	settings := workflows.Settings{Platform: platform.Settings{SolrURL: cloud.URL, CallTimeout: 60, SolrFieldsFile: fileWith(t, fmt.Sprintf(`{
		"tasks": {"collection": %[1]q}, "eval_runs": {"collection": %[1]q, "fields": {"summary": "summary"}},
		"eval_launches": {"collection": %[1]q}, "eval_tasks": {"collection": "elsewhere"}}`, name))}}
	settings.Orchestration.Collection = name
	built, err := workflows.New(settings, nil)
	require.NoError(t, err)
	defer built.Close()
	findings, needed := check.TrySolr(t.Context(), built.Platform.Solr, settings.CheckTargets())
	for _, line := range []string{
		`ok .* tasks: 100 records read as expected; none has .*cell_id_s.*; nothing is mapped to their detail_s\n`,
		`MISMATCH .* eval_runs: status_s has the unknown status "pending", in 1 of 1 records such as "r1"`,
		`MISMATCH .* eval_runs: metrics_t is not JSON`,
		`MISMATCH .* eval_runs: elapsed_ms_s is not a number`,
		`MISMATCH .* eval_runs: the schema has no summary`,
		`MISMATCH .* eval_launches: no record has status_s, and status is needed: it may be one of phase_i`,
		`MISMATCH .* orchestration_executions: payload_t does not decode`,
		`MISMATCH .* orchestration_events: 1 of 1 records would never be found: an id such as "evt_af31"`,
		`MISMATCH .* orchestration_attempts: 1 of 1 records would never be found`,
		`unset .* orchestration_artifacts: .* no artifact to prove them`,
		`MISMATCH Solr collection elsewhere: there is no such collection`,
	} {
		assert.Regexp(t, line, said(findings))
	}
	assert.Equal(t, []string{"?", "?"}, []string{needed["eval_launches"].Fields["status"], needed["orchestration_events"].ID})
	printed, err := json.Marshal(needed)
	require.NoError(t, err)
	_, err = solr.LoadMapping(fileWith(t, string(printed)))
	assert.ErrorContains(t, err, "still to be decided")
}

func TestAnIDTemplateThatCouldMixRecordsUpIsRefused(t *testing.T) {
	t.Parallel()
	for content, message := range map[string]string{
		`{"orchestration_events": {"id": "{execution}:event"}}`:       "lacks {n}",
		`{"orchestration_events": {"id": "{execution}:{n}:{seq}"}}`:   "has {seq}",
		`{"orchestration_events": {"id": "{execution}:{n}:{"}}`:       "brace",
		`{"orchestration_events": {"id": "{execution}:attempt:{n}"}}`: "have the same ids",
		`{"tasks": {"id": "{uid}"}}`:                                  "takes no id",
	} {
		_, err := solr.LoadMapping(fileWith(t, content))
		assert.ErrorContains(t, err, message, content)
	}
}

func bareCatalog(t *testing.T, namesFile string) *workflows.Catalog {
	built, err := workflows.New(workflows.Settings{Platform: platform.Settings{Projection: platform.ProjectionNone}, NamesFile: namesFile}, nil)
	require.NoError(t, err)
	t.Cleanup(built.Close)
	return built
}

func TestCheckProposesOnlyTheRenamesThatItIsSureOf(t *testing.T) {
	t.Parallel()
	requests, err := check.ReadRequests(strings.NewReader("\ufeff" + `
		{"workflow": "sandboxworkflow", "task_uid": "a", "arguments": {"userId": "u", "ttl_ms": 5, "debug": true, "org_uid": "o", "org": "Acme"}}
		[{"task_uid": "a", "name": "Pause", "payload": {"checkpointMode": "heavy"}}, {"task_uid": "a", "name": "stop"}]
		{"workflow": "OrchestrationWorkflow", "name": "steer", "payload": {"any": 1}}
		{"workflow": "ApprovalWorkflow", "arguments": {"expires_at": "tomorrow"}}
		{"workflow": "ContentsOperationWorkflow", "arguments": {"query_uid": "q"}}
		{"workflow": "BillingWorkflow"}`))
	require.NoError(t, err)
	built := bareCatalog(t, fileWith(t, `{"SandboxWorkflow": {"arguments": {"debug": null}}}`))
	findings, needed := check.TryRequests(built.Entries, built.Names, requests)

	printed, err := json.Marshal(needed)
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"SandboxWorkflow": {
			"arguments": {"debug": null, "userid": "user_uid", "ttl_ms": "?", "org": "?"},
			"signals": {"stop": "?"}, "payloads": {"pause": {"checkpointmode": "checkpoint_mode"}}},
		"OrchestrationWorkflow": {"signals": {"steer": "executions.steer"}}}`, string(printed))
	for _, line := range []string{
		`MISMATCH requests of SandboxWorkflow: argument "ttl_ms" is unknown: decide what it means; the nearest known is ttl_seconds`,
		`MISMATCH requests of SandboxWorkflow: 1 would be refused: pause: checkpoint_mode must be criu or light`,
		`MISMATCH requests of ApprovalWorkflow: 1 would be refused: expires_at must be a date`,
		`ok requests of ContentsOperationWorkflow: 1 starts and 0 signals`,
		`unset requests of EvalRunWorkflow`, `MISMATCH requests of BillingWorkflow`,
	} {
		assert.Contains(t, said(findings), line)
	}
	for content, message := range map[string]string{`{"workflow": "W"} oops`: "request 2 is not", `{"name": "input"}`: "request 1 has no workflow"} {
		_, err := check.ReadRequests(strings.NewReader(content))
		assert.ErrorContains(t, err, message)
	}
}

func TestCheckNamesEveryMissingSettingOfAWorkflow(t *testing.T) {
	t.Parallel()
	text := said(bareCatalog(t, "").CheckSettings())
	assert.Regexp(t, `unset settings of EnvironmentBuildWorkflow: every start is refused: DATALAYER_DURABLE_BUILDER .*RUNTIMES_URL .*DURABLE_RUNTIMES_API_KEY .*DURABLE_IAM_API_KEY`, text)
	assert.Regexp(t, `unset settings of ScheduledNotebookRunWorkflow: .*RUNTIMES_URL .*IAM_URL .*IAM_API_KEY .*SPACER_URL .*SCHEDULER_URL`, text)
}
