package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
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
func (s *Signal) identity() (key string, token ID) {
	token = newID()
	if s.Key != "" {
		token = derivedID(ID{}, s.Name, s.Key)
	}
	if s.Once {
		return OnceKeyPrefix + s.Name, token
	}
	return token.String(), token
}

// Signal delivers a signal. With a tx, it takes effect when that commits.
func (e *Engine) Signal(ctx context.Context, tx Tx, signal Signal) error {
	err := cmp.Or(durabletype.CheckName("uid", signal.UID), durabletype.CheckName("the signal's name", signal.Name),
		durabletype.CheckOptionalName("the caller", signal.By), durabletype.CheckOptionalName("the idempotency key", signal.Key))
	if err != nil {
		return err
	}
	message := Message{Topic: signalTopic(signal.Name), By: signal.By}
	if message.Value, err = e.payloads.encode(signal.Value); err != nil {
		return err
	}
	message.Key, message.Token = signal.identity()
	sending := Receipt{UID: signal.UID, Key: message.Key}

	return e.write(ctx, tx, message.size(), func(t *txn) (stage, error) {
		receipt := sending
		t.batch.Receipts = append(t.batch.Receipts, &receipt)
		return withRun(Ref{UID: signal.UID}, func(t *txn, r *row) (stage, error) {
			if receipt.Token == message.Token {
				return nil, nil
			}
			if t.sent[sending] {
				return nil, errBusy
			}
			if err := signal.refusal(&r.Row, t.now, receipt.Token != ID{}, message.size()); err != nil {
				return nil, err
			}
			if t.sent == nil {
				t.sent = map[Receipt]bool{}
			}
			t.sent[sending] = true
			t.deliver(r, message)
			return nil, nil
		})(t)
	})
}

func (s *Signal) refusal(run *Row, now time.Time, alreadySent bool, size int) error {
	switch {
	case run.Status.Ended():
		return durabletype.ErrEnded
	case alreadySent:
		return durabletype.ErrSignalClosed.Withf("the run already has its %q signal", s.Name)
	case s.Once && (run.Cancel != nil || run.Settled):
		return durabletype.ErrSignalClosed.Withf("the run is ending, and can no longer act on %q", s.Name)
	case !s.Before.IsZero() && !now.Before(s.Before):
		return durabletype.ErrSignalClosed.Withf("the time for %q ended at %s", s.Name, s.Before.UTC().Format(time.RFC3339))
	case run.Inbox-run.InboxSpent >= durabletype.MaxRecords || run.InboxBytes+size > durabletype.MaxHistoryBytes:
		return durabletype.ErrTooLarge.Withf("a run takes at most %d signals, of %d bytes in all", durabletype.MaxRecords, durabletype.MaxHistoryBytes)
	}
	return nil
}
