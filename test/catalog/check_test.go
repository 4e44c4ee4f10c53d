package catalog_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func noRoute(r *standin.Request, _ standin.Route) standin.Reply {
	return standin.Detail(http.StatusNotFound, "nothing answers "+r.Method+" "+r.URL.Path)
}

// checked runs the check against stand-ins that answer its questions as the services would.
func checked(t *testing.T, edit func(p *standin.Platform, settings *workflows.Settings)) map[string]check.Finding {
	p := standin.Start(t)
	p.UseSolr()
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
	putRaw(t, realSolr(t), object{"id": newUID(), "uid": newUID(), "status_s": "working"})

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
	assert.Len(t, findings, 12)
	for _, finding := range findings {
		assert.Equal(t, check.OK, finding.Verdict, finding)
	}
}

func TestCheckSaysWhatDoesNotMatch(t *testing.T) {
	t.Parallel()
	fields := filepath.Join(t.TempDir(), "fields.json")
	require.NoError(t, os.WriteFile(fields, []byte(`{
		"tasks": {"fields": {"status": "unheard_of_s"}},
		"eval_runs": {"fields": {"type": "kind"}}
	}`), 0o600))
	findings := checked(t, func(p *standin.Platform, settings *workflows.Settings) {
		settings.Platform.IAMAPIKey = "a-key-that-was-rotated"
		settings.Platform.SpacerURL, settings.Platform.SolrFieldsFile = "", fields
		settings.Platform.AIAgentsAPIKey = ""
		settings.Orchestration.Collection, settings.Environments.Builder = "elsewhere", "no-such-builder"
		p.Contents.Intercept("GET /operations/{uid}", noRoute)
		p.Scheduler.Answer("GET /schedules/runs/{uid}/outcome", standin.Hangup())
	})
	for subject, detail := range map[string]string{
		"DATALAYER_IAM_API_KEY":      "the key is refused",
		"DATALAYER_CONTENTS_API_KEY": "is this the URL of Contents?",
		"DATALAYER_SCHEDULER_URL":    "did not answer",
		"DATALAYER_DURABLE_BUILDER":  "not found",
		"mcp-tasks":                  "has unheard_of_s",
		"evals":                      "its schema has no kind",
		"elsewhere":                  "no such collection",
	} {
		assert.Equal(t, check.Mismatch, findings[subject].Verdict, subject)
		assert.Contains(t, findings[subject].Detail, detail)
		assert.NotContains(t, findings[subject].Detail, "rotated")
	}
	assert.Equal(t, check.Unset, findings["DATALAYER_SPACER_URL"].Verdict)
	assert.Equal(t, check.Unset, findings["DATALAYER_AI_AGENTS_API_KEY"].Verdict)
	assert.Equal(t, check.OK, findings["DATALAYER_RUNTIMES_API_KEY"].Verdict)
}
