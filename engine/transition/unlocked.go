package transition

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file changes a run without first locking it, on condition that its row is still as it was last seen.

// CompleteUnchanged completes a running run in one round trip, in place of the two that locking it first would take.
// It reports false, having done nothing, if the run is no longer as its owner last saw it, or if its ending touches more than its own row.
func (r *Runner) CompleteUnchanged(ctx context.Context, was *store.Row, result store.Payload) bool {
	if was.Status != durabletype.Running || was.Parent != (store.ID{}) || was.Cancel != nil || was.HasChores() || len(was.Tickets) > 0 {
		return false
	}
	ending, run := Txn{runner: r, Batch: &store.Batch{}}, Run{Save: store.Save{Row: *was}}
	ending.End(&run, store.Outcome{Value: result})
	completion := store.Completion{Was: was, Now: &run.Save}
	err := r.Do(ctx, len(result), func(t *Txn) (Stage, error) {
		t.Batch.Completions = append(t.Batch.Completions, &completion)
		t.Notify(store.Notice{Kind: store.RunEnded, ID: was.ID})
		t.offerPlace(was)
		t.Then(func() {
			if completion.Done {
				ending.conclude(nil, true)
			}
		})
		return nil, nil
	})
	return err == nil && completion.Done
}

// DeliverUnchanged is Deliver in one round trip, for a run that was running. The answer says whether it was done.
func (t *Txn) DeliverUnchanged(was *store.Row, message store.Message) *store.Handover {
	draft, run := Txn{runner: t.runner, Batch: &store.Batch{}}, Run{Save: store.Save{Row: *was}}
	draft.Deliver(&run, message)
	t.Alert(&run)
	handover := &store.Handover{Was: was, Now: &run.Row, Delivery: draft.Batch.Deliveries[0]}
	t.Batch.Handovers = append(t.Batch.Handovers, handover)
	return handover
}
