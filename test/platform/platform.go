// Package platform stands in for Datalayer's private services in tests, and starts a real Solr and a real Jupyter.
//
// The stand-ins are strict: an unknown route, a body that breaks the contract, or a credential sent to a service
// that it is not for fails the test. To add routes, call [Service.Handle] on a started [Platform].
package platform

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	client "github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Tick is the platform's two-second tick, as tests shorten it.
const Tick = 20 * time.Millisecond

// Platform is one test's own set of services, each on its own port.
type Platform struct {
	T testing.TB

	Runtimes    *Runtimes
	IAM         *IAM
	Spacer      *Spacer
	Contents    *Contents
	AIAgents    *AIAgents
	AIInference *Service
	Scheduler   *Scheduler
	// Ingress is in front of every runtime. A route added to it is served under each runtime's ingress URL.
	Ingress *Service
	// Solr is in front of the real Solr, once UseSolr was called. Its one route is [SolrRoute].
	Solr *Service
	// SolrFieldsFile, if set before they are added, is the mapping by which the stand-ins write to Solr.
	SolrFieldsFile string

	mu      sync.Mutex
	secrets map[string][]*Service // each secret, and the services that may be sent it
}

// Start starts the stand-ins, until the test ends.
func Start(t testing.TB) *Platform {
	t.Helper()
	p := &Platform{T: t, secrets: map[string][]*Service{}}
	p.AIInference = p.NewService("ai-inference", "/api/ai-inference/v1")
	p.Ingress = p.NewService("ingress", "/{runtime}")
	p.IAM = newIAM(p)
	p.Runtimes = newRuntimes(p)
	p.Spacer = newSpacer(p)
	p.Contents = newContents(p)
	p.AIAgents = newAIAgents(p)
	p.Scheduler = newScheduler(p)
	return p
}

// Settings points a catalog at the stand-ins.
func (p *Platform) Settings() client.Settings {
	settings := client.Settings{
		RuntimesURL: p.Runtimes.URL, RuntimesAPIKey: rest.Secret(p.Runtimes.Key),
		RuntimesInternalAPIKey: rest.Secret(p.Runtimes.InternalKey),
		IAMURL:                 p.IAM.URL, IAMAPIKey: rest.Secret(p.IAM.Key), IAMSecretsAPIKey: rest.Secret(p.IAM.InternalKey),
		SpacerURL:   p.Spacer.URL,
		ContentsURL: p.Contents.URL, ContentsAPIKey: rest.Secret(p.Contents.Key),
		AIAgentsURL: p.AIAgents.URL, AIAgentsAPIKey: rest.Secret(p.AIAgents.Key),
		AIInferenceURL: p.AIInference.URL, SchedulerURL: p.Scheduler.URL,
		Projection: client.ProjectionNone, Tick: Tick, CallTimeout: 60,
	}
	if p.Solr != nil {
		settings.Projection, settings.SolrURL = client.ProjectionSolr, p.Solr.URL
	}
	return settings
}

// NewSecret makes a credential that only the given services may be sent.
func (p *Platform) NewSecret(kind string, audience ...*Service) string {
	secret := "secret-" + kind + "-" + rand.Text()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.secrets[secret] = audience
	return secret
}

// Secrets is every credential made so far.
func (p *Platform) Secrets() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	secrets := make([]string, 0, len(p.secrets))
	for secret := range p.secrets {
		secrets = append(secrets, secret)
	}
	return secrets
}

// misdirected returns a secret in text that is not for the service.
func (p *Platform) misdirected(text string, to *Service) string {
	if !strings.Contains(text, "secret-") {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for secret, audience := range p.secrets {
		if strings.Contains(text, secret) && !slices.Contains(audience, to) {
			return secret
		}
	}
	return ""
}

// personalServices take a person's token.
func (p *Platform) personalServices() []*Service {
	return []*Service{p.Runtimes.Service, p.IAM.Service, p.Spacer.Service, p.AIAgents.Service, p.AIInference, p.Scheduler.Service}
}

// AllowPersonsAt lets tokens minted from now on be sent to more services, such as an agent behind the ingress.
func (p *Platform) AllowPersonsAt(services ...*Service) {
	p.IAM.mu.Lock()
	defer p.IAM.mu.Unlock()
	p.IAM.alsoFor = append(p.IAM.alsoFor, services...)
}
