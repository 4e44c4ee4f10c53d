package library

import (
	"context"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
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
	return shown(run), err
}

func shown(run wire.Run) wire.Run {
	run = asCancelled(run)
	// A retry is for a stalled run, or one that an earlier release failed for the same causes. One that a step
	// failed has cleaned up and told everyone so.
	if run.Status == wire.Failed && run.Error.Code != durable.ErrMismatch.Code && run.Error.Code != durable.ErrQuarantined.Code {
		run.NoRetry = "the run has released what it held and published its failure; fork it, or start another"
	}
	return run
}

func (e engine) Start(ctx context.Context, req api.StartRequest) (wire.Run, error) {
	return withArguments(e.Library.Start(ctx, req))
}

func (e engine) Describe(ctx context.Context, uid string) (wire.Run, error) {
	return withArguments(e.Library.Describe(ctx, uid))
}

func (e engine) List(ctx context.Context, req api.ListRequest) (wire.Page, error) {
	page, err := e.Library.List(ctx, req)
	showAll(page.Items)
	return page, err
}

func (e engine) Operations(ctx context.Context) (wire.Operations, error) {
	operations, err := e.Library.Operations(ctx)
	showAll(operations.RecentRuns)
	return operations, err
}

func showAll(runs []wire.Run) {
	for i, run := range runs {
		runs[i] = shown(run)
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
	if run.NoRetry != "" {
		return wire.ErrConflict.Withf("%s", run.NoRetry)
	}
	return e.Library.Retry(ctx, req)
}
