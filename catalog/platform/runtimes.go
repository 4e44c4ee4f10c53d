package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// ErrNoRuntime says that Runtimes itself answered that the runtime does not exist.
var ErrNoRuntime = errors.New("no such runtime")

// Runtimes launches and stops sandboxes.
type Runtimes struct{ rest.Service }

// Runtime is a sandbox. It is ready once it has an ingress.
type Runtime struct {
	UID           string       `json:"uid"`
	Name          string       `json:"runtime_name"`
	GivenName     string       `json:"given_name"`
	Ingress       string       `json:"ingress"`
	Token         rest.Secret  `json:"token"`
	ReservationID string       `json:"reservation_id"`
	BurningRate   float64      `json:"burning_rate"`
	StartedAt     catalog.Time `json:"started_at,omitzero"`
	ExpiredAt     catalog.Time `json:"expired_at,omitzero"`
}

// Environment names what a runtime is made from. In arguments it may also be just the name.
type Environment struct {
	Name string `json:"name" catalog:"shorthand"`
	// Version is passed on as it came: a number or a string.
	Version json.RawMessage `json:"version,omitempty"`
}

// UnmarshalJSON implements [json.Unmarshaler].
func (e *Environment) UnmarshalJSON(raw []byte) error {
	type object Environment
	if json.Unmarshal(raw, &e.Name) != nil && json.Unmarshal(raw, (*object)(e)) != nil {
		return errors.New(`must be a name, or an object with a "name"`)
	}
	e.Name = strings.TrimSpace(e.Name)
	return nil
}

// JSONSchema implements [catalog.Schemer].
func (Environment) JSONSchema() string {
	return `{"type":["string","object"],"properties":{"name":{"type":"string"},"version":{}},"required":["name"]}`
}

// Launch is the body that creates a runtime.
type Launch struct {
	Type                  string          `json:"type,omitempty"`
	Environment           Environment     `json:"environment,omitzero" alias:"environment_name=name,environment_version=version"`
	CreditsLimit          float64         `json:"credits_limit,omitempty"`
	GivenName             string          `json:"given_name,omitempty"`
	RuntimeName           string          `json:"runtime_name,omitempty" alias:"pod_name"`
	From                  string          `json:"from,omitempty" alias:"from_snapshot_uid,snapshot_uid" jsonschema:"the snapshot to restore"`
	ContentAttachmentUIDs []string        `json:"content_attachment_uids,omitempty"`
	AgentSpecID           string          `json:"agent_spec_id,omitempty"`
	AgentSpec             json.RawMessage `json:"agent_spec,omitempty"`
	Capabilities          json.RawMessage `json:"capabilities,omitempty"`
	BillingEntityUID      string          `json:"billing_entity_uid,omitempty"`
	BillingEntityType     string          `json:"billing_entity_type,omitempty"`
	BillingEntityHandle   string          `json:"billing_entity_handle,omitempty"`
	ParentReservationUID  string          `json:"parent_reservation_uid,omitempty"`
}

// Create launches a runtime. It has no idempotency key, so it is repeated only if Runtimes certainly did nothing.
func (r Runtimes) Create(ctx context.Context, as rest.Auth, launch Launch) (Runtime, error) {
	body := struct {
		Launch
		CreditsLimit float64 `json:"credits_limit"` // required, even for an environment that is free
	}{launch, launch.CreditsLimit}
	return r.one(ctx, rest.Request{Method: http.MethodPost, Path: "/runtimes", JSON: body, As: as})
}

// Get reads a runtime, or returns [ErrNoRuntime].
func (r Runtimes) Get(ctx context.Context, as rest.Auth, name string) (Runtime, error) {
	runtime, err := r.one(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/runtimes/%s", name), As: as})
	return runtime, missingRuntime(name, err)
}

func missingRuntime(name string, err error) error {
	if absent(err) {
		return fmt.Errorf("%w: %s", ErrNoRuntime, name)
	}
	return unrouted(err)
}

func (r Runtimes) one(ctx context.Context, req rest.Request) (Runtime, error) {
	var answer struct {
		Runtime *Runtime `json:"runtime"`
		Kernel  *Runtime `json:"kernel"` // its former name
	}
	if err := r.Do(ctx, req, &answer); err != nil {
		return Runtime{}, err
	}
	runtime := cmp.Or(answer.Runtime, answer.Kernel)
	if runtime == nil || runtime.Name == "" {
		return Runtime{}, fmt.Errorf("the answer of Runtimes to %s %s has no runtime", req.Method, req.Path)
	}
	return *runtime, nil
}

// List reads the actor's runtimes.
func (r Runtimes) List(ctx context.Context, as rest.Auth) ([]Runtime, error) {
	var answer struct {
		Runtimes []Runtime `json:"runtimes"`
	}
	err := r.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/runtimes", As: as}, &answer)
	return answer.Runtimes, unrouted(err)
}

// Find returns the first of the actor's runtimes that matches, or [ErrNoRuntime].
func (r Runtimes) Find(ctx context.Context, as rest.Auth, matches func(Runtime) bool) (Runtime, error) {
	runtimes, err := r.List(ctx, as)
	if err != nil {
		return Runtime{}, err
	}
	for _, runtime := range runtimes {
		if matches(runtime) {
			return runtime, nil
		}
	}
	return Runtime{}, ErrNoRuntime
}

// Delete stops a runtime. One that is already gone is no error.
func (r Runtimes) Delete(ctx context.Context, as rest.Auth, name, reason string) error {
	err := missingRuntime(name, r.Do(ctx, rest.Request{
		Method: http.MethodDelete, Path: rest.Path("/runtimes/%s", name), Query: url.Values{"reason": {reason}}, As: as,
	}, nil))
	if errors.Is(err, ErrNoRuntime) {
		return nil
	}
	return err
}

// Checkpoint is the body of a pause or a resume.
type Checkpoint struct {
	ID          string `json:"checkpoint_id,omitempty"`
	Mode        string `json:"checkpoint_mode,omitempty"`
	AgentSpecID string `json:"agent_spec_id,omitempty"`
}

// Pause asks for a runtime to be suspended, and returns its checkpoint's id. The pause finishes later.
func (r Runtimes) Pause(ctx context.Context, as rest.Auth, name string, checkpoint Checkpoint) (string, error) {
	var answer Checkpoint
	err := r.Do(ctx, rest.Request{Method: http.MethodPost, Path: rest.Path("/runtimes/%s/pause", name), JSON: checkpoint, As: as}, &answer)
	return answer.ID, missingRuntime(name, err)
}

// Resume asks for a paused runtime to be restored.
func (r Runtimes) Resume(ctx context.Context, as rest.Auth, name string, checkpoint Checkpoint) error {
	return missingRuntime(name, r.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/runtimes/%s/resume", name), JSON: checkpoint, As: as,
	}, nil))
}

// BurningRates reads each environment's price in credits a second, by name.
func (r Runtimes) BurningRates(ctx context.Context, as rest.Auth) (map[string]float64, error) {
	var answer struct {
		Environments []struct {
			Name        string  `json:"name"`
			BurningRate float64 `json:"burning_rate"`
		} `json:"environments"`
	}
	if err := r.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/environments", As: as}, &answer); err != nil {
		return nil, err
	}
	rates := map[string]float64{}
	for _, environment := range answer.Environments {
		rates[environment.Name] = environment.BurningRate
	}
	return rates, nil
}
