package durable

import (
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// FindChild returns the future of a child that this run has started, even before it continued as new, and whether or not
// that has ended. It returns [ErrNotFound] if no run has the uid, as once [Config.Retention] has deleted the child, and
// [ErrUIDTaken] if another run has it. A fork can find its source's children once they have ended, and until then
// gets [ErrConflict]. Its only option is [Added].
func (w Workflow[In, Out]) FindChild(ctx Context, uid string, options ...Option) (*Future[Out], error) {
	s, err := gather(option.Find, options)
	if err != nil {
		return nil, err
	}
	child, err := effects.FindChild(ctx.branch, w.Name, uid, ctx.ignoresCancel, s.Edit)
	if err != nil {
		return nil, err
	}
	return &Future[Out]{child: child}, nil
}

// Cancel cancels a child, or a branch together with the branches and children that it has started. Their operations
// then return [ErrCancelled], except under [Context.WithoutCancel]. It doesn't wait: [Future.Wait] returns once they have
// cleaned up, with whatever they ended with. What has ended or is settled is left as it is.
func (f *Future[T]) Cancel(ctx Context) error {
	switch {
	case f.err != nil:
		return f.err
	case f.branch != nil:
		return effects.CancelBranch(ctx.branch, f.branch)
	}
	return effects.CancelChild(ctx.branch, f.child)
}

// ChildPolicy says what becomes of a child that is open when its parent ends, in whatever way. Continuing as new is no ending.
type ChildPolicy string

// The policies. A parent's cancel reaches the child under each but DetachChild.
const (
	// LeaveChild lets it go on. It is the default.
	LeaveChild ChildPolicy = ""
	// CancelChild cancels it, so that it can clean up.
	CancelChild ChildPolicy = "cancel"
	// TerminateChild ends it at once, even if it is settled or cleaning up.
	TerminateChild ChildPolicy = "terminate"
	// DetachChild lets it go on, even if its parent is cancelled.
	DetachChild ChildPolicy = "detach"
)

// OnParentEnd gives a child a policy.
func OnParentEnd(policy ChildPolicy) Option {
	return Option{"OnParentEnd", []option.Verb{option.Child}, func(s *settings) { s.OnParentEnd = store.ChildPolicy(policy) }}
}
