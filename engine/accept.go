package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Accept has a stalled run go on despite the doubt that it stalled on. The journal keeps who said so.
func (e *Engine) Accept(ctx context.Context, uid, by string) error {
	if err := checkCall(uid, by); err != nil {
		return err
	}
	acceptedAt := int64(-1)
	return e.WriteAlone(ctx, withHistory(uid, func(t *transition.Txn, r *transition.Run, _ *store.Run, history *store.History) (transition.Stage, error) {
		switch {
		case acceptedAt >= 0 && (r.Epoch != acceptedAt || r.Status != store.Stalled):
			return nil, nil // The last try committed.
		case r.Status != store.Stalled || r.Stall == nil:
			return nil, durabletype.ErrConflict.Withf("the run is not stalled, so there is nothing to accept")
		case r.Stall.Doubt == "":
			return nil, durabletype.ErrConflict.Withf("the run stalled on %s, which is no doubt that can be accepted; fix the cause, or terminate the run",
				e.Coder.Failure(r.Stall.Cause).Code)
		}
		acceptedAt = r.Epoch
		seq := nextSeq(history)
		t.Batch.Appends = append(t.Batch.Appends, &store.Append{Run: r.ID, Epoch: r.Epoch, Record: &store.Record{
			Seq: seq, Key: durabletype.Key{Kind: durabletype.KindAccepted, Name: r.Stall.Doubt, Occurrence: seq},
			Phase: store.PhaseDone, Outcome: store.PlainValue(map[string]string{"by": by}),
		}})
		r.Version = r.Stall.Version // The doubt was that version's.
		t.Unstall(r)
		return nil, nil
	}))
}

// nextSeq is the Seq of a record that follows a whole history.
func nextSeq(history *store.History) int {
	if len(history.Records) == 0 {
		return 1
	}
	return history.Records[len(history.Records)-1].Seq + 1
}
