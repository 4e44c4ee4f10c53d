package engine

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Signal delivers a signal and, if it has a start, creates that run unless the uid has an open one. With a tx, it takes effect when that commits.
func (e *Engine) Signal(ctx context.Context, tx store.Tx, signal messages.Signal, start *store.Start) error {
	sending, err := e.prepareSignal(ctx, tx, signal, start)
	if err != nil {
		return err
	}
	return sending.Send(ctx, e.Runner, tx)
}

// Update is Signal for an update. It waits for the answer, and decodes that into out.
func (e *Engine) Update(ctx context.Context, update messages.Signal, start *store.Start, out any) error {
	sending, err := e.prepareSignal(ctx, nil, update, start)
	if err == nil {
		err = sending.Send(ctx, e.Runner, nil)
	}
	if err != nil {
		return err
	}
	return sending.AwaitReply(ctx, e.Runner, out)
}

func (e *Engine) prepareSignal(ctx context.Context, tx store.Tx, signal messages.Signal, start *store.Start) (*messages.Sending, error) {
	if start != nil {
		if err := e.tidyUIDs(ctx, tx, &signal.UID); err != nil {
			return nil, err
		}
		run := *start
		run.UID, run.By = signal.UID, cmp.Or(run.By, signal.By)
		prepared, err := e.prepare(run)
		if err != nil {
			return nil, err
		}
		signal.Start = &prepared
	}
	return messages.Prepare(ctx, e.Runner, tx, signal)
}

func (c *claim) Reply(record *store.Record, token store.ID) (bool, error) {
	outcome := record.Outcome
	return c.appendWith(record, 2*outcome.Size(), func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage {
		reply(t, r, token, outcome.Value)
		write(outcome)
		return nil
	})
}

func reply(t *transition.Txn, r *transition.Run, token store.ID, answer store.Payload) {
	t.Batch.Publications = append(t.Batch.Publications, store.ReplyTo(r.ID, token, answer))
	t.Notify(store.ReplyNotice(r.UID, token))
}

// forgotten answers the updates that a run has received, and takes no answer to into its next round.
var forgotten = store.PlainValue(store.Reply{Failure: durabletype.ErrEnded.Withf("the run continued as new without answering")}).Value
