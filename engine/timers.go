package engine

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// sweepBatch bounds the runs in one housekeeping transition.
	sweepBatch = 1000
	// busyPause is the wait before another try at runs that were locked.
	busyPause = 10 * time.Millisecond
)

// changeAll applies a change to the runs whose locks are free, and counts the others.
func (e *Engine) changeAll(ctx context.Context, ids []ID, c change) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	var busy []ID
	err := e.writes.do(ctx, 0, withEach(ids, &busy, c))
	return len(busy), err
}

// fireDue does what the clock has made due, and returns how long it is until the next thing.
func (w *Worker) fireDue(ctx context.Context) (time.Duration, error) {
	e := w.engine
	due, err := e.store.Due(ctx, sweepBatch)
	if err != nil {
		return 0, err
	}
	next := atNextPoll
	if due.Next > 0 {
		next = due.Next
	}
	read := time.Now()
	busy, err := e.changeAll(ctx, due.Runs, change{(*txn).fire, func(t *txn, r *row) bool { return t.expired(r) && t.cancelEnds(r) }})
	if err != nil {
		return 0, err
	}
	if due.Schedules {
		if err := e.writes.do(ctx, 0, tickSchedules); err != nil {
			return 0, err
		}
		next = min(next, busyPause) // Their next ticks are not in due.Next.
	}
	switch {
	case len(due.Runs) == sweepBatch && busy < sweepBatch:
		return 0, nil
	case busy > 0:
		return min(next, busyPause), nil
	}
	return next - time.Since(read), nil
}

func (t *txn) expired(r *row) bool { return !r.Deadline.IsZero() && !r.Deadline.After(t.now) }

// fire acts on a run's deadline and timer, if they have come.
func (t *txn) fire(r *row) {
	if t.expired(r) {
		r.Deadline = time.Time{}
		t.touch(r)
		t.cancel(r, CancelRequest{Cancellation: durabletype.Cancellation{Expired: true}})
	}
	if !r.WakeAt.IsZero() && !r.WakeAt.After(t.now) {
		t.enqueue(r)
	}
}

// cascade passes cancels one level down. It never waits for a child while it holds the parent,
// so it can't deadlock with a child's ending.
func (w *Worker) cascade(ctx context.Context) (time.Duration, error) {
	e := w.engine
	parents, err := e.store.Cascading(ctx, sweepBatch)
	if err != nil || len(parents) == 0 {
		return atNextPoll, err
	}
	var reached []ID
	for _, parent := range parents {
		busy, err := e.cancelChildren(ctx, parent)
		if err != nil {
			return 0, err
		}
		if busy == 0 {
			reached = append(reached, parent)
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < e.options.FlushTimeout/2 {
			break
		}
	}
	_, err = e.changeAll(ctx, reached, change{apply: func(t *txn, r *row) { r.Cascade = false; t.touch(r) }})
	return busyPause, err
}

func (e *Engine) cancelChildren(ctx context.Context, parent ID) (busy int, err error) {
	for after := (ID{}); ; {
		children, err := e.store.ChildrenToCancel(ctx, parent, after, sweepBatch)
		if err != nil {
			return 0, err
		}
		skipped, err := e.changeAll(ctx, children, change{func(t *txn, r *row) {
			t.cancel(r, CancelRequest{Cancellation: durabletype.Cancellation{Reason: "its parent was cancelled"}})
		}, (*txn).cancelEnds})
		if busy += skipped; err != nil || len(children) < sweepBatch {
			return busy, err
		}
		after = children[len(children)-1]
	}
}
