package engine

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// BusyPause is the wait before another try at runs that were locked.
const BusyPause = 10 * time.Millisecond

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

// cascade passes cancels one level down. It never waits for a child while it holds the parent,
// so it can't deadlock with a child's ending.
func (w *Worker) cascade(ctx context.Context) (time.Duration, error) {
	e := w.engine
	parents, err := e.Store.Cascading(ctx, transition.BatchSize)
	if err != nil || len(parents) == 0 {
		return AtNextPoll, err
	}
	var reached []store.ID
	for _, parent := range parents {
		busy, err := e.cancelChildren(ctx, &parent)
		if err != nil {
			return 0, err
		}
		if busy == 0 {
			reached = append(reached, parent.ID)
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < e.FlushTimeout/2 {
			break
		}
	}
	_, err = e.ChangeAll(ctx, reached, transition.Change{Apply: func(t *transition.Txn, r *transition.Run) { r.Cascade = false; t.Touch(r) }})
	return BusyPause, err
}

func (e *Engine) cancelChildren(ctx context.Context, parent *store.Row) (busy int, err error) {
	for after := parent.ChildrenAfter; ; {
		children, err := e.Store.ChildrenToCancel(ctx, parent.ID, after, transition.BatchSize)
		if err != nil {
			return 0, err
		}
		skipped, err := e.ChangeAll(ctx, children, transition.Change{Apply: func(t *transition.Txn, r *transition.Run) {
			t.Cancel(r, durabletype.Cancellation{Reason: "its parent was cancelled"})
		}, MayEnd: (*transition.Txn).CancelEnds})
		if busy += skipped; err != nil || len(children) < transition.BatchSize {
			return busy, err
		}
		after = children[len(children)-1]
	}
}
