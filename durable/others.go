package durable

import (
	"cmp"
	"time"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/messages"
)

// SendFrom is [Signal.Send] from a workflow, to any run but its own. It takes effect exactly once, and is recorded as the step
// "send <name> to <uid>", with its error if it is refused. The caller is this run's uid, unless [By] gives another.
func (s Signal[T]) SendFrom(ctx Context, uid string, value T, options ...Option) error {
	message, err := ctx.message(option.SendFrom, s.untyped(), uid, value, options)
	if err != nil {
		return err
	}
	return effects.Send(ctx.branch, &message)
}

// CallFrom is [Update.Call] from a workflow, to any run but its own. It sends the request exactly once, waits without
// holding a slot, and is recorded as the step "call <name> on <uid>". If no answer comes within the timeout, which may
// be [Forever], it returns [ErrTimeout], and the request stands. It takes [By] and [Workflow.OrStart].
func (u Update[Request, Reply]) CallFrom(ctx Context, uid string, request Request, timeout time.Duration, options ...Option) (Reply, error) {
	var reply Reply
	message, err := ctx.message(option.CallFrom, u.untyped(), uid, request, options)
	if err == nil {
		err = effects.CallUpdate(ctx.branch, &effects.Update{Message: message, Timeout: timeout, Forever: timeout == Forever}, &reply)
	}
	return orZero(&reply, err)
}

func (c Context) message(v option.Verb, signal messages.Signal, uid string, value any, options []Option) (effects.Message, error) {
	s, err := gather(v, options)
	signal.Value, signal.Key, signal.Before = value, s.IdempotencyKey, s.Before
	return effects.Message{Call: c.call(uid, &s), Signal: signal, OrStart: s.OrStart}, cmp.Or(err, s.Problem)
}

// CancelRun is [Client.Cancel] from a workflow, for any run but its own. It takes effect exactly once, and is recorded
// as the step "cancel <uid>", with its error if it is refused. The caller is this run's uid, unless [By] gives another.
func (c Context) CancelRun(uid, reason string, options ...Option) error {
	s, err := gather(option.CancelRun, options)
	if err != nil {
		return err
	}
	return effects.CancelRun(c.branch, c.call(uid, &s), reason)
}

func (c Context) call(uid string, s *settings) effects.Call {
	return effects.Call{UID: uid, By: s.By, IgnoresCancel: c.ignoresCancel, Edit: s.Edit}
}
