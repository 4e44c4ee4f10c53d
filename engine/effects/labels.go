package effects

import (
	"maps"
	"slices"
	"strings"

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
	changes = maps.Clone(changes)
	set := together(0, func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		started := &store.Lookup{Ref: store.Ref{ID: r.ID}}
		t.Batch.Lookups = append(t.Batch.Lookups, started)
		return func(t *transition.Txn) (transition.Stage, error) {
			all := r.LabelChanges.Then(changes, started.Run.Labels)
			if err := durabletype.CheckLabels(all.Apply(started.Run.Labels)); err != nil {
				return nil, err
			}
			r.LabelChanges, *outcome = all, store.PlainValue(changes)
			t.Touch(r)
			return nil, nil
		}, nil
	})
	name := journal.LabelsPrefix + strings.Join(slices.Sorted(maps.Keys(changes)), ",")
	if err := ops.Do(b, &ops.Effect{Kind: durabletype.KindMark, Name: name, Anonymous: true, IgnoresCancel: true, Change: set}, nil); err != nil {
		return err
	}
	b.Relabel(changes)
	return nil
}
