package steps

import (
	"context"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

var errNoProgress = durabletype.ErrTimeout.Withf("the step has saved no progress for too long")

// watchdog ends an attempt that saves no progress. It can use this process's clock, since no attempt outlives its worker.
type watchdog struct {
	patience time.Duration
	timer    *time.Timer

	mu  sync.Mutex
	due time.Time
	// saving counts the saves in flight. The timer is stopped while there are any: a slow database is not the step's fault.
	saving int
}

type watchdogKey struct{}

func watchProgress(ctx context.Context, patience time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchdog{patience: patience, due: time.Now().Add(patience), timer: time.AfterFunc(patience, func() { cancel(errNoProgress) })}
	return context.WithValue(ctx, watchdogKey{}, w), func() {
		w.timer.Stop()
		cancel(nil)
	}
}

// SaveProgress calls save, and if that succeeds gives the step that ctx belongs to its whole ProgressTimeout again.
func SaveProgress(ctx context.Context, save func() error) error {
	w, watched := ctx.Value(watchdogKey{}).(*watchdog)
	if !watched {
		return save()
	}
	w.mu.Lock()
	w.saving++
	w.timer.Stop()
	w.mu.Unlock()

	err := save()

	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.due = time.Now().Add(w.patience)
	}
	if w.saving--; w.saving == 0 {
		w.timer.Reset(time.Until(w.due))
	}
	return err
}
