package service

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// notifyParent makes a child's last call.
func (b *Backend) notifyParent(ctx context.Context, child catalog.Run) stepcall.Reply {
	err := stepError(child.ParentUID(), b.sendChildEnded(ctx, child))
	if err == nil || errors.Is(err, durabletype.ErrNotFound) || errors.Is(err, durabletype.ErrEnded) {
		return stepcall.Reply{}
	}
	b.log.Warn("a run's parent was not told of its ending", "task_uid", child.UID, "error", err)
	return stepcall.Reply{Failure: catalog.FailureOf(err), Retryable: !catalog.IsFinal(err)}
}

func (b *Backend) sendChildEnded(ctx context.Context, child catalog.Run) error {
	parent, err := b.engine.Describe(ctx, child.ParentUID())
	if err != nil {
		return err
	}
	// Signals that a run never reads would use up its room for those that it does.
	if entry, unknown := b.entry(parent.Workflow); unknown != nil || !entry.AwaitsChildren {
		return nil
	}
	uid, err := json.Marshal(child.UID)
	if err != nil {
		return err
	}
	return b.engine.Signal(ctx, b.runsFor(child).signalRequest(parent.UID, walker.ChildEnded, uid, walker.ChildEnded))
}

// withChildren shows the children that a run waits for, in place of the signal that they send. It needs the run's
// invocations, before they are folded.
func withChildren(run wire.Run) wire.Run {
	run.Signals = slices.DeleteFunc(run.Signals, func(signal wire.Signal) bool { return signal.Name == walker.ChildEnded })
	if at := slices.Index(run.WaitingOn, durabletype.Condition{Kind: durabletype.OnSignal, Name: walker.ChildEnded}); at >= 0 {
		run.WaitingOn = slices.Replace(run.WaitingOn, at, at+1, awaitedChildren(run.Steps)...)
	}
	return run
}

// awaitedChildren reads the latest wait. If its reply is no longer shown, the children have no names.
func awaitedChildren(invocations []wire.Step) (children []durabletype.Condition) {
	for _, invocation := range slices.Backward(invocations) {
		var reply stepcall.Reply
		if json.Unmarshal(invocation.Result, &reply) == nil && reply.Wait != nil {
			for _, uid := range reply.Wait.Children {
				children = append(children, durabletype.Condition{Kind: durabletype.OnChild, Name: uid})
			}
			break
		}
	}
	if children == nil {
		return []durabletype.Condition{{Kind: durabletype.OnChild}}
	}
	return children
}
