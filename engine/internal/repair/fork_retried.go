package repair

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// cancelledRetry is the operations that a retry was doing again when the run was cancelled. A fork would have to do them once more,
// though the records that followed their failures come before its cut.
type cancelledRetry struct {
	// place is that of the first in the code, and seq that of the first record of their cancels.
	place float64
	seq   int
	name  string
}

func (c *cut) findCancelledRetry(j *journal.Journal, records map[*journal.Operation][]store.Record) (retry *cancelledRetry) {
	for _, op := range j.Loaded() {
		if op.Done == nil || !c.cancelled[op.Done.Seq] || op.Place >= c.place || records[op][0].Seq == op.Seq {
			continue
		}
		if retry == nil {
			retry = &cancelledRetry{op.Place, op.Done.Seq, op.Name}
		} else if retry.seq = min(retry.seq, op.Done.Seq); op.Place < retry.place {
			retry.place, retry.name = op.Place, op.Name
		}
	}
	return retry
}

// excuseFollowers makes optional again the waits and marks that followed the failures of a cancelled retry. It refuses if a
// step or a child did too, before the fork's step: the fork would either repeat it, or could take it for another on its new way.
func (c *cut) excuseFollowers(coder payload.Coder, j *journal.Journal, all []store.Record, records map[*journal.Operation][]store.Record) error {
	retry := c.findCancelledRetry(j, records)
	if retry == nil {
		return nil
	}
	beforeCancel := journal.New(coder, "", "")
	if err := beforeCancel.Load(all[:slices.IndexFunc(all, func(r store.Record) bool { return r.Seq == retry.seq })]); err != nil {
		return Unreadable(err)
	}
	for _, then := range beforeCancel.Loaded() {
		switch op := j.Find(then.Key); {
		case op == nil || !then.Finished || then.Standing != journal.Optional || then.Place <= retry.place || op.Place >= c.stepPlace:
		case op.Kind == durabletype.KindStep || op.Kind == durabletype.KindChild:
			return durabletype.ErrConflict.Withf("the run was cancelled while a retry had yet to do %q again, and %q had followed its failure; fork from no later than %[2]q",
				store.SentName(retry.name), op.Name)
		default:
			op.Standing = journal.Optional
		}
	}
	return nil
}
