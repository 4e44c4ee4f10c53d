package engine

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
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
	if e.Interceptors.Send.Empty() {
		return e.interceptItsStart(ctx, d)
	}
	s, copied := d.signal, d
	call := durabletype.SendCall{UID: names.Tidy(s.UID), Name: names.Tidy(s.Name), By: s.By, Update: s.Update, Value: s.Value}
	return e.Interceptors.Send.Do(ctx, call, func(ctx context.Context) error { return e.interceptItsStart(ctx, copied) })
}

func (e *Engine) interceptItsStart(ctx context.Context, d delivery) error {
	if d.signal.Carried = carry.Own.From(ctx); d.start == nil {
		return e.deliver(ctx, d)
	}
	copied := d
	copied.start = new(*d.start) // Its option may be used again.
	copied.start.UID, copied.start.By = d.signal.UID, cmp.Or(d.start.By, d.signal.By)
	return e.Interceptors.Starting(ctx, copied.start, durabletype.StartCall{}, func(ctx context.Context) error { return e.deliver(ctx, copied) })
}
