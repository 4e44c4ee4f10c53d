package api

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// Outliner shows what a run's description has no room for. A Backend that doesn't implement it answers 501 there.
type Outliner interface {
	// Outline sums up a run's whole history.
	Outline(ctx context.Context, uid string) (wire.Outline, error)
	// Published lists the names of a run's states and streams.
	Published(ctx context.Context, uid string) (wire.Published, error)
	// WholeValue reads a step's or a signal's value by the name in its Omitted.
	WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error)
}

func (s *Server) outline(r *request) error {
	return replyIfAble(s, r, "outline a run's history", func(ctx context.Context, outliner Outliner) (wire.Outline, error) {
		o, err := outliner.Outline(ctx, r.uid())
		return wire.Outline{Steps: orEmpty(o.Steps), Causes: orEmpty(o.Causes), Failures: orEmpty(o.Failures)}, err
	})
}

func (s *Server) published(r *request) error {
	return replyIfAble(s, r, "list what a run has published", func(ctx context.Context, outliner Outliner) (wire.Published, error) {
		p, err := outliner.Published(ctx, r.uid())
		return wire.Published{States: orEmpty(p.States), Streams: orEmpty(p.Streams)}, err
	})
}

func (s *Server) value(r *request) error {
	name := normalise(r.path["name"])
	if name != wire.ValueArguments && name != wire.ValueResult {
		return replyIfAble(s, r, "read one value of a run's history", func(ctx context.Context, outliner Outliner) (json.RawMessage, error) {
			return outliner.WholeValue(ctx, r.uid(), name)
		})
	}
	return reply(r, func(ctx context.Context) (json.RawMessage, error) {
		run, err := s.cfg.Backend.Describe(ctx, r.uid())
		value, omitted := run.Arguments, run.ArgumentsOmitted
		if name == wire.ValueResult {
			value, omitted = run.Result, run.ResultOmitted
		}
		if omitted != nil {
			return nil, errEncrypted
		}
		return orJSON(value, "null"), err
	})
}

// replyIfAble is reply for a route that needs one of the optional interfaces.
func replyIfAble[Able, T any](s *Server, r *request, what string, ask func(context.Context, Able) (T, error)) error {
	able, err := optional[Able](s.cfg.Backend, what)
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (T, error) { return ask(ctx, able) })
}
