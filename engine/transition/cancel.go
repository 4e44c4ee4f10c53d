package transition

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// RequestCancel is Cancel for a caller, who is noted, and is told if the run can't be cancelled.
func (t *Txn) RequestCancel(r *Run, request store.Intervention) error {
	switch {
	case r.Status.Ended():
		return durabletype.ErrEnded
	case r.Settled && r.Status == store.Stalled:
		return durabletype.ErrEnded.Withf("the run is past the point where it can be cancelled, and is stalled; repair it, or terminate it")
	case r.Settled:
		return durabletype.ErrEnded.Withf("the run is past the point where it can be cancelled")
	case r.Cancel == nil:
		t.Note(r, request)
		t.Cancel(r, durabletype.Cancellation{Reason: request.Reason, By: request.By})
	}
	return nil
}
