// Package platform holds the clients of the Datalayer services that steps call, and the credentials they act with.
// Each client embeds a [rest.Service], whose Do reaches any route that has no method here.
package platform

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// Platform is every service, configured or not. A call to one that is not fails, naming its setting.
type Platform struct {
	// Settings has its defaults filled in.
	Settings Settings
	HTTP     *rest.Client
	Log      *slog.Logger

	Runtimes    Runtimes
	IAM         IAM
	Spacer      Spacer
	Contents    Contents
	AIAgents    AIAgents
	AIInference rest.Service
	Scheduler   Scheduler
	Solr        *solr.Client
	// Jupyter is the server of Settings.JupyterURL.
	Jupyter     jupyter.Server
	Credentials *Credentials
}

// New checks the settings and makes the clients. It connects to nothing.
func New(settings Settings, log *slog.Logger) (*Platform, error) {
	settings.CallTimeout = cmp.Or(settings.CallTimeout, 30)
	settings.Tick = cmp.Or(settings.Tick, 2*time.Second)
	p := &Platform{Settings: settings, HTTP: rest.NewClient(settings.CallTimeout.Duration()), Log: cmp.Or(log, slog.Default())}

	var problems []error
	service := func(name, setting, url, prefix string, key rest.Secret) rest.Service {
		base, err := BaseURL(setting, url, prefix)
		problems = append(problems, err)
		// A key that also admits callers has a second line while it is being rotated.
		first, _, _ := strings.Cut(string(key), "\n")
		return rest.Service{Client: p.HTTP, Name: name, Setting: setting, URL: base, Key: rest.Secret(strings.TrimSpace(first))}
	}
	p.Runtimes.Service = service("Runtimes", "DATALAYER_RUNTIMES_URL", settings.RuntimesURL, "/api/runtimes/v1", settings.RuntimesAPIKey)
	p.IAM.Service = service("IAM", "DATALAYER_IAM_URL", settings.IAMURL, "/api/iam/v1", settings.IAMAPIKey)
	p.Spacer.Service = service("Spacer", "DATALAYER_SPACER_URL", settings.SpacerURL, "/api/spacer/v1", "")
	p.Contents.Service = service("Contents", "DATALAYER_CONTENTS_URL", settings.ContentsURL, "/api/contents/v1", settings.ContentsAPIKey)
	p.AIAgents.Service = service("ai-agents", "DATALAYER_AI_AGENTS_URL", settings.AIAgentsURL, "/api/ai-agents/v1", settings.AIAgentsAPIKey)
	p.AIInference = service("AI Inference", "DATALAYER_AI_INFERENCE_URL", settings.AIInferenceURL, "/api/ai-inference/v1", "")
	p.Scheduler.Service = service("the scheduler", "DATALAYER_SCHEDULER_URL", settings.SchedulerURL, "/api/scheduler/v1", "")
	p.Credentials = newCredentials(p.IAM, p.Log)

	solrConfig, err := settings.solrConfig()
	problems = append(problems, err)
	p.Solr = solr.New(p.HTTP, solrConfig)

	if settings.JupyterURL != "" {
		if p.Jupyter, err = jupyter.FromURL(p.HTTP, settings.JupyterURL); err != nil {
			problems = append(problems, fmt.Errorf("DATALAYER_DURABLE_JUPYTER_URL (--jupyter-url) %w", err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return p, nil
}

// As acts as the actor. See [Credentials.Token].
func (p *Platform) As(actor Actor) rest.Auth { return p.Credentials.auth(actor) }

// Close drops idle connections.
func (p *Platform) Close() { p.HTTP.Close() }
