package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file takes callers' starts and sends through the interceptors, and gives them the values that their contexts carry.
// A call with neither goes round the closures, which would cost it allocations.

// Start creates a run, or finds the one that has its uid. With a tx, it takes effect when that commits.
func (e *Engine) Start(ctx context.Context, tx store.Tx, start store.Start) (store.Started, error) {
	if e.Interceptors.Start.Empty() && len(carry.Own.From(ctx)) == 0 {
		return e.start(ctx, tx, start)
	}
	var started store.Started
	carrying := start
	err := e.Interceptors.Starting(ctx, &carrying, durabletype.StartCall{}, func(ctx context.Context) (err error) {
		started, err = e.start(ctx, tx, carrying)
		return err
	})
	return started, err
}

// Signal delivers a signal and, if it has a start, creates that run unless the uid has an open one. With a tx, it takes effect when that commits.
func (e *Engine) Signal(ctx context.Context, tx store.Tx, signal messages.Signal, start *store.Start) error {
	return e.interceptSend(ctx, delivery{tx: tx, signal: signal, start: start})
}

// Update is Signal for an update. It waits for the answer, and decodes that into out.
func (e *Engine) Update(ctx context.Context, update messages.Signal, start *store.Start, out any) error {
	return e.interceptSend(ctx, delivery{signal: update, start: start, reply: out})
}

func (e *Engine) interceptSend(ctx context.Context, d delivery) error {
	if e.Interceptors.Send.Empty() && d.start == nil {
		d.signal.Carried = carry.Own.From(ctx)
		return e.deliver(ctx, d)
	}
	copied := d
	return copied.signal.Intercept(ctx, &e.Interceptors, d.start, func(ctx context.Context, start *store.Start) error {
		copied.start = start
		return e.deliver(ctx, copied)
	})
}
