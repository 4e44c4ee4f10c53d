package platform

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// The one environment that Runtimes knows, and its price in credits a second.
const (
	Environment = "ai-agents-env"
	BurningRate = 0.001
)

// Runtimes launches pretend sandboxes. Each has its own token, and an ingress under [Platform.Ingress].
type Runtimes struct {
	*Service

	mu       sync.Mutex
	runtimes []*Runtime
	onLaunch func(*Runtime)
}

// Launch is the body that created a runtime.
type Launch struct {
	Type        string `json:"type"`
	Environment struct {
		Name    string          `json:"name"`
		Version json.RawMessage `json:"version"`
	} `json:"environment"`
	CreditsLimit          float64         `json:"credits_limit"`
	GivenName             string          `json:"given_name"`
	RuntimeName           string          `json:"runtime_name"`
	From                  string          `json:"from"`
	ContentAttachmentUIDs []string        `json:"content_attachment_uids"`
	AgentSpecID           string          `json:"agent_spec_id"`
	AgentSpec             json.RawMessage `json:"agent_spec"`
	Capabilities          json.RawMessage `json:"capabilities"`
	BillingEntityUID      string          `json:"billing_entity_uid"`
	BillingEntityType     string          `json:"billing_entity_type"`
	BillingEntityHandle   string          `json:"billing_entity_handle"`
	ParentReservationUID  string          `json:"parent_reservation_uid"`
}

// Runtime is a sandbox, running or not.
type Runtime struct {
	Launch
	UID, Name, Owner, Token string
	// Starting withholds the ingress.
	Starting bool
	Paused   bool
	Gone     bool
	// Reason is what its deletion gave.
	Reason string

	launchedAt time.Time
}

func newRuntimes(p *Platform) *Runtimes {
	s := &Runtimes{Service: p.NewService("runtimes", "/api/runtimes/v1")}
	const access = Person | ServiceKey
	s.Handle("POST /runtimes", access, locked(&s.mu, s.create))
	s.Handle("GET /runtimes", access, locked(&s.mu, s.list))
	s.Handle("GET /runtimes/{name}", access, s.named(func(_ *Request, runtime *Runtime) Reply {
		return Success("runtime", s.view(runtime))
	}))
	s.Handle("DELETE /runtimes/{name}", access, s.named(func(r *Request, runtime *Runtime) Reply {
		runtime.Gone, runtime.Reason = true, r.URL.Query().Get("reason")
		return JSON(http.StatusOK, Object{"success": true})
	}))
	s.Handle("POST /runtimes/{name}/pause", access, s.named(switchTo(true)))
	s.Handle("POST /runtimes/{name}/resume", access, s.named(switchTo(false)))
	s.Handle("GET /environments", access, func(*Request) Reply {
		return Success("environments", []Object{{"name": Environment, "burning_rate": BurningRate}})
	})
	return s
}

func (s *Runtimes) create(r *Request) Reply {
	var launch Launch
	if broken := r.Decode(&launch, "type", "environment", "credits_limit"); broken != nil {
		return broken
	}
	if launch.Environment.Name != Environment {
		return Detail(http.StatusNotFound, "no such environment")
	}
	return JSON(http.StatusCreated, Object{"success": true, "runtime": s.view(s.add(r.User, launch))})
}

func (s *Runtimes) add(owner string, launch Launch) *Runtime {
	uid := strings.ToLower(rand.Text())
	runtime := &Runtime{
		Launch: launch, UID: uid, Name: "runtime-" + uid, Owner: owner, launchedAt: time.Now(),
		Token: s.platform.NewSecret("runtime", s.platform.Ingress),
	}
	// A requested name holds only for a launch that brings attachments made for it.
	if len(launch.ContentAttachmentUIDs) > 0 {
		runtime.Name = cmp.Or(launch.RuntimeName, runtime.Name)
	}
	if s.onLaunch != nil {
		s.onLaunch(runtime)
	}
	s.runtimes = append(s.runtimes, runtime)
	return runtime
}

func (s *Runtimes) view(runtime *Runtime) Object {
	started := float64(runtime.launchedAt.UnixMilli()) / 1000
	view := Object{
		"uid": runtime.UID, "runtime_name": runtime.Name, "given_name": runtime.GivenName, "type": runtime.Type,
		"environment": Object{"name": Environment}, "token": runtime.Token, "ingress": nil,
		"reservation_id": "reservation-" + runtime.UID, "burning_rate": BurningRate,
		"started_at": fmt.Sprintf("%.3f", started), "expired_at": started + runtime.CreditsLimit/BurningRate,
	}
	if !runtime.Starting {
		view["ingress"] = s.platform.Ingress.URL + "/" + runtime.Name
	}
	return view
}

func (s *Runtimes) list(r *Request) Reply {
	views := []Object{}
	for _, runtime := range s.runtimes {
		if !runtime.Gone && runtime.Owner == r.User {
			views = append(views, s.view(runtime))
		}
	}
	return Success("runtimes", views)
}

func (s *Runtimes) named(route func(*Request, *Runtime) Reply) Route {
	return locked(&s.mu, func(r *Request) Reply {
		runtime := s.find(r.PathValue("name"))
		switch {
		case runtime == nil:
			return Detail(http.StatusNotFound, "no such runtime")
		case r.User != "" && r.User != runtime.Owner:
			return Detail(http.StatusForbidden, "not your runtime")
		default:
			return route(r, runtime)
		}
	})
}

func (s *Runtimes) find(name string) *Runtime {
	if at := slices.IndexFunc(s.runtimes, func(r *Runtime) bool { return r.Name == name && !r.Gone }); at >= 0 {
		return s.runtimes[at]
	}
	return nil
}

func switchTo(paused bool) func(*Request, *Runtime) Reply {
	return func(r *Request, runtime *Runtime) Reply {
		var body struct {
			ID          string `json:"checkpoint_id"`
			Mode        string `json:"checkpoint_mode"`
			AgentSpecID string `json:"agent_spec_id"`
		}
		if broken := r.Decode(&body); broken != nil {
			return broken
		}
		if runtime.Paused == paused {
			return Detail(http.StatusConflict, "the runtime is already so")
		}
		runtime.Paused = paused
		return JSON(http.StatusAccepted, Object{"success": true, "checkpoint_id": "checkpoint-" + runtime.UID})
	}
}

// Add makes a runtime that was launched elsewhere, such as a session's.
func (s *Runtimes) Add(owner, givenName string) Runtime {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.add(owner, Launch{Type: "notebook", GivenName: givenName, CreditsLimit: 1})
}

// OnLaunch edits every runtime as it is made.
func (s *Runtimes) OnLaunch(edit func(*Runtime)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onLaunch = edit
}

// Edit changes a running runtime, as in setting Gone.
func (s *Runtimes) Edit(name string, edit func(*Runtime)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if runtime := s.find(name); runtime != nil {
		edit(runtime)
	}
}

// All is every runtime there has been, oldest first.
func (s *Runtimes) All() []Runtime {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copies(s.runtimes)
}

// Running is the runtimes that are not gone.
func (s *Runtimes) Running() []Runtime {
	return slices.DeleteFunc(s.All(), func(r Runtime) bool { return r.Gone })
}

// Behind finds the running runtime whose ingress a request came to.
func (s *Runtimes) Behind(r *Request) (Runtime, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if runtime := s.find(r.PathValue("runtime")); runtime != nil {
		return *runtime, true
	}
	return Runtime{}, false
}
