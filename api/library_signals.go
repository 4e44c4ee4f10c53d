package api

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// Signal implements Backend.
func (l *Library) Signal(ctx context.Context, req SignalRequest) error {
	return l.deliver(ctx, req, func(handler durable.Handler, options ...durable.Option) error {
		return handler.Send(ctx, l.client, req.UID, req.Name, req.Payload, options...)
	})
}

// Update implements Updater.
func (l *Library) Update(ctx context.Context, req SignalRequest, stored func()) (reply json.RawMessage, _ error) {
	err := l.deliver(ctx, req, func(handler durable.Handler, options ...durable.Option) (err error) {
		reply, err = handler.Call(ctx, l.client, req.UID, req.Name, req.Payload, append(options, durable.WhenStored(stored))...)
		return err
	})
	return reply, err
}

// ObeysRestarts implements Restarter.
func (*Library) ObeysRestarts() {}

// deliver calls send with the workflow that a signal or an update is for, and its options.
func (l *Library) deliver(ctx context.Context, req SignalRequest, send func(durable.Handler, ...durable.Option) error) error {
	options := []durable.Option{durable.By(req.Caller), durable.IdempotencyKey(req.IdempotencyKey), durable.Before(req.Before)}
	if start := req.OrStart; start != nil {
		handler, startOptions, err := l.prepareStart(ctx, req.Origin, start.Workflow, start.Queue)
		if err != nil {
			return within("or_start", err)
		}
		return send(handler, append(options, handler.OrStart(start.Arguments, startOptions...))...)
	}
	run := durable.Summary{Workflow: req.Workflow}
	if run.Workflow == "" {
		page, err := l.client.List(ctx, durable.Filter{UID: req.UID, Limit: 1})
		if err != nil {
			return err
		}
		if req.UID == "" || len(page.Runs) == 0 {
			return durable.ErrNotFound
		}
		run = page.Runs[0]
	}
	handler, err := l.workflow(ctx, run.Workflow)
	if err == nil {
		// An ended run is tried too: a repeat of what it accepted gets the same answer.
		err = send(handler, options...)
	}
	if run.Status.Ended() && errors.Is(AsRefusal(err), wire.ErrInvalid) && !errors.Is(err, durable.ErrRefused) {
		return durable.ErrEnded
	}
	return err
}
