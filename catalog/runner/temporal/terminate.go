package temporal

import (
	"cmp"
	"context"
	"time"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

var _ api.Terminator = backend{}

// termination is the details of a termination made through the API.
type termination struct {
	By string `json:"terminated_by"`
}

// Terminate implements api.Terminator.
func (b backend) Terminate(ctx context.Context, req api.CancelRequest) error {
	if err := checkReason(req.Reason); err != nil {
		return err
	}
	_, err := ask(ctx, b.Engine, func(ctx context.Context) (wire.Run, error) {
		// Looking first keeps this from ending another application's workflow.
		_, run, err := b.lookUp(ctx, req.UID)
		if err != nil {
			return run, err
		}
		err = b.client.TerminateWorkflow(ctx, req.UID, "", req.Reason, termination{By: req.Caller})
		if is[*serviceerror.NotFound](err) {
			return run, durabletype.ErrEnded
		}
		if err == nil {
			durableotel.Global().Ended(run.Workflow, durabletype.Cancelled) // No worker sees this ending.
		}
		return run, err
	})
	return err
}

// markTerminated is all that a list can say of a termination, which writes no memo.
func markTerminated(run *wire.Run) {
	run.Cancel = &wire.Cancellation{RequestedAt: run.EndedAt, Terminated: true}
	run.Error = durabletype.ErrTerminated.Withf("the run was terminated, with no clean-up")
}

// terminated reads a termination, whether it came through the API or from Temporal's own tools.
func (r *record) terminated(event *historypb.WorkflowExecutionTerminatedEventAttributes, at time.Time) {
	var details termination
	_ = payloads.FromPayloads(event.Details, &details) // Those of other tools may be anything.
	r.ending, r.cancelBeforeTermination = durabletype.Cancelled, r.mailbox.Reader.Cancel
	r.mailbox.Reader.Cancel = &wire.Cancellation{Reason: event.Reason, RequestedBy: cmp.Or(details.By, "temporal"), RequestedAt: at, Terminated: true}
	r.snapshot.Error = (&durabletype.Cancellation{Reason: event.Reason, Terminated: true}).Failure()
	for scheduled := range r.calls {
		r.closeCall(scheduled, at).Status = durabletype.Cancelled
	}
}

func interventionOf(stop *wire.Cancellation) wire.Intervention {
	action := wire.ActionCancel
	if stop.Terminated {
		action = wire.ActionTerminate
	}
	return wire.Intervention{Action: action, Reason: stop.Reason, RequestedBy: stop.RequestedBy, RequestedAt: stop.RequestedAt}
}
