package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Signal is a message for a run.
type Signal struct {
	UID, Name string
	Value     any
	By        string
	// Key makes a repeated send succeed without a second message.
	Key string
	// Once refuses the signal if the run has had one of this name, or can no longer act on it.
	Once bool
	// Before, if set, refuses the signal from that time on.
	Before time.Time
}

// identity returns the message's key, and the token by which a repeat of it is recognised.
func (s *Signal) identity() (key string, token store.ID) {
	token = store.NewID()
	if s.Key != "" {
		token = store.DerivedID(store.ID{}, s.Name, s.Key)
	}
	if s.Once {
		return store.OnceKeyPrefix + s.Name, token
	}
	return token.String(), token
}

// Signal delivers a signal. With a tx, it takes effect when that commits.
func (e *Engine) Signal(ctx context.Context, tx store.Tx, signal Signal) error {
	err := cmp.Or(durabletype.CheckName("uid", signal.UID), durabletype.CheckName("the signal's name", signal.Name),
		durabletype.CheckOptionalName("the caller", signal.By), durabletype.CheckOptionalName("the idempotency key", signal.Key))
	if err != nil {
		return err
	}
	message := store.Message{Topic: store.SignalTopic(signal.Name), By: signal.By}
	if message.Value, err = e.Coder.Encode(signal.Value); err != nil {
		return err
	}
	message.Key, message.Token = signal.identity()
	sending := store.Receipt{UID: signal.UID, Key: message.Key}

	return e.Write(ctx, tx, message.Size(), func(t *transition.Txn) (transition.Stage, error) {
		receipt := sending
		t.Batch.Receipts = append(t.Batch.Receipts, &receipt)
		return transition.WithRun(store.Ref{UID: signal.UID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			if receipt.Token == message.Token {
				return nil, nil
			}
			if t.Sent[sending] {
				return nil, transition.ErrBusy
			}
			if err := signal.refusal(&r.Row, t.Now, receipt.Token != store.ID{}, message.Size()); err != nil {
				return nil, err
			}
			if t.Sent == nil {
				t.Sent = map[store.Receipt]bool{}
			}
			t.Sent[sending] = true
			t.Deliver(r, message)
			return nil, nil
		})(t)
	})
}

func (s *Signal) refusal(run *store.Row, now time.Time, alreadySent bool, size int) error {
	check := durabletype.SignalCheck{
		Name: s.Name, Once: s.Once, AlreadySent: alreadySent, Before: s.Before, Now: now,
		RunEnding: run.Cancel != nil || run.Settled, RunEnded: run.Status.Ended(),
	}
	if err := check.Refusal(); err != nil {
		return err
	}
	if run.Inbox-run.InboxSpent >= durabletype.MaxRecords || run.InboxBytes+size > durabletype.MaxHistoryBytes {
		return durabletype.ErrTooLarge.Withf("a run takes at most %d signals, of %d bytes in all", durabletype.MaxRecords, durabletype.MaxHistoryBytes)
	}
	return nil
}
