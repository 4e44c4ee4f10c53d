package engine

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

func (c *claim) AppendInTx(ctx context.Context, begin host.BeginTx, call func() (*store.Record, error)) (bool, error) {
	e := c.worker.engine
	tx, err := begin(ctx)
	if errors.Is(err, durabletype.ErrMisuse) {
		return false, err
	} else if err != nil {
		return false, e.lostConnection(ctx, &host.Ending{Release: true, Postpone: true}, err)
	}
	rollback := func() (lost bool) {
		ctx, cancel := context.WithTimeout(e.Life, e.FlushTimeout)
		defer cancel()
		return tx.Rollback(ctx)
	}
	defer rollback()

	record, err := call()
	if err != nil {
		// pgx closes the connection of a query whose context ends, so that is no outage.
		if rollback() && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
			return false, e.lostConnection(ctx, &host.Ending{Release: true, Crashed: true}, err)
		}
		return false, err
	}

	// The run is locked last, and only for as long as the commit takes.
	entry := c.entry(record)
	switch err = e.commitWith(tx, &entry); {
	case errors.Is(err, transition.ErrFenced):
		err = giveUp(err)
	case err != nil && !errors.Is(err, store.ErrRejected):
		// Whether it committed is unknown. A new claim waits for the lock, and reads the truth.
		err = e.lostConnection(context.Background(), &host.Ending{Release: true, Crashed: true}, err)
	}
	return entry.Result == store.WrittenInterrupted, err
}

// commitWith commits tx if, and only if, it can add the entry.
func (e *Engine) commitWith(tx store.StepTx, entry *store.Append) error {
	ctx, cancel := context.WithTimeout(e.Life, e.CallTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		if err := tx.Exchange(ctx, &store.Batch{Appends: []*store.Append{entry}}, false); err != nil {
			return err
		}
		err := transition.AppendError(entry.Result)
		if err == nil {
			return tx.Exchange(ctx, &store.Batch{}, true)
		}
		if entry.Result == store.Fenced || !async.Sleep(ctx, async.RetryDelay(attempt)) {
			return err
		}
	}
}

// lostConnection gives the run up for a moment, so that an outage is not recorded as the step's
// failure. If the step was cancelled, that is the cause instead.
func (e *Engine) lostConnection(ctx context.Context, ending *host.Ending, err error) error {
	if ctx.Err() != nil {
		return err
	}
	e.Outages.Note(e.Life, "transactional step", err)
	return ending
}
