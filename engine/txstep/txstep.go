// Package txstep commits a transactional step's writes with its record, and decides what a failure of its transaction counts as.
package txstep

import (
	"context"
	"errors"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// maxTries bounds the tries in a row after which a transactional step gives up, which takes
// about 17 s. Until then it is tried again in place, so that the run's other branches notice nothing.
const maxTries = 100

const activity = "transactional step"

// Owner is the claim under which a run's transactional steps are made.
type Owner struct {
	*transition.Runner
	Run   store.ID
	Epoch int64
}

// AppendInTx implements [host.Host].
func (o Owner) AppendInTx(ctx context.Context, begin host.BeginTx, call func() (*store.Record, error)) (bool, error) {
	for try := 1; ; try++ {
		tx, err := o.awaitTx(ctx, begin)
		if err != nil {
			return false, err
		}
		interrupted, err := o.tryTx(ctx, tx, call)
		if !errors.Is(err, store.ErrTransient) {
			return interrupted, err
		}
		if try == maxTries && errors.Is(err, store.ErrGaveWay) {
			// Another worker would meet the same conflict, and the run's other branches would be interrupted for nothing.
			return false, fmt.Errorf("after %d tries: %w", try, err)
		}
		// Counting a lost worker brings a step that can never commit to quarantine.
		if try == maxTries || !async.Sleep(ctx, async.RetryDelay(try)) {
			return false, o.releaseRun(ctx, &host.Ending{Release: true, Crashed: true}, err)
		}
	}
}

// awaitTx opens a step's transaction. It waits without limit for a database that says it is unavailable.
// Any other failure may be this worker's alone, so in the end it lets another have the run.
func (o Owner) awaitTx(ctx context.Context, begin host.BeginTx) (store.StepTx, error) {
	for try := 1; ; try++ {
		tx, err := begin(ctx)
		if err == nil && try > 1 {
			o.Outages.Clear(activity)
		}
		if err == nil || errors.Is(err, durabletype.ErrMisuse) {
			return tx, err
		}
		o.Outages.Note(ctx, activity, err)
		if try >= maxTries && !errors.Is(err, store.ErrTransient) || !async.Sleep(ctx, async.RetryDelay(try)) {
			return nil, o.releaseRun(ctx, &host.Ending{Release: true, Postpone: true}, err)
		}
	}
}

// tryTx calls the step once, and ends tx.
func (o Owner) tryTx(ctx context.Context, tx store.StepTx, call func() (*store.Record, error)) (bool, error) {
	rollback := func() (lost bool) {
		ctx, cancel := context.WithTimeout(o.Life, o.FlushTimeout)
		defer cancel()
		return tx.Rollback(ctx)
	}
	defer rollback()

	record, err := call()
	if err != nil {
		own := err
		if intercepted, ok := errors.AsType[*host.Intercepted](err); ok {
			err, own = intercepted.Given, intercepted.Own
		}
		if judged := tx.Judge(own); errors.Is(judged, store.ErrTransient) {
			err = judged
		}
		// pgx closes the connection of a query whose context ends, so that is no outage.
		if rollback() && !errors.Is(own, context.DeadlineExceeded) && !errors.Is(own, context.Canceled) {
			return false, o.releaseRun(ctx, &host.Ending{Release: true, Crashed: true}, err)
		}
		return false, err
	}

	// The run is locked last, and only for as long as the commit takes.
	entry := store.Append{Run: o.Run, Epoch: o.Epoch, Record: record}
	switch err = o.commitWith(tx, &entry); {
	case errors.Is(err, transition.ErrFenced):
		err = &host.Ending{}
	case err != nil && !errors.Is(err, store.ErrRejected) && !errors.Is(err, store.ErrTransient):
		// Whether it committed is unknown. A new claim waits for the lock, and reads the truth.
		err = o.releaseRun(context.Background(), &host.Ending{Release: true, Crashed: true}, err)
	}
	return entry.Result == store.WrittenInterrupted, err
}

// commitWith commits tx if, and only if, it can add the entry.
func (o Owner) commitWith(tx store.StepTx, entry *store.Append) error {
	ctx, cancel := context.WithTimeout(o.Life, o.CallTimeout)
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

// releaseRun gives the run up for a moment, so that an outage is not recorded as the step's
// failure. If the step was cancelled, that is the cause instead.
func (o Owner) releaseRun(ctx context.Context, ending *host.Ending, err error) error {
	if ctx.Err() != nil {
		return err
	}
	o.Outages.Note(o.Life, activity, err)
	return ending
}
