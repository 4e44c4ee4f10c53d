package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Accept has a stalled run go on despite the doubt that it stalled on. The journal keeps who said so.
func (e *Engine) Accept(ctx context.Context, call Call) error {
	i, err := call.begin(durabletype.ActionAccept)
	if err != nil {
		return err
	}
	return e.WriteAlone(ctx, i.once(withHistory(func(t *transition.Txn, r *transition.Run, _ *store.Run, history *store.History) (transition.Stage, error) {
		switch {
		case r.Status != store.Stalled || r.Stall == nil:
			return nil, durabletype.ErrConflict.Withf("the run is not stalled, so there is nothing to accept")
		case r.Stall.Doubt == "":
			return nil, durabletype.ErrConflict.Withf("the run stalled on %s, which is no doubt that can be accepted; fix the cause, or terminate the run",
				e.Coder.Failure(r.Stall.Cause).Code)
		}
		t.Note(r, e.after(r.Stall.Cause, &i))
		seq := nextSeq(history)
		t.Batch.Appends = append(t.Batch.Appends, &store.Append{Run: r.ID, Epoch: r.Epoch, Record: &store.Record{
			Seq: seq, Key: durabletype.Key{Kind: durabletype.KindAccepted, Name: r.Stall.Doubt, Occurrence: seq},
			Phase: store.PhaseDone, Outcome: store.PlainValue(map[string]string{"by": call.By}),
		}})
		r.Version = r.Stall.Version // The doubt was that version's.
		t.Unstall(r)
		return nil, nil
	})))
}
