package api

import (
	"context"

	"github.com/datalayer/datalayer-durable/api/internal/jsonobject"
	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
)

const idempotencyHeader = "Idempotency-Key"

func (s *Server) signal(r *request) error {
	req, err := s.signalRequest(r, r.body())
	if err != nil {
		return err
	}
	return replyDone(r, func(ctx context.Context) error { return s.cfg.Backend.Signal(ctx, req) })
}

// signalRequest reads a signal or an update.
func (s *Server) signalRequest(r *request, b *body) (SignalRequest, error) {
	req := SignalRequest{
		Origin:         r.origin,
		UID:            r.uid(),
		Name:           b.text("name", params.RequireName),
		Payload:        b.payload("payload", "null"),
		IdempotencyKey: r.header(idempotencyHeader),
		OrStart:        b.orStart(r.origin),
	}
	b.fail(params.CheckName(idempotencyHeader, req.IdempotencyKey))
	if err := b.done(); err != nil || req.OrStart == nil {
		return req, err
	}
	if err := r.caller.need(ScopeStart); err != nil {
		return req, err
	}
	if err := s.needRestarter("or_start"); err != nil {
		return req, err
	}
	return req, params.RequireNewUID("uid", req.UID)
}

// orStart returns the field or_start, or nil if there is none. Its labels go to the origin.
func (b *body) orStart(origin Origin) *wire.OrStart {
	raw := b.take("or_start")
	if raw == nil {
		return nil
	}
	if raw[0] != '{' {
		b.fail(wire.ErrInvalid.Withf(`or_start must be an object, like {"workflow": "Account", "arguments": {}}`))
		return nil
	}
	// Ignored out here, they would leave the run to start without them.
	for _, field := range []string{"queue", "arguments", "labels"} {
		if b.take(field) != nil {
			b.fail(wire.ErrInvalid.Withf("%s belongs inside or_start", field))
		}
	}
	fields, err := jsonobject.Parse(raw, MaxDepth)
	inner := &body{fields: fields, err: err}
	start := &wire.OrStart{Workflow: inner.text("workflow", params.RequireName), Queue: inner.text("queue", params.CheckName), Arguments: inner.payload("arguments", "{}")}
	inner.labels(origin)
	if err := inner.done(); err != nil {
		b.fail(within("or_start", err))
	}
	return start
}
