package engine

import (
	"context"
	"time"
)

// purger returns the task that deletes the runs which have outlived the retention.
func (w *Worker) purger() Task {
	purge := w.options.Retention.Purger(w.engine.Store)
	return func(ctx context.Context) (time.Duration, error) {
		if more, err := purge(ctx); !more {
			return AtNextPoll, err
		}
		return 0, nil
	}
}
