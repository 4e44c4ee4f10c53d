package orchestration

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/team"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// How long a launched worker has to be listed with an ingress, and then to be healthy: 600 s and 180 s at the usual tick.
const (
	launchTicks = 300
	healthTicks = 90
)

// resolution is the state, and then the result, of resolve_worker. It never holds an endpoint, which may change.
type resolution struct {
	// Sandbox is the run that keeps the launched worker, and Agent the id that its runtime knows the agent by.
	Sandbox string `json:"sandbox,omitempty"`
	Agent   string `json:"agent,omitempty"`

	// Ticks counts the ticks waited so far, and ListedTicks those since the runtime was listed with an ingress.
	Ticks       int `json:"ticks,omitempty"`
	ListedTicks int `json:"listed_ticks,omitempty"`
}

// launched reports whether the worker is one that this service brings up.
func (a *attempt) launched() bool {
	return strings.TrimSpace(string(a.execution().Agent.Endpoint)) == ""
}

// resolveWorker assigns the execution to its worker, after bringing one up if the binding names no endpoint.
func (a *attempt) resolveWorker(ctx context.Context) (catalog.Answer, error) {
	agent := a.execution().Agent
	if !a.launched() || agent.Protocol != execution.A2A {
		if _, refusal := worker.ParseEndpoint(agent.Protocol, string(agent.Endpoint)); refusal != nil {
			return catalog.Fail(refusal)
		}
	}
	// A team that can't be run is refused before its supervisor's compute is bought.
	if _, _, err := a.members(); err != nil {
		return catalog.Fail(err)
	}
	if err := a.checkTools(); err != nil {
		return catalog.Fail(err)
	}
	if _, err := a.try(ctx, store.Change{Message: "Assigned to " + agent.ID + "."}, execution.Assign); err != nil {
		return catalog.Fail(err)
	}
	if !a.launched() {
		return stepResolveWorker.Done(resolution{})
	}

	state, err := catalog.StateOf[resolution](a.call)
	if err != nil {
		return catalog.Fail(err)
	}
	state.Ticks++
	if state.Sandbox == "" {
		state.Sandbox, err = a.launch(ctx)
	}
	if err == nil && state.Sandbox != "" {
		err = a.bringUp(ctx, &state)
	}
	switch tick := a.platform.Settings.Tick; {
	case err != nil:
		return catalog.Fail(err)
	case state.Agent != "":
		return stepResolveWorker.Done(state)
	case state.Ticks-state.ListedTicks > launchTicks:
		return catalog.Fail(noWorker("Runtimes did not list %s with an ingress within %v.", a.runtimeName(), launchTicks*tick))
	case state.ListedTicks > healthTicks:
		return catalog.Fail(noWorker("The runtime %s was not healthy within %v.", a.runtimeName(), healthTicks*tick))
	}
	return a.await(time.Now(), state)
}

func noWorker(format string, args ...any) *execution.Error {
	return execution.Errorf(execution.WorkerUnreachable, format, args...).Transient()
}

func (a *attempt) runtimeName() string { return "orchestration-" + a.ExecutionID }

// launch returns the uid of the run that keeps the worker's sandbox, or "" while a lost one is being cleared away.
func (a *attempt) launch(ctx context.Context) (string, error) {
	holdings, err := a.record.Holdings(ctx)
	if err != nil {
		return "", err
	}
	uid := cmp.Or(holdings.Sandbox, "orchestration-worker:"+a.ExecutionID)
	if holdings.SandboxReady && a.number > 1 {
		if _, err := a.runtime(ctx); !errors.Is(err, platform.ErrNoRuntime) {
			return uid, err
		}
		// The worker was lost with its sandbox. The two runs share a runtime name, so the old one ends first.
		if err := a.endSandbox(ctx, uid); err != nil {
			return "", err
		}
		if old, err := a.call.Runs.Describe(ctx, uid); unlessOver(err) != nil || err == nil && !old.Ended() {
			return "", err
		}
		uid = "orchestration-worker:" + a.call.UID
	}

	// A repeat must not weigh the tree's credits again, now that its own sandbox holds some.
	if _, err := a.call.Runs.Describe(ctx, uid); uid == holdings.Sandbox && !errors.Is(err, durabletype.ErrNotFound) {
		return uid, err
	}
	args, err := a.sandboxArguments(ctx)
	if err != nil {
		return "", err
	}
	// It is noted first, and started even if the run is cancelled meanwhile, so that release always finds it.
	ctx, cancel := store.WithGrace(ctx)
	defer cancel()
	if _, err := a.record.UpdateHoldings(ctx, func(h *store.Holdings) { h.Sandbox, h.SandboxReady = uid, false }); err != nil {
		return "", err
	}
	_, err = a.call.Runs.Start(ctx, sandbox.Name, uid, args)
	return uid, err
}

func (a *attempt) sandboxArguments(ctx context.Context) (sandbox.Arguments, error) {
	e := a.execution()
	args := sandbox.Arguments{
		Owner:  tasks.Owner{UserUID: a.UserUID, Traceparent: a.Traceparent},
		Launch: platform.Launch{GivenName: a.runtimeName(), Environment: platform.Environment{Name: a.settings.WorkerEnvironment}},
		TTL:    a.settings.WorkerLifetime,
	}
	if deadline := e.Deadline(); deadline != nil {
		args.TTL = catalog.Seconds(min(time.Until(*deadline)+time.Minute, grantLife).Seconds())
	}
	tree, err := a.treeBalance(ctx)
	if err != nil || tree == nil {
		return args, err
	}
	if tree.left() <= 0 {
		return args, tree.exhausted()
	}
	// A sandbox holds its whole limit while it runs, so it must leave some for the executions still to come.
	args.ParentReservationUID, args.CreditsLimit = e.RootID, tree.left()/2
	seat, err := a.seat()
	if seat != nil {
		args.CreditsLimit = min(tree.left(), tree.Credits/float64(len(seat.Team.Members)+1))
	}
	return args, err
}

func (a *attempt) endSandbox(ctx context.Context, uid string) error {
	if uid == "" {
		return nil
	}
	reason := sandbox.Expire{Reason: "the execution is " + string(a.execution().Status)}
	return unlessOver(a.call.Runs.Signal(ctx, uid, sandbox.Expiry.Name, reason, "expiry:"+uid))
}

// runtime finds the agent server of the launched worker. Its URL is empty until the runtime has an ingress.
func (a *attempt) runtime(ctx context.Context) (platform.AgentServer, error) {
	runtime, err := a.platform.Runtimes.Find(ctx, a.person, func(r platform.Runtime) bool { return r.GivenName == a.runtimeName() })
	return a.platform.AgentServer(runtime.Ingress), err
}

// bringUp takes a launched worker as far as it can go now, and sets state.Agent once it is registered.
func (a *attempt) bringUp(ctx context.Context, state *resolution) error {
	server, err := a.runtime(ctx)
	if errors.Is(err, platform.ErrNoRuntime) || err == nil && !server.Configured() {
		return a.sandboxFailure(ctx, state.Sandbox)
	}
	if err != nil {
		return err
	}
	state.ListedTicks++
	if !server.Up(ctx) {
		return ctx.Err() // still starting
	}
	agent, err := a.register(ctx, server)
	if err == nil {
		_, err = a.record.UpdateHoldings(ctx, func(h *store.Holdings) { h.SandboxReady = true })
	}
	state.Agent = agent
	return err
}

// sandboxFailure returns why the sandbox will never come up, or nil while it still may.
func (a *attempt) sandboxFailure(ctx context.Context, uid string) error {
	run, err := a.call.Runs.Describe(ctx, uid)
	if err != nil || !run.Ended() {
		return err
	}
	if spent := a.spentTree(ctx); spent != nil {
		return spent
	}
	if run.Failure != nil {
		return noWorker("The worker's sandbox did not start: %s", run.Failure.Message)
	}
	return noWorker("The worker's sandbox ended before it was ready.")
}

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

// register creates the agent on its runtime, unless it is there already, and returns its id.
func (a *attempt) register(ctx context.Context, server platform.AgentServer) (string, error) {
	agent := a.execution().Agent
	seat, err := a.seat()
	if err != nil {
		return "", err
	}
	name, registration := team.SpecID(agent.ID), team.Registration{AgentSpecID: team.SpecID(agent.ID)}
	if seat != nil {
		name, registration = agent.ID, seat.Registration()
	}
	name = "a2a-" + strings.Trim(notSlug.ReplaceAllString(strings.ToLower(name), "-"), "-")
	body := struct {
		Name         string `json:"name"`
		Description  string `json:"description"`
		Transport    string `json:"transport"`
		EnableSkills bool   `json:"enable_skills"`
		team.Registration
	}{name, "A2A worker for " + cmp.Or(agent.Capability, agent.ID), "a2a", true, registration}

	var created struct {
		ID string `json:"id"`
	}
	err = server.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/api/v1/agents", JSON: body, As: a.person, Repeatable: true}, &created)
	switch {
	case err == nil, rest.StatusOf(err) == http.StatusConflict:
		return cmp.Or(created.ID, name), nil
	case rest.StatusOf(err) != 0 && catalog.IsFinal(err):
		return "", execution.Errorf(execution.WorkerRejected, "%s could not be registered: %v", agent.ID, err)
	}
	return "", err
}
