package bulk

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/retention"
	"github.com/datalayer/datalayer-durable/engine/store"
)

type action func(context.Context, store.ID, durabletype.BulkCall) error

// SenderOf returns what sends a signal to the runs of a workflow. It refuses if the workflow is unknown, or lacks the signal.
type SenderOf func(ctx context.Context, workflow, signal string) (send func(durabletype.BulkCall) error, _ error)

// actOn returns the function that does to a run what the call of the same name would.
func actOn(e *engine.Engine, senderOf SenderOf) action {
	return func(ctx context.Context, id store.ID, turn durabletype.BulkCall) error {
		switch call := (engine.Call{UID: turn.UID, ID: id, By: turn.By, Reason: turn.Reason}); turn.Action {
		case durabletype.BulkCancel:
			return e.Cancel(ctx, nil, call)
		case durabletype.BulkTerminate:
			return e.Terminate(ctx, call)
		case durabletype.BulkRetry:
			return e.Retry(ctx, call, nil)
		case durabletype.BulkPause:
			return e.Pause(ctx, call)
		case durabletype.BulkResume:
			return e.Resume(ctx, call)
		case durabletype.BulkSignal:
			send, err := senderOf(ctx, turn.Workflow, turn.Signal)
			if err != nil {
				return err
			}
			return send(turn)
		case durabletype.BulkDelete:
			return retention.Delete(ctx, e.Runner, call.Ref())
		}
		return durabletype.ErrInvalid.Withf("this program doesn't know the action %q", turn.Action)
	}
}
