package repair

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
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
