package engine

import (
	"context"
	"slices"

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
		plan, err := repair.PlanRetry(e.Coder, j, run, history.Messages, redo)
		if err != nil {
			return nil, err
		}
		children := lookUp(t, plan.Children)
		return func(t *transition.Txn) (transition.Stage, error) {
			for i, child := range children {
				if err := checkRepaired(plan.Children[i].UID, child.Run); err != nil {
					return nil, err
				}
			}
			for _, child := range children {
				t.Deliver(r, t.Report(&child.Run.Row, child.Run.Outcome, r.InboxBytes)) // A fork is not told of its source's children.
			}
			appendAll(t, &r.Row, plan.Resets)
			t.Note(r, e.after(run.Failure, &i))
			t.Retire(r, retried)
			r.Version, r.Causes, r.Repaired = "", nil, true // The fix is most likely in another version.
			r.MayRestart = r.HasShelf() || slices.ContainsFunc(history.Messages, func(m store.Message) bool { return m.Start != "" })
			t.RenewDeadline(r)
			t.Enqueue(r)
			return nil, nil
		}, nil
	})
	return e.WriteAlone(ctx, i.once(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		switch {
		case r.Status == durabletype.Failed && r.Superseded():
			return nil, durabletype.ErrConflict.Withf("the uid %q has been started again since this run failed; fork it instead", r.OwnUID())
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

// checkRepaired refuses a retry that could only read a child's failure again.
func checkRepaired(uid string, child *store.Run) error {
	switch {
	case child == nil:
		return durabletype.ErrConflict.Withf("the run failed because its child %q did, which is no longer stored; fork this run from a step before it", uid)
	case child.Status == durabletype.Failed && child.Superseded():
		return durabletype.ErrConflict.Withf("the run failed because its child %q did, whose uid has since been started again; start this run's work anew", uid)
	case child.Status == durabletype.Cancelled:
		return durabletype.ErrConflict.Withf("the run failed because its child %q was cancelled, which can't be retried; fork this run from a step before it", uid)
	case child.Status != durabletype.Completed:
		return durabletype.ErrConflict.Withf("the run failed because its child %q did; retry the child and let it complete first, or fork this run", uid)
	}
	return nil
}
