package library

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// engine is the library's backend, with runs shown under the arguments that they were started with.
type engine struct {
	*api.Library
	client *durable.Client
	host   *Host
}

func withArguments(run wire.Run, err error) (wire.Run, error) {
	run.Arguments = stateOf(run.Arguments).Run.Arguments
	return asCancelled(run), err
}

func (e engine) Start(ctx context.Context, req api.StartRequest) (wire.Run, error) {
	return withArguments(e.Library.Start(ctx, req))
}

func (e engine) Describe(ctx context.Context, uid string) (wire.Run, error) {
	run, err := withArguments(e.Library.Describe(ctx, uid))
	if err == nil && run.Status.Ended() && run.Status != wire.Completed {
		if run.Result, err = e.State(ctx, run.UID, partialResult.Name); errors.Is(err, wire.ErrNotFound) {
			err = nil
		}
	}
	return run, err
}

func (e engine) List(ctx context.Context, req api.ListRequest) (wire.Page, error) {
	page, err := e.Library.List(ctx, req)
	showCancelled(page.Items)
	return page, err
}

func (e engine) Operations(ctx context.Context) (wire.Operations, error) {
	operations, err := e.Library.Operations(ctx)
	showCancelled(operations.RecentRuns)
	return operations, err
}

func showCancelled(runs []wire.Run) {
	for i, run := range runs {
		runs[i] = asCancelled(run)
	}
}

// Fork refuses a step of a run that has continued as new, whose records no longer reach back to its start.
func (e engine) Fork(ctx context.Context, req api.ForkRequest) (wire.Run, error) {
	source, err := e.Library.Describe(ctx, req.UID)
	if err != nil {
		return wire.Run{}, err
	}
	if names.Tidy(req.Step) != "" && stateOf(source.Arguments).Run.UID == source.UID {
		return wire.Run{}, wire.ErrConflict.Withf("the run has continued with an empty history, so it can be forked only from its start: name no step")
	}
	return withArguments(e.Library.Fork(ctx, req))
}

func (e engine) Retry(ctx context.Context, req api.RunRequest) error {
	run, err := e.Describe(ctx, req.UID)
	if err != nil {
		return err
	}
	if why := service.NoRetry(run); why != "" {
		return wire.ErrConflict.Withf("%s; fork it, or start another", why)
	}
	return e.Library.Retry(ctx, req)
}
