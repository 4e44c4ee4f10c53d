package durable

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/durable/internal/declared"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Update names a call to a running workflow, and gives the types of its request and its reply. It is a [Signal]
// that the workflow answers, and can be declared to [Workflow.Handle] like one.
type Update[Request, Reply any] struct{ Name string }

func (u Update[Request, Reply]) untyped() messages.Signal {
	return messages.Signal{Name: u.Name, Update: true, Shape: engine.ShapeOf(reflect.TypeFor[Request]())}
}

func (Update[Request, Reply]) value() declared.Value { return declared.Of[Request]() }

// Call stores a request for an open run, and waits for the answer, through any outage, until ctx ends. It takes the
// options of [Signal.Send]. A repeat with the same [IdempotencyKey] delivers nothing, and gets the same answer.
//
// The error is [ErrRefused] if the workflow refused, [ErrEnded] if it ended or continued as new without answering, and
// [ErrStalled] if it has stalled. After the last, as after ctx's error, the request stands and may yet be acted on.
func (u Update[Request, Reply]) Call(ctx context.Context, client *Client, uid string, request Request, options ...Option) (Reply, error) {
	var reply Reply
	return orZero(&reply, client.call(ctx, u.untyped(), uid, request, &reply, options))
}

// WhenStored has [Update.Call] call fn once the request has committed, before it waits for the answer.
func WhenStored(fn func()) Option {
	return Option{"WhenStored", option.ForSends, func(s *settings) { s.Stored = fn }}
}

func (c *Client) call(ctx context.Context, update messages.Signal, uid string, request, reply any, options []Option) error {
	start, err := address(&update, uid, request, options)
	if err != nil {
		return err
	}
	return c.engine.Update(ctx, update, start, reply)
}

// Call is an update that a workflow has received. Any of its branches may answer it, once, now or later.
type Call[Request, Reply any] struct {
	Request Request
	// By is the caller that it was made [By].
	By string

	name  string
	token store.ID
}

// Receive returns the run's next call of this update, as [Signal.Receive] does a signal.
func (u Update[Request, Reply]) Receive(ctx Context, timeout time.Duration) (Call[Request, Reply], error) {
	var call Call[Request, Reply]
	return orZero(&call, receive(ctx, store.UpdatePrefix+u.Name, u.Into(&call), timeout))
}

// Into is the [Race] case that the next call of this update meets. If it wins, the call is received into *call.
func (u Update[Request, Reply]) Into(call *Call[Request, Reply]) Case {
	if call == nil {
		return condition(ops.Unmeetable(ErrInvalid.Withf("the update %q must be received into a Call, so that it can be answered", u.Name)))
	}
	return condition(ops.OnUpdate(u.Name, &call.Request, func(message *store.Message) {
		call.By, call.name, call.token = message.By, u.Name, message.Token
	}))
}

// Reply gives the caller its answer, even in a run that is cancelled.
func (c Call[Request, Reply]) Reply(ctx Context, reply Reply) error {
	return ops.Reply(ctx.branch, c.name, c.token, reply, nil)
}

// Refuse gives the caller an error, with its code, in place of an answer. The run goes on.
func (c Call[Request, Reply]) Refuse(ctx Context, reason error) error {
	return ops.Reply(ctx.branch, c.name, c.token, nil, cmp.Or[error](reason, ErrRefused))
}
