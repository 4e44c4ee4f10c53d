package effects

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// EndChildren cancels or terminates the children that were to end with a run. If the run has been retried since, they go on.
func EndChildren(ctx context.Context, runner *transition.Runner, parent *store.Row) error {
	if !parent.EndsChildren {
		return nil
	}
	for after := parent.ChildrenAfter; ; {
		children, err := runner.Store.ChildrenToEnd(ctx, parent.ID, after, transition.BatchSize)
		if err != nil {
			return err
		}
		err = changeEach(ctx, children, func(ids []store.ID, busy *[]store.ID) error {
			return runner.Do(ctx, 0, transition.WithRun(store.Ref{ID: parent.ID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
				if *busy = nil; !r.Status.Ended() {
					return nil, nil
				}
				return transition.WithEach(ids, busy, transition.Change{Apply: endWithParent})(t)
			}))
		})
		if err != nil || len(children) < transition.BatchSize {
			return err
		}
		after = children[len(children)-1]
	}
}

func endWithParent(t *transition.Txn, child *transition.Run) {
	if child.Status.Ended() {
		return
	}
	request := durabletype.Cancellation{Reason: "its parent ended"}
	switch child.OnParentEnd {
	case store.CancelChild:
		t.Cancel(child, request)
	case store.TerminateChild:
		t.Terminate(child, request)
	}
	// A pass that is cut short then needn't come to it again.
	child.OnParentEnd = ""
	t.Touch(child)
}
