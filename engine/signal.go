package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// delivery is a signal or an update, with the start that goes with it, if any.
type delivery struct {
	tx     store.Tx
	signal messages.Signal
	start  *store.Start
	// reply is what an update's answer is decoded into.
	reply any
}

func (e *Engine) deliver(ctx context.Context, d delivery) error {
	sending, err := e.prepareSignal(ctx, d.tx, d.signal, d.start)
	switch {
	case err != nil:
		return err
	case d.signal.Update:
		return sending.Call(ctx, e.Runner, &e.Dialogues, d.reply)
	}
	return sending.Send(ctx, e.Runner, d.tx)
}

func (e *Engine) prepareSignal(ctx context.Context, tx store.Tx, signal messages.Signal, start *store.Start) (*messages.Sending, error) {
	if start != nil {
		if err := e.tidyUIDs(ctx, tx, &signal.UID); err != nil {
			return nil, err
		}
		run := *start
		run.UID = signal.UID
		var err error
		if signal.Start, err = e.prepare(run); err != nil {
			return nil, err
		}
	}
	return messages.Prepare(ctx, e.Runner, tx, signal)
}

func (c *claim) Reply(record *store.Record, call store.Call) (bool, error) {
	outcome := record.Outcome
	if call.Caller == (store.ID{}) {
		entry := c.entry(record)
		entry.Answers = call.Token
		return c.append(entry, func(t *transition.Txn) (transition.Stage, error) {
			t.Notify(store.ReplyNotice(c.claimed.Row.UID, call.Token))
			return nil, nil
		})
	}
	return c.appendWith(record, 2*outcome.Size(), func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage {
		return messages.TellCaller(t, r, call, outcome.Value, func(t *transition.Txn) {
			reply(t, r, call.Token, outcome.Value)
			write(outcome)
		})
	})
}

func reply(t *transition.Txn, r *transition.Run, token store.ID, answer store.Payload) {
	t.Batch.Publications = append(t.Batch.Publications, store.ReplyTo(r.ID, token, answer))
	t.Notify(store.ReplyNotice(r.UID, token))
}

// forgotten answers the updates that a run has received, and takes no answer to into its next round.
var forgotten = store.PlainValue(store.Reply{Failure: durabletype.ErrEnded.Withf("the run continued as new without answering")}).Value
