package agent

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// launchTicks is how long a sandbox has to come up: ten minutes, at the usual tick.
const launchTicks = 300

// Compute is the arguments that describe a run's sandbox.
type Compute struct {
	tasks.Owner
	platform.Launch
}

// Validate requires the person: the sandbox is launched as them, never as the scheduler.
func (c *Compute) Validate() error {
	if c.UserUID == "" {
		return catalog.BadField("user_uid", "is required")
	}
	return sandbox.CheckLaunch(c.Launch)
}

// lifeFor is the lifetime of the sandbox for work with that timeout. It allows for the launch, and is only a
// backstop: the run releases its sandbox.
func lifeFor(timeout catalog.Seconds) catalog.Seconds {
	if timeout == 0 {
		return 0
	}
	return min(timeout+600, catalog.MaxSeconds)
}

// computeUID is the uid of the child run that holds the sandbox.
func computeUID(call *catalog.Call) string { return call.UID + ":compute" }

// owner is arguments with a sandbox, which lives for at most life; zero leaves that to its credits.
type owner interface {
	tasks.Owned
	compute() (compute Compute, life catalog.Seconds)
}

// stepLaunchCompute is read by later steps.
var stepLaunchCompute = catalog.StepValue[launched]{Step: "launch_compute"}

// launched is a run's runtime, stored as a bare name except by a scheduled run. The first release sends a notebook's code
// without saving anything, but only after it has read a bare name. So it has sent none for a run that has the object.
type launched struct {
	RuntimeName string `json:"runtime_name"`
	bareName    bool
}

func (l *launched) UnmarshalJSON(data []byte) error {
	type object launched
	if l.bareName = json.Unmarshal(data, &l.RuntimeName) == nil; l.bareName {
		return nil
	}
	return json.Unmarshal(data, (*object)(l))
}

func launchedBy(call *catalog.Call) launched {
	value, _ := stepLaunchCompute.Get(call) // nothing else is ever stored there
	return value
}

func learnSandbox(call *catalog.Call, subject *tasks.Subject) {
	subject.RuntimeName = launchedBy(call).RuntimeName
}

// computeSteps hold a sandbox through a child SandboxWorkflow, which is the one place that stops one.
type computeSteps[A owner] struct{ p *platform.Platform }

func (s computeSteps[A]) ready(A) error { return s.p.Runtimes.Require("launching the run's sandbox") }

// mint proves that IAM will issue the person's key before any compute is bought. The key stays in memory.
func (s computeSteps[A]) mint(ctx context.Context, call *catalog.Call, args A) (catalog.Answer, error) {
	_, err := s.p.Credentials.Token(ctx, args.TaskOwner().Actor(call))
	return catalog.Answer{}, err
}

func (s computeSteps[A]) launch(ctx context.Context, call *catalog.Call, args A) (catalog.Answer, error) {
	compute, life := args.compute()
	// The name is how the runtime is found, so it has to be this run's alone.
	compute.GivenName = strings.TrimSpace(compute.GivenName + " " + sandbox.GivenName(computeUID(call)))
	// A cancel must not cut the start short: it could commit after release_compute had found nothing to release.
	child, err := call.Runs.Start(context.WithoutCancel(ctx), sandbox.Name, computeUID(call),
		sandbox.Arguments{Owner: compute.Owner, Launch: compute.Launch, TTL: life})
	if err != nil {
		return catalog.Fail(err)
	}
	if child.Ended() {
		return catalog.Fail(childEnded(child, sandbox.CodeLaunchFailed))
	}
	name, err := s.readyRuntime(ctx, call, compute)
	if catalog.IsFinal(err) {
		return catalog.Fail(err)
	}
	if err != nil {
		call.Log.Warn("the sandbox cannot be looked for yet", "error", err)
	}
	if name != "" {
		return catalog.Done(name)
	}

	waited, err := catalog.StateOf[launchWait](call)
	if err != nil {
		return catalog.Fail(err)
	}
	tick := s.p.Settings.Tick
	if waited.Time >= max(launchTicks*tick, s.p.Settings.CallTimeout.Duration()) {
		return catalog.Refuse(sandbox.CodeLaunchFailed, "the sandbox of run %s was not ready within %s", child.UID, waited.Time)
	}
	// A warm pod is ready at once, so the first looks come quickly.
	pause := min(max(waited.Time, tick/8), tick)
	return catalog.Await(catalog.Wait{For: pause, State: launchWait{waited.Time + pause}})
}

type launchWait struct {
	Time time.Duration `json:"waited"`
}

// readyRuntime is the name of the child's runtime once it has an ingress.
func (s computeSteps[A]) readyRuntime(ctx context.Context, call *catalog.Call, compute Compute) (string, error) {
	runtime, err := s.p.Runtimes.Find(ctx, s.p.As(compute.Actor(call)), func(runtime platform.Runtime) bool {
		return runtime.GivenName == compute.GivenName && runtime.Ingress != ""
	})
	if errors.Is(err, platform.ErrNoRuntime) {
		return "", nil
	}
	return runtime.Name, err
}

func childEnded(child catalog.RunState, code string) error {
	if child.Failure != nil {
		return catalog.Refusal(code, "the sandbox's run %s is %s: %s", child.UID, child.Status, catalog.FailureText(child.Failure))
	}
	return catalog.Refusal(code, "the sandbox's run %s has ended", child.UID)
}

func (s computeSteps[A]) release(ctx context.Context, call *catalog.Call, _ A) (catalog.Answer, error) {
	reason := "run " + call.UID + " ended"
	err := call.Runs.Signal(ctx, computeUID(call), sandbox.Expiry.Name, sandbox.Expire{Reason: reason}, "release")
	if errors.Is(err, durabletype.ErrNotFound) || errors.Is(err, durabletype.ErrEnded) {
		return catalog.Done(nil)
	}
	return catalog.Answer{}, err
}
