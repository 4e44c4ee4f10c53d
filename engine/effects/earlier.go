package effects

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// LastResult decodes into out the run's [store.LastResult], and reports whether it has one.
func LastResult(b *exec.Branch, workflow string, out any) (bool, error) {
	read := together(0, func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		if !r.CopiesResults {
			r.CopiesResults = true
			t.Touch(r)
		}
		give := func(last *store.ResultCopy) (transition.Stage, error) {
			if last.Workflow != workflow {
				return nil, durabletype.ErrConflict.Withf("the last result is that of a run of %s", last.Workflow)
			}
			outcome.Value = last.Value
			return nil, nil
		}
		if r.LastCompleted == (store.ID{}) {
			return nil, nil
		} else if r.LastCopy != nil {
			return give(r.LastCopy)
		}
		last := &store.Lookup{Ref: store.Ref{ID: r.LastCompleted}, WithValue: true}
		t.Batch.Lookups = append(t.Batch.Lookups, last)
		return func(*transition.Txn) (transition.Stage, error) {
			if last.Run == nil {
				return nil, durabletype.ErrNotFound.Withf("the run that had the last result has been deleted, and left no copy, since its result was over %d bytes "+
					"or no run had called LastResult yet; keep runs for longer, or have the workflow start afresh on this error", store.MaxCopiedResult)
			}
			return give(&store.ResultCopy{Workflow: last.Run.Workflow, Value: last.Run.Value})
		}, nil
	})
	effect := ops.Effect{Kind: durabletype.KindMark, Name: "last-result", IgnoresCancel: true, Change: read}
	err := ops.Do(b, &effect, out)
	return effect.HasValue && err == nil, err
}
