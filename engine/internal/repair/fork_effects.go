package repair

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// dropLaterCancels finds the steps that were under way at the cut, and gave way to a cancel of their branch that came after it.
func (c *cut) dropLaterCancels(coder payload.Coder, j *journal.Journal) {
	earlier, later := map[string]bool{}, map[string]bool{}
	for _, op := range j.Loaded() {
		if path := journal.CancelledBy(op.Key); path != "" && op.Place < c.place {
			earlier[path] = true
		} else if path != "" {
			later[path] = true
		}
	}
	for _, op := range j.Loaded() {
		if done := op.Done; done != nil && done.Failure != "" && float64(done.Seq) > c.place && journal.Below(later, op.Branch) &&
			!journal.Below(earlier, op.Branch) && coder.Failure(done.Failure).Code == durabletype.ErrCancelled.Code {
			c.cancelled[done.Seq] = true
		}
	}
}

// labelSets lists what the operations before the cut did to the run's labels, in the order of the code.
func (c *cut) labelSets(j *journal.Journal) (sets []store.LabelChanges) {
	for _, op := range slices.SortedStableFunc(slices.Values(j.Loaded()), func(a, b *journal.Operation) int { return cmp.Compare(a.Place, b.Place) }) {
		if changes := op.LabelChanges(); changes != nil && op.Place < c.place {
			sets = append(sets, changes)
		}
	}
	return sets
}

// LabelChanges returns what a source's function had done to its labels by the end of the past.
func (p *Past) LabelChanges(source *store.Run) store.LabelChanges {
	all := source.EarlierLabelChanges
	for _, changes := range p.labelSets {
		all = all.Then(changes, source.Labels)
	}
	return all
}
