package orchestration

import (
	"context"
	"errors"
	"net/url"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker/a2a"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker/acp"
)

// meetings is how many times, a tick apart, a worker is tried before it counts as unreachable.
const meetings = 3

// remote is a worker that has been met.
type remote struct {
	worker.Adapter
	link         *worker.Link
	capabilities worker.Capabilities
}

// meetAgain is meet for a step that sends no delegation.
func (a *attempt) meetAgain(ctx context.Context, tries int, needsToken bool) (*remote, error) {
	token, err := a.executionToken(ctx, needsToken)
	if err != nil {
		return nil, err
	}
	return a.meet(ctx, token, tries)
}

// meet finds the worker afresh and learns what it can do. An *execution.Error is the worker's fault; any other is ours.
func (a *attempt) meet(ctx context.Context, executionToken rest.Secret, tries int) (*remote, error) {
	// The person's key opens all that they own, so only a worker that we launched for them sees it.
	client, bearer := a.outside, rest.Bearer(executionToken)
	if a.launched() {
		client, bearer = a.platform.HTTP, a.person
	}
	for try := 1; ; try++ {
		met, err := a.meetOnce(ctx, client, bearer)
		if fault, _ := errors.AsType[*execution.Error](err); try < tries && fault.Has(execution.WorkerUnreachable) {
			if rest.Sleep(ctx, a.platform.Settings.Tick) == nil {
				continue
			}
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return met, err
	}
}

func (a *attempt) meetOnce(ctx context.Context, client *rest.Client, bearer rest.Auth) (*remote, error) {
	endpoint, err := a.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	protocol := a.execution().Agent.Protocol
	address, refusal := worker.ParseEndpoint(protocol, endpoint)
	if refusal != nil {
		return nil, refusal
	}
	met := &remote{link: &worker.Link{Endpoint: address, Client: client, As: bearer, Poll: a.platform.Settings.Tick}}
	met.Adapter = a2a.New(met.link)
	if protocol == execution.ACP {
		met.Adapter = acp.New(met.link)
	}
	met.capabilities, err = met.Meet(ctx)
	return met, err
}

func (a *attempt) endpoint(ctx context.Context) (string, error) {
	if !a.launched() {
		return string(a.execution().Agent.Endpoint), nil
	}
	resolved, err := stepResolveWorker.Get(a.call)
	if err != nil {
		return "", err
	}
	server, err := a.runtime(ctx)
	switch {
	case errors.Is(err, platform.ErrNoRuntime):
		return "", execution.Errorf(execution.NotFound, "The worker's runtime, %s, is gone.", a.runtimeName()).Transient()
	case err != nil:
		return "", err
	case !server.Configured():
		return "", noWorker("The worker's runtime, %s, has no ingress.", a.runtimeName())
	}
	return server.URL + a2a.AgentsPath + url.PathEscape(resolved.Agent), nil
}
