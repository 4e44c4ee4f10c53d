package durable

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/intercept"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Interceptor wraps what a client does, for [Config.Interceptors]. Any field may be nil.
//
// Each function calls next once, with ctx or a context derived from it, or refuses by returning an error without
// calling it. A panic before next refuses with [ErrPanic]. After next it can't turn a success into a failure or a
// failure into a success, but it may give a caller or a step another error in place of next's.
//
// Nothing is called for an operation that is replayed, or by a rehearsal.
type Interceptor struct {
	// Start wraps a start, the start of a child, and the storing of a schedule, but not its ticks. The run gets the
	// [Carried] values of the context that next is given. A refusal is the call's error, and a child's is recorded.
	Start func(ctx context.Context, call StartCall, next func(context.Context) error) error
	// Send wraps the sending of a signal, or of an update and the wait for its answer, as Start does a start.
	// One that may start its run then passes through Start too, whether or not it does.
	Send func(ctx context.Context, call SendCall, next func(context.Context) error) error
	// Run wraps each turn of a run on a worker: from its claim until it waits, ends or is handed over. next returns
	// the error that the function failed or stalled with. The turn's steps see what it adds to the context, but
	// it can change neither the run's Carried values nor its deadline. A refusal stalls the run with [ErrNotAllowed].
	Run func(ctx context.Context, run *Identity, next func(context.Context) error) error
	// Step wraps each call of a step's function. A refusal is that attempt's error, so the step's retry policy
	// applies unless it is from [Refuse].
	Step func(ctx context.Context, call StepCall, next func(context.Context) error) error
}

type (
	// StartCall is a start, as an [Interceptor] sees it.
	StartCall = durabletype.StartCall
	// SendCall is the sending of a signal or an update, as an [Interceptor] sees it.
	SendCall = durabletype.SendCall
	// StepCall is an attempt of a step, as an [Interceptor] sees it.
	StepCall = durabletype.StepCall
)

func (c *Config) chains() (chains intercept.Chains) {
	for _, i := range c.Interceptors {
		chains.Start.Add(i.Start, c.Logger)
		chains.Send.Add(i.Send, c.Logger)
		chains.Run.Add(i.Run, c.Logger)
		chains.Step.Add(i.Step, c.Logger)
	}
	return chains
}

// start creates a run, inside the interceptors.
func (c *Client) start(ctx context.Context, tx store.Tx, start store.Start) (store.Started, error) {
	if c.interceptors.Start.Empty() && len(carry.Own.From(ctx)) == 0 {
		return c.engine.Start(ctx, tx, start) // Saves the allocations of a closure.
	}
	return c.startInside(ctx, tx, start)
}

func (c *Client) startInside(ctx context.Context, tx store.Tx, start store.Start) (started store.Started, err error) {
	err = c.interceptors.Starting(ctx, &start, StartCall{}, func(ctx context.Context) (err error) {
		started, err = c.engine.Start(ctx, tx, start)
		return err
	})
	return started, err
}

// delivery is a signal or an update, with the start that goes with it, if any.
type delivery struct {
	tx     store.Tx
	signal messages.Signal
	start  *store.Start
	// reply is what an update's answer is decoded into.
	reply any
}

func (c *Client) deliver(ctx context.Context, d delivery) error {
	if d.signal.Update {
		return c.engine.Update(ctx, d.signal, d.start, d.reply)
	}
	return c.engine.Signal(ctx, d.tx, d.signal, d.start)
}

// deliverInside delivers inside the interceptors of sends, and of starts if it may be one.
func (c *Client) deliverInside(ctx context.Context, d delivery) error {
	if c.interceptors.Send.Empty() {
		return c.carryAndDeliver(ctx, d)
	}
	s := d.signal
	call := SendCall{UID: names.Tidy(s.UID), Name: names.Tidy(s.Name), By: s.By, Update: s.Update, Value: s.Value}
	return c.interceptors.Send.Do(ctx, call, func(ctx context.Context) error { return c.carryAndDeliver(ctx, d) })
}

func (c *Client) carryAndDeliver(ctx context.Context, d delivery) error {
	if d.signal.Carried = carry.Own.From(ctx); d.start == nil {
		return c.deliver(ctx, d)
	}
	starting := d
	starting.start = new(*d.start) // Its option may be used again.
	starting.start.UID, starting.start.By = d.signal.UID, cmp.Or(d.start.By, d.signal.By)
	return c.interceptors.Starting(ctx, starting.start, StartCall{}, func(ctx context.Context) error { return c.deliver(ctx, starting) })
}
