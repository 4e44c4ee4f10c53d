// Package sandbox is SandboxWorkflow, which owns one runtime from launch to termination.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// The workflow's name and queue.
const (
	Name  = "SandboxWorkflow"
	Queue = "sandbox"
)

// Codes of the runs that hold or use a sandbox.
const (
	CodeLost         = "SANDBOX_LOST"
	CodeLaunchFailed = "LAUNCH_FAILED"
)

const (
	defaultEnvironment = "ai-agents-env"
	// defaultLife is what the credits are reckoned for when neither they nor a lifetime are given.
	defaultLife catalog.Seconds = 10 * 60
	// longestLife ends a sandbox that has no lifetime from its arguments or from Runtimes.
	longestLife catalog.Seconds = 24 * 60 * 60
)

// Arguments are Runtimes' create body, and a lifetime.
type Arguments struct {
	tasks.Owner
	platform.Launch
	TTL catalog.Seconds `json:"ttl_seconds,omitempty" jsonschema:"the lifetime from the run's start; by default, until the credits run out"`
}

// Validate checks what the types cannot.
func (a *Arguments) Validate() error { return CheckLaunch(a.Launch) }

// CheckLaunch validates the launch fields of any workflow's arguments.
func CheckLaunch(launch platform.Launch) error {
	if launch.CreditsLimit < 0 {
		return catalog.BadField("credits_limit", "must not be negative")
	}
	if launch.Environment.Name == "" && launch.Environment.Version != nil {
		return catalog.BadField("environment.name", "is required")
	}
	return nil
}

// GivenName is the name under which the runtime of run uid is listed, unless its arguments give one.
func GivenName(uid string) string { return "durable-" + uid }

// Ended is the run's result.
type Ended struct {
	Launched
	// Reason is what Runtimes was told.
	Reason string `json:"reason"`
}

// The steps whose values later steps read.
var (
	stepReserve     = catalog.StepValue[reservation]{Step: "reserve"}
	stepLaunch      = catalog.StepValue[Launched]{Step: "launch"}
	stepAwaitExpiry = catalog.StepValue[string]{Step: "await_expiry"}
)

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	s := steps{p}
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: time.Minute, CancelledWithParent: true,
		Summary: "A sandbox's whole life: reserve, launch once, wait, terminate.",
		Signals: []catalog.AnySignal{Expiry, Pause, Resume},
		Ready:   func(Arguments) error { return p.Runtimes.Require("launching a sandbox") },
		Steps: []catalog.Step[Arguments]{
			{Name: stepReserve.Step, Run: s.reserve},
			// Always, so that a cancel never leaves a launch with an unknown outcome.
			{Name: stepLaunch.Step, Run: s.launch, AtMostOnce: true, Resume: s.findLaunch, When: catalog.Always, Retry: catalog.Retry{Attempts: 5}},
			{Name: stepAwaitExpiry.Step, Run: s.awaitExpiry},
			{Name: "terminate", Run: s.terminate, When: catalog.Always},
		},
	}, tasks.Options[Arguments]{
		Access: func(Arguments) (string, []platform.GrantDetail) { return "sandboxes:manage", nil },
		Learn: func(call *catalog.Call, subject *tasks.Subject) {
			launched, _ := stepLaunch.Get(call) // The steps report a value that can't be read.
			subject.SandboxUID, subject.RuntimeName = launched.RuntimeUID, launched.RuntimeName
		},
	})
}

type steps struct{ p *platform.Platform }

func (s steps) terminate(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	launched, err := stepLaunch.Get(call)
	if err != nil || launched.RuntimeName == "" {
		return catalog.Answer{}, err
	}
	reason, err := stepAwaitExpiry.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	reason = cmp.Or(reason, string(call.Outcome.Status))

	// A sandbox can outlive its grant, or its person's account, and still has to stop.
	var refusals []error
	for _, actor := range stoppers(args.Actor(call)) {
		err := s.p.Runtimes.Delete(ctx, s.p.As(actor), launched.RuntimeName, reason)
		if err == nil {
			return catalog.Result(Ended{Launched: launched, Reason: reason})
		}
		if !catalog.IsFinal(err) {
			return catalog.Fail(err)
		}
		refusals = append(refusals, err)
	}
	return catalog.Fail(errors.Join(refusals...))
}

// stoppers is the actor, then its person without the grant, then this service.
func stoppers(actor platform.Actor) []platform.Actor {
	actors := []platform.Actor{actor}
	if actor.GrantUID != "" {
		actors = append(actors, platform.Actor{RunUID: actor.RunUID, UserUID: actor.UserUID})
	}
	if actor.UserUID != "" {
		actors = append(actors, platform.Actor{RunUID: actor.RunUID})
	}
	return actors
}
