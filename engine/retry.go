package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/repair"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Retry queues a failed or stalled run again. It resets the failures that redo names or, if that is nil, those that ended the run.
func (e *Engine) Retry(ctx context.Context, call Call, redo []string) error {
	i, err := call.begin(durabletype.ActionRetry)
	if err != nil {
		return err
	}
	retried := durabletype.Generation{Reason: "retried", By: call.By}
	retryFailed := withHistory(func(t *transition.Txn, r *transition.Run, run *store.Run, history *store.History) (transition.Stage, error) {
		j, err := e.journalOf(run, history)
		if err != nil {
			return nil, err
		}
		resets, err := repair.Resets(e.Coder, j, run, history.Messages, redo)
		if err != nil {
			return nil, err
		}
		appendAll(t, &r.Row, resets)
		t.Note(r, e.after(run.Failure, &i))
		t.Retire(r, retried)
		r.Version, r.Causes, r.Repaired = "", nil, true // The fix is most likely in another version.
		t.RenewDeadline(r)
		t.Enqueue(r)
		return nil, nil
	})
	return e.WriteAlone(ctx, i.once(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		switch {
		case r.Status == durabletype.Failed:
			return retryFailed(t, r)
		case r.Status != store.Stalled:
			return nil, durabletype.ErrConflict.Withf("the run is %s; only a failed or stalled run can be retried", r.Status)
		case len(redo) > 0:
			return nil, durabletype.ErrConflict.Withf("the run is stalled and has not failed, so there is nothing to redo")
		}
		stall := r.StallCause()
		t.Note(r, e.after(stall.Cause, &i))
		r.Version = stall.Version // For the generation's description.
		t.Retire(r, retried)
		r.Version = ""
		t.Unstall(r)
		return nil, nil
	}))
}
