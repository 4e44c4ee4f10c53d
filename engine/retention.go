package engine

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/engine/transition"
)

// purger returns the task that deletes runs which have outlived the retention, a batch at a time.
func (w *Worker) purger() func(context.Context) (time.Duration, error) {
	batch := transition.BatchSize
	return func(ctx context.Context) (time.Duration, error) {
		deleted, err := w.engine.Store.Purge(ctx, w.options.Retention, batch)
		switch {
		case err != nil:
			batch = max(batch/4, 1) // Their histories may be too long for one transaction.
		case deleted == batch:
			batch = min(batch*2, transition.BatchSize)
			return 0, nil
		}
		return AtNextPoll, err
	}
}
