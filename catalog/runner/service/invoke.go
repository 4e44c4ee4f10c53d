package service

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/telemetry"
)

// Invoke makes one call of a step, in its span. An engine calls it where a step may do I/O, under a context whose
// cause is durabletype.ErrCancelled if the run is cancelled.
func (b *Backend) Invoke(ctx context.Context, in stepcall.Invocation, progress stepcall.Progress) stepcall.Reply {
	run := in.Run
	if in.Step == walker.NotifyParent {
		return b.notifyParent(ctx, run)
	}
	entry, err := b.entry(run.Workflow)
	if err != nil {
		return stepcall.Reply{Failure: catalog.Failure(catalog.CodeInvalid, "%v", err)}
	}
	ctx, end := telemetry.Step(ctx, telemetry.Run{UID: run.UID, Workflow: run.Workflow, Arguments: run.Arguments, Labels: run.Labels}, in.Step, in.Attempt)
	reply := stepcall.Invoke(ctx, entry, in, stepcall.Worker{
		Runs: b.runsFor(run),
		Log:  b.log, Progress: progress,
	})
	end(outcomeOf(ctx, reply))
	return reply
}

func outcomeOf(ctx context.Context, reply stepcall.Reply) (outcome durableotel.Outcome, code string) {
	switch {
	case reply.Wait != nil:
		return durableotel.Waiting, ""
	case reply.Failure == nil:
		return durableotel.Completed, ""
	case errors.Is(context.Cause(ctx), durabletype.ErrCancelled) || reply.Failure.Code == catalog.CodeCancelled:
		return durableotel.Cancelled, catalog.CodeCancelled
	case ctx.Err() != nil:
		return durableotel.Interrupted, ""
	default:
		return durableotel.Failed, reply.Failure.Code
	}
}
