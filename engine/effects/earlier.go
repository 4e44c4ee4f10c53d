package effects

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// LastResult decodes into out the result of the run's [store.Detail.LastCompleted], and reports whether it has one.
func LastResult(b *exec.Branch, workflow string, out any) (bool, error) {
	read := together(0, func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		if r.LastCompleted == (store.ID{}) {
			return nil, nil
		}
		last := &store.Lookup{Ref: store.Ref{ID: r.LastCompleted}, WithValue: true}
		t.Batch.Lookups = append(t.Batch.Lookups, last)
		return func(*transition.Txn) (transition.Stage, error) {
			switch {
			case last.Run == nil:
				return nil, durabletype.ErrNotFound.Withf("the run that had the last result has been deleted; keep runs for longer, or have the workflow start afresh on this error")
			case last.Run.Workflow != workflow:
				return nil, durabletype.ErrConflict.Withf("the last result is that of %q, which is a run of %s", last.Run.UID, last.Run.Workflow)
			}
			outcome.Value = last.Run.Value
			return nil, nil
		}, nil
	})
	effect := ops.Effect{Kind: durabletype.KindMark, Name: "last-result", IgnoresCancel: true, Change: read}
	err := ops.Do(b, &effect, out)
	return effect.HasValue && err == nil, err
}
