package engine

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// StepTx is a transaction of the user's that a step's record joins.
type StepTx interface {
	// Exchange commits with the last batch. Its error wraps [ErrRejected] if the transaction is
	// known to have failed, and the store is not to blame.
	Tx
	// Rollback ends the transaction if it is open. It reports whether the connection was lost.
	Rollback(ctx context.Context) (lost bool)
}

// callInTx is call inside a transaction. When it returns nil, the record has committed with it.
func (b *Branch) callInTx(ctx context.Context, s *Step, record *Record, out any) (err error) {
	x, e := b.x, b.x.worker.engine
	var tx StepTx
	if x.unlocked(func() { tx, err = s.Begin(ctx) }); errors.Is(err, durabletype.ErrMisuse) {
		return b.callWithoutTx(ctx, *s, record, out, err)
	} else if err != nil {
		return b.afterLostConnection(ctx, fate{release: true, postpone: true}, err)
	}
	rollback := func() (lost bool) {
		ctx, cancel := context.WithTimeout(e.life, e.options.FlushTimeout)
		defer cancel()
		x.unlocked(func() { lost = tx.Rollback(ctx) })
		return lost
	}
	defer rollback()

	if err = b.call(ctx, s, record, out); err != nil {
		// pgx closes the connection of a query whose context ends, so that is no outage.
		if rollback() && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
			return b.afterLostConnection(ctx, fate{release: true, blamed: true}, err)
		}
		return err
	}
	b.exitIfDead()

	// The run is locked last, and only for as long as the commit takes.
	entry := new(x.nextAppend(record))
	x.unlocked(func() { err = e.commitWith(tx, entry) })
	switch {
	case errors.Is(err, ErrRejected):
		return err
	case errors.Is(err, errFenced):
		x.finish(fate{})
		b.exitIfDead()
	case err != nil:
		// Whether it committed is unknown. A new claim waits for the lock, and reads the truth.
		return b.afterLostConnection(context.Background(), fate{release: true, blamed: true}, err)
	}
	b.recorded(entry)
	return nil
}

// callWithoutTx is callInTx on a store that has no transactions, where only a test's stub can succeed.
func (b *Branch) callWithoutTx(ctx context.Context, s Step, record *Record, out any, reason error) error {
	s.Run = func(context.Context) (any, error) { return nil, Refuse(reason) }
	if err := b.call(ctx, &s, record, out); err != nil {
		return err
	}
	b.exitIfDead()
	b.record(record)
	return nil
}

// commitWith commits tx if, and only if, it can add the entry.
func (e *Engine) commitWith(tx StepTx, entry *Append) error {
	ctx, cancel := context.WithTimeout(e.life, e.options.CallTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		if err := tx.Exchange(ctx, &Batch{Appends: []*Append{entry}}, false); err != nil {
			return err
		}
		if entry.err() == nil {
			return tx.Exchange(ctx, &Batch{}, true)
		}
		if entry.Verdict == Fenced || !sleep(ctx, retryDelay(attempt)) {
			return entry.err()
		}
	}
}

// afterLostConnection gives the run up for a moment, so that an outage is not recorded as the step's
// failure. If the step was cancelled, that is the cause instead.
func (b *Branch) afterLostConnection(ctx context.Context, f fate, err error) error {
	if ctx.Err() == nil {
		e := b.x.worker.engine
		e.outages.Note(e.life, "transactional step", err)
		b.x.finish(f)
	}
	b.exitIfDead()
	return err
}
