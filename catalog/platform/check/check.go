// Package check tries a deployment's settings, and its guesses about names, against the services, their records and
// their callers' past requests. It changes nothing there.
package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Verdict is what came of one try.
type Verdict string

// The verdicts.
const (
	OK       Verdict = "ok"
	Unset    Verdict = "unset"
	Mismatch Verdict = "MISMATCH"
)

// Finding is the verdict on a setting or a collection.
type Finding struct {
	Subject string
	Verdict Verdict
	Detail  string
}

// Judge is OK with the given detail, unless there is an error.
func Judge(subject string, err error, detail string) Finding {
	if err != nil {
		return Finding{subject, Mismatch, err.Error()}
	}
	return Finding{subject, OK, detail}
}

// nothing is the id asked for: being told that there is no such thing shows that the route and the key are right.
const nothing = "durable-check-names-nothing"

// Targets are what the workflows' own settings name, beside the platform's services, and what they expect in Solr.
type Targets struct {
	OrchestrationCollection string
	Builder                 string
	// Layouts is by section of the mapping.
	Layouts map[string]Layout
}

// Run tries every service at once, and returns the findings in a fixed order.
func Run(ctx context.Context, p *platform.Platform, targets Targets) []Finding {
	get := func(path string) rest.Request { return rest.Request{Method: http.MethodGet, Path: path} }
	secret := get("/secrets/" + nothing + "/value")
	secret.Query = url.Values{"owner_uid": {nothing}}
	// IAM's key opens no route that only reads.
	exchange := rest.Request{
		Method: http.MethodPost, Path: "/oauth/task-grants/" + nothing + "/token",
		JSON: map[string]any{"run": true, "until": time.Now().Add(time.Minute).UTC().Format(time.RFC3339)},
	}
	probes := []probe{
		{p.Runtimes.Service, "DATALAYER_RUNTIMES_API_KEY", get("/runtimes/" + nothing)},
		{withKey(p.Runtimes.Service, p.Settings.RuntimesInternalAPIKey), "DATALAYER_DURABLE_RUNTIMES_API_KEY", get("/internal/environment-reconciliation/candidates")},
		{p.IAM.Service, "DATALAYER_IAM_API_KEY", exchange},
		{withKey(p.IAM.Service, p.Settings.IAMSecretsAPIKey), "DATALAYER_DURABLE_IAM_API_KEY", secret},
		{p.Contents.Service, "DATALAYER_CONTENTS_API_KEY", get("/operations/" + nothing)},
		{p.AIAgents.Service, "DATALAYER_AI_AGENTS_API_KEY", get("/notifications")},
		{p.Spacer.Service, "", get("/notebooks/" + nothing)},
		{p.AIInference, "", get("/chat/completions")},
		{p.Scheduler.Service, "", get("/schedules/runs/" + nothing + "/outcome")},
	}
	tries := []func() []Finding{}
	for _, probe := range probes {
		tries = append(tries, func() []Finding { return []Finding{probe.try(ctx)} })
	}
	tries = append(tries, func() []Finding { return programs(ctx, p, strings.TrimSpace(targets.Builder)) })

	found := make([][]Finding, len(tries))
	var trying sync.WaitGroup
	for i, try := range tries {
		trying.Go(func() { found[i] = try() })
	}
	trying.Wait()
	return slices.Concat(found...)
}

func withKey(service rest.Service, key rest.Secret) rest.Service {
	service.Key = key
	return service
}

type probe struct {
	service rest.Service
	// keySetting is empty for a service that is only ever called as a person.
	keySetting string
	request    rest.Request
}

func (p probe) try(ctx context.Context) Finding {
	subject := p.service.Setting
	if p.keySetting != "" {
		subject += " with " + p.keySetting
	}
	if !p.service.Configured() {
		return Finding{subject, Unset, "there is no URL"}
	}
	p.request.Once = true
	var answer json.RawMessage
	err := p.service.Do(ctx, p.request, &answer)
	failed, _ := errors.AsType[*rest.Error](err)
	status := rest.StatusOf(err)
	turnedAway := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case status == http.StatusNotFound && p.lacksRoute(ctx, failed):
		return Finding{subject, Mismatch, fmt.Sprintf("there is no route %s here: is this the URL of %s?", p.request.Path, p.service.Name)}
	case err != nil && !turnedAway && status != http.StatusNotFound && status != http.StatusMethodNotAllowed:
		return Judge(subject, err, "")
	case p.keySetting == "":
		return Finding{subject, OK, "the route is there; it takes a person's credential, which was not tried"}
	case p.service.Key == "":
		return Finding{subject, Unset, "the route is there, but there is no key"}
	case turnedAway:
		return Finding{subject, Mismatch, "the key is refused: " + err.Error()}
	case status == http.StatusMethodNotAllowed:
		return Finding{subject, OK, "the route is there, but the key cannot be tried without writing"}
	default:
		return Finding{subject, OK, "the key is accepted"}
	}
}

// lacksRoute tells "no such thing" from "no such route", by comparing with the 404 of a route that no service has.
func (p probe) lacksRoute(ctx context.Context, notFound *rest.Error) bool {
	wording := func(e *rest.Error) string { return strings.NewReplacer(e.Path, "", e.Method, "").Replace(e.Message) }
	control, ok := errors.AsType[*rest.Error](p.service.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/" + nothing, Once: true}, nil))
	return !json.Valid(notFound.Body) || ok && control.Status == http.StatusNotFound && wording(control) == wording(notFound)
}

func programs(ctx context.Context, p *platform.Platform, builder string) (findings []Finding) {
	if p.Jupyter.Configured() {
		kernels, err := p.Jupyter.Kernels(ctx)
		findings = append(findings, Judge("DATALAYER_DURABLE_JUPYTER_URL", err, fmt.Sprintf("it has %d kernels", len(kernels))))
	}
	if builder != "" {
		path, err := exec.LookPath(builder)
		findings = append(findings, Judge("DATALAYER_DURABLE_BUILDER", err, path))
	}
	return findings
}
