package retention

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// patience is how long Delete waits for what follows a run's ending, which takes a live worker moments.
const patience = 2 * time.Second

// Delete deletes an ended run with all that it stored.
func Delete(ctx context.Context, runner *transition.Runner, ref store.Ref) error {
	began := time.Now()
	for attempt := 0; ; attempt++ {
		run, err := runner.Lookup(ctx, nil, store.Lookup{Ref: ref})
		switch {
		case attempt > 0 && errors.Is(err, durabletype.ErrNotFound):
			return nil // Another has just deleted it.
		case err != nil:
			return err
		case !run.Status.Ended():
			return durabletype.ErrConflict.Withf("the run is %s; cancel or terminate it first", store.Shown(run.Status))
		case attempt > 0 && time.Since(began) > patience:
			return durabletype.ErrConflict.Withf("the run's ending has yet to reach its children or its uid's next run, which takes a live worker, or a transaction holds the run; try again")
		}
		deleted, err := transition.Ask(ctx, runner.CallTimeout, func(ctx context.Context) (int, error) { return runner.Store.Delete(ctx, []store.Run{*run}) })
		if err != nil || deleted > 0 {
			return err
		}
		// By now its uid may have been started again.
		ref = store.Ref{ID: run.ID}
		async.Sleep(ctx, async.RetryDelay(attempt))
	}
}
