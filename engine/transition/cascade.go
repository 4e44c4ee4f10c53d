package transition

import (
	"context"
	"math"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// AtNextPoll is what a repeated task answers when it has nothing more to do.
	AtNextPoll = time.Duration(math.MaxInt64)
	// BusyPause is the wait before another try at runs that were locked.
	BusyPause = 10 * time.Millisecond
)

// Cascade passes cancels one level down. It never waits for a child while it holds the parent,
// so it can't deadlock with a child's ending.
func (r *Runner) Cascade(ctx context.Context) (time.Duration, error) {
	parents, err := r.Store.Cascading(ctx, BatchSize)
	if err != nil || len(parents) == 0 {
		return AtNextPoll, err
	}
	var reached []store.ID
	for _, parent := range parents {
		busy, err := r.cancelChildren(ctx, &parent)
		if err != nil {
			return 0, err
		}
		if busy == 0 {
			reached = append(reached, parent.ID)
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < r.FlushTimeout/2 {
			break
		}
	}
	_, err = r.ChangeAll(ctx, reached, Change{Apply: func(t *Txn, run *Run) { run.Cascade = false; t.Touch(run) }})
	return BusyPause, err
}

func (r *Runner) cancelChildren(ctx context.Context, parent *store.Row) (busy int, err error) {
	for after := parent.ChildrenAfter; ; {
		children, err := r.Store.ChildrenToCancel(ctx, parent.ID, after, BatchSize)
		if err != nil {
			return 0, err
		}
		skipped, err := r.ChangeAll(ctx, children, Change{Apply: func(t *Txn, run *Run) {
			t.Cancel(run, durabletype.Cancellation{Reason: "its parent was cancelled"})
		}, MayEnd: (*Txn).CancelEnds})
		if busy += skipped; err != nil || len(children) < BatchSize {
			return busy, err
		}
		after = children[len(children)-1]
	}
}
