package repair

import (
	"cmp"
	"math"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// labelSets lists what the operations before a place did to the run's labels, in the order of the code. It leaves out those that are void.
func labelSets(j *journal.Journal, before float64) (sets []store.LabelChanges) {
	for _, op := range slices.SortedStableFunc(slices.Values(j.Loaded()), func(a, b *journal.Operation) int { return cmp.Compare(a.Place, b.Place) }) {
		if changes := op.LabelChanges(); changes != nil && op.Place < before && j.Find(op.Key) == op {
			sets = append(sets, changes)
		}
	}
	return sets
}

func labelChanges(run *store.Run, sets []store.LabelChanges) store.LabelChanges {
	all := run.EarlierLabelChanges
	for _, changes := range sets {
		all = all.Then(changes, run.Labels)
	}
	return all
}

// LabelChanges returns what a source's function had done to its labels by the end of the past.
func (p *Past) LabelChanges(source *store.Run) store.LabelChanges {
	return labelChanges(source, p.labelSets)
}

// LabelChanges returns what a run's function has done to its labels, less what a retry has voided.
func LabelChanges(j *journal.Journal, run *store.Run) store.LabelChanges {
	return labelChanges(run, labelSets(j, math.Inf(1)))
}
