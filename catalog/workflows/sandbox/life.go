package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// The signals of a sandbox.
var (
	Expiry = catalog.Signal[Expire]{Name: "expiry", Summary: "Ends the sandbox now."}
	Pause  = catalog.Signal[Suspend]{Name: "pause", Summary: "Suspends the compute. The lifetime keeps running."}
	Resume = catalog.Signal[struct{}]{Name: "resume", Summary: "Restores the compute."}
)

// Expire is the payload of [Expiry].
type Expire struct {
	Reason string `json:"reason,omitempty"`
}

// Suspend is the payload of [Pause].
type Suspend struct {
	Mode string `json:"checkpoint_mode,omitempty" jsonschema:"criu or light"`
}

// Validate checks the mode.
func (s *Suspend) Validate() error {
	if s.Mode = strings.ToLower(s.Mode); s.Mode != "" && s.Mode != "criu" && s.Mode != "light" {
		return catalog.BadField("checkpoint_mode", "must be criu or light")
	}
	return nil
}

const (
	maxReasonBytes = 200
	// maxTries bounds the tries of one pause or resume: five minutes, at the usual tick.
	maxTries = 150
)

// life is the state of await_expiry, which brings the compute to what the last signal asked for.
type life struct {
	Paused     bool                `json:"paused,omitempty"`
	WantPaused bool                `json:"want_paused,omitempty"`
	Checkpoint platform.Checkpoint `json:"checkpoint,omitzero"`
	Tries      int                 `json:"tries,omitempty"`
	// Unanswered is set while a request may have been carried out without our knowing.
	Unanswered bool   `json:"unanswered,omitempty"`
	Problem    string `json:"problem,omitempty"`
}

func (s steps) awaitExpiry(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	runtime, launchErr := stepLaunch.Get(call)
	state, stateErr := catalog.StateOf[life](call)
	expire, expired, expiryErr := Expiry.Received(call)
	suspend, paused, pauseErr := Pause.Received(call)
	if err := errors.Join(launchErr, stateErr, expiryErr, pauseErr); err != nil {
		return catalog.Fail(err)
	}
	switch {
	case expired:
		return stepAwaitExpiry.Done(cmp.Or(rest.Cut(expire.Reason, maxReasonBytes), "expiry"))
	case call.Woke.Deadline:
		return stepAwaitExpiry.Done("ttl")
	case paused || call.Woke.Signal == Resume.Name:
		if state.Unanswered && paused != state.WantPaused {
			state.Paused = state.WantPaused // it may have happened, so it has to be undone
		}
		state.WantPaused, state.Tries, state.Problem = paused, 0, ""
		if paused && !state.Paused {
			state.Checkpoint = platform.Checkpoint{Mode: suspend.Mode, AgentSpecID: args.AgentSpecID}
		}
	}
	if state.Paused != state.WantPaused {
		if err := s.switchOver(ctx, call, args, runtime.RuntimeName, &state); err != nil {
			return catalog.Fail(err)
		}
	}

	wait := catalog.Wait{
		Signals: []string{Expiry.Name, Pause.Name, Resume.Name}, Until: args.deadline(call.Run, runtime), State: state,
		Reason: state.describe(runtime.RuntimeName),
	}
	if state.Tries > 0 {
		wait.For = s.p.Settings.Tick
	}
	return catalog.Await(wait)
}

func (a Arguments) deadline(run catalog.Run, runtime Launched) time.Time {
	if a.TTL == 0 && runtime.ExpiredAt.After(run.StartedAt) {
		return runtime.ExpiredAt
	}
	return run.Expiry(cmp.Or(a.TTL, longestLife))
}

// switchOver tries once to pause or resume. A refusal leaves the sandbox as it is rather than ending it.
func (s steps) switchOver(ctx context.Context, call *catalog.Call, args Arguments, name string, state *life) error {
	maybeDone := state.Unanswered
	state.Unanswered, state.Tries = true, state.Tries+1
	if err := call.Save(ctx, state); err != nil {
		return err
	}
	var err error
	if as := s.p.As(args.Actor(call)); state.WantPaused {
		state.Checkpoint.ID, err = s.p.Runtimes.Pause(ctx, as, name, state.Checkpoint)
	} else {
		err = s.p.Runtimes.Resume(ctx, as, name, state.Checkpoint)
	}

	// Runtimes answers 409 both for what is already done and while the last change is still under way.
	conflict := rest.StatusOf(err) == http.StatusConflict
	switch {
	case errors.Is(err, platform.ErrNoRuntime):
		return catalog.Refusal(CodeLost, "runtime %s is gone", name)
	case err == nil || conflict && maybeDone:
		state.Paused, state.Unanswered, state.Tries = state.WantPaused, false, 0
		return call.Save(ctx, state)
	case catalog.IsFinal(err) && !conflict || state.Tries >= maxTries:
		call.Log.Warn("the sandbox stays as it is", "paused", state.Paused, "error", err)
		state.WantPaused, state.Unanswered, state.Tries, state.Problem = state.Paused, false, 0, err.Error()
	default:
		state.Unanswered = !conflict && (maybeDone || !didNothing(err))
	}
	return nil
}

func (l life) describe(name string) string {
	text := fmt.Sprintf("Sandbox %s is running.", name)
	if l.Paused {
		text = fmt.Sprintf("Sandbox %s is paused.", name)
	}
	return strings.TrimSpace(text + " " + l.Problem)
}
