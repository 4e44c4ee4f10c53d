package durable

import "github.com/datalayer/datalayer-durable/engine/effects"

// SendFrom is [Signal.Send] from a workflow. It takes effect exactly once, and is recorded as the step
// "send <name> to <uid>", with its error if it is refused. The caller is this run's uid, unless [By] gives another.
func (s Signal[T]) SendFrom(ctx Context, uid string, value T, options ...Option) error {
	set, err := gather(verbSendFrom, options)
	if err != nil {
		return err
	}
	signal := s.untyped()
	signal.Value, signal.Key, signal.Before = value, set.idempotencyKey, set.before
	return effects.Send(ctx.branch, ctx.call(uid, &set), signal)
}

// CancelRun is [Client.Cancel] from a workflow, for any run but its own. It takes effect exactly once, and is recorded
// as the step "cancel <uid>", with its error if it is refused. The caller is this run's uid, unless [By] gives another.
func (c Context) CancelRun(uid, reason string, options ...Option) error {
	s, err := gather(verbCancelRun, options)
	if err != nil {
		return err
	}
	return effects.CancelRun(c.branch, c.call(uid, &s), reason)
}

func (c Context) call(uid string, s *settings) effects.Call {
	return effects.Call{UID: uid, By: s.By, IgnoresCancel: c.ignoresCancel, Edit: s.edit}
}
