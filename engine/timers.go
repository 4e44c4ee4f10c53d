package engine

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/engine/transition"
)

// BusyPause is the wait before another try at runs that were locked.
const BusyPause = transition.BusyPause

// fireDue does what the clock has made due, and returns how long it is until the next thing.
func (w *Worker) fireDue(ctx context.Context) (time.Duration, error) {
	e := w.engine
	due, err := e.Store.Due(ctx, transition.BatchSize)
	if err != nil {
		return 0, err
	}
	next := AtNextPoll
	if due.Next > 0 {
		next = due.Next
	}
	read := time.Now()
	busy, err := e.ChangeAll(ctx, due.Runs, transition.Change{Apply: (*transition.Txn).Fire, MayEnd: func(t *transition.Txn, r *transition.Run) bool { return t.Expired(r) && t.CancelEnds(r) }})
	if err != nil {
		return 0, err
	}
	if due.Schedules {
		if err := e.Do(ctx, 0, e.Schedules().Tick); err != nil {
			return 0, err
		}
		next = min(next, BusyPause) // Their next ticks are not in due.Next.
	}
	switch {
	case len(due.Runs) == transition.BatchSize && busy < transition.BatchSize:
		return 0, nil
	case busy > 0:
		return min(next, BusyPause), nil
	}
	return next - time.Since(read), nil
}
