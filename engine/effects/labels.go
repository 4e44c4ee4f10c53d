package effects

import (
	"maps"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// SetLabels changes some of the run's labels.
func SetLabels(b *exec.Branch, changes store.LabelChanges) error {
	if err := durabletype.CheckLabels(changes); err != nil || len(changes) == 0 {
		return err
	}
	name, digest := journal.LabelsMark(changes)
	set := together(0, func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		started := &store.Lookup{Ref: store.Ref{ID: r.ID}}
		t.Batch.Lookups = append(t.Batch.Lookups, started)
		return func(t *transition.Txn) (transition.Stage, error) {
			due := maps.Clone(changes)
			// A deploy may have added this ahead of one that has been done, whose value stands.
			maps.DeleteFunc(due, func(label, _ string) bool { return b.SetsLater(label) })
			all := r.LabelChanges.Then(due, started.Run.Labels)
			if err := durabletype.CheckLabels(all.Apply(started.Run.Labels)); err != nil {
				return nil, err
			}
			r.LabelChanges, *outcome = all, store.PlainValue(digest)
			t.Touch(r)
			return nil, nil
		}, nil
	})
	if err := ops.Do(b, &ops.Effect{Kind: durabletype.KindMark, Name: name, Digest: digest, Anonymous: true, IgnoresCancel: true, Change: set}, nil); err != nil {
		return err
	}
	b.Relabel(changes)
	return nil
}
