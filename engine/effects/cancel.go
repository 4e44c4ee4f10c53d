package effects

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// CancelChild cancels a child, unless it has ended or is settled.
func CancelChild(b *exec.Branch, child store.Started) error {
	cancel := together(0, func(t *transition.Txn, r *transition.Run, _ *store.Outcome) (transition.Stage, error) {
		var busy []store.ID
		change := transition.Change{Apply: func(t *transition.Txn, child *transition.Run) { cancelOwn(t, r, child, "its parent cancelled it") }}
		apply, err := transition.WithEach([]store.ID{child.ID}, &busy, change)(t)
		return func(t *transition.Txn) (transition.Stage, error) {
			if next, err := apply(t); len(busy) == 0 {
				return next, err
			}
			return nil, transition.ErrBusy
		}, err
	})
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindMark, Name: "cancel-child:" + child.UID, IgnoresCancel: true, Change: cancel}, nil)
}

// cancelOwn leaves alone the children that a fork has from its source.
func cancelOwn(t *transition.Txn, parent, child *transition.Run, reason string) {
	if child.Parent == parent.ID {
		t.Cancel(child, durabletype.Cancellation{Reason: reason})
	}
}

// CancelBranch cancels a branch, those below it, and the children that they have started. The children take a second
// record: the first keeps more from being started, and there may be too many for one commit.
func CancelBranch(b, target *exec.Branch) error {
	if err := b.CancelBranch(target); err != nil {
		return err
	}
	children := b.ChildrenStartedIn(target)
	cancel := Effect(func(c Claim, record *store.Record) (bool, error) {
		err := changeEach(c.Context, children, func(ids []store.ID, busy *[]store.ID) error {
			return c.Write(0, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
				return transition.WithEach(ids, busy, transition.Change{Apply: func(t *transition.Txn, child *transition.Run) {
					if !child.SkipsParentCancel() {
						cancelOwn(t, r, child, "the branch that started it was cancelled")
					}
				}})(t)
			})
		})
		if err != nil {
			return false, err
		}
		return c.AppendWith(record, 0, func(_ *transition.Txn, _ *transition.Run, write func(store.Outcome)) transition.Stage {
			write(store.Outcome{})
			return nil
		})
	})
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindMark, Name: "cancel-children:" + target.Path(), IgnoresCancel: true, Change: cancel}, nil)
}

// changeEach calls change on batches of runs, and after a pause on those that it found busy, until none is or it fails.
func changeEach(ctx context.Context, ids []store.ID, change func(ids []store.ID, busy *[]store.ID) error) error {
	for attempt := 1; ; attempt++ {
		var left []store.ID
		for batch := range slices.Chunk(ids, transition.BatchSize) {
			var busy []store.ID
			if err := change(batch, &busy); err != nil {
				return err
			}
			left = append(left, busy...)
		}
		if ids = left; len(ids) == 0 {
			return nil
		}
		async.Sleep(ctx, async.RetryDelay(attempt)) // If ctx has ended, change fails.
	}
}
