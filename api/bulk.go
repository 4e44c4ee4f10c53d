package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Bulker is a Backend that acts on many runs, durably.
type Bulker interface {
	// StartBulk only counts, unless the request has Confirm.
	StartBulk(ctx context.Context, origin Origin, filter wire.Filter, req wire.BulkRequest) (wire.Bulk, error)
	Bulk(ctx context.Context, id string) (wire.Bulk, error)
	Bulks(ctx context.Context) ([]wire.Bulk, error)
	StopBulk(ctx context.Context, origin Origin, id string) (wire.Bulk, error)
}

func bulkRoute[T any](s *Server, ask func(context.Context, Bulker, *request) (T, error)) func(*request) error {
	return func(r *request) error {
		bulker, err := optional[Bulker](s.cfg.Backend, "act on runs in bulk")
		if err != nil {
			return err
		}
		return reply(r, func(ctx context.Context) (T, error) { return ask(ctx, bulker, r) })
	}
}

func (s *Server) startBulk(ctx context.Context, bulker Bulker, r *request) (none wire.Bulk, _ error) {
	b := r.body()
	req := wire.BulkRequest{
		Action: durable.BulkAction(normalise(b.text("action", params.RequireName))), ID: b.text("id", params.CheckName), All: b.flag("all"),
		Reason: b.text("reason", params.CheckReason), Name: b.text("name", params.CheckName), Payload: b.take("payload"), Confirm: b.number("confirm", 0),
	}
	if rate := b.number("rate", 1); rate != nil {
		req.Rate = *rate
	}
	// What is ignored elsewhere would here widen the filter.
	b.refuseUnknown("a filter goes in the query")
	for name, values := range r.QueryParams() {
		if slices.ContainsFunc(values, func(value string) bool { return names.Tidy(strings.Trim(value, ", ")) == "" }) {
			b.fail(wire.ErrInvalid.Withf("the filter %s is empty; give it a value, or leave it out", name))
		}
	}
	if scope, needed := map[durable.BulkAction]Scope{durable.BulkCancel: ScopeCancel, durable.BulkSignal: ScopeSignal}[req.Action]; needed {
		b.fail(r.caller.need(scope))
	}
	filter, err := s.filter(ctx, r)
	if b.fail(err); b.err != nil {
		return none, b.err
	}
	for name, field := range filter.Params() {
		if flag, ok := field.(*bool); ok && !*flag && r.query.Has(name) {
			return none, wire.ErrInvalid.Withf("the filter %s cannot be false, which would leave no run out", name)
		}
	}
	if !r.query.Has("limit") {
		filter.Limit = 0
	}
	return bulker.StartBulk(ctx, r.origin, filter, req)
}

func listBulks(ctx context.Context, bulker Bulker, _ *request) (wire.Bulks, error) {
	bulks, err := bulker.Bulks(ctx)
	return wire.Bulks{Items: orEmpty(bulks)}, err
}

func getBulk(ctx context.Context, bulker Bulker, r *request) (wire.Bulk, error) {
	return bulker.Bulk(ctx, r.path["id"])
}

func stopBulk(ctx context.Context, bulker Bulker, r *request) (wire.Bulk, error) {
	return bulker.StopBulk(ctx, r.origin, r.path["id"])
}

func wireBulk(bulk durable.Bulk, err error) (wire.Bulk, error) { return wire.BulkOf(bulk), err }

// StartBulk implements Bulker.
func (l *Library) StartBulk(ctx context.Context, origin Origin, filter wire.Filter, req wire.BulkRequest) (wire.Bulk, error) {
	if req.Action == durable.BulkSignal {
		// Without them nothing says whether the payload fits, or must be encrypted.
		if handlers, err := l.workflows(ctx); err != nil || len(handlers) == 0 {
			return wire.Bulk{}, cmp.Or(err, wire.ErrInvalid.Withf("the signal can't be checked, since no live worker publishes its workflows; start one"))
		}
		if filter.Workflow != "" {
			if _, err := l.workflow(ctx, filter.Workflow); err != nil {
				return wire.Bulk{}, err
			}
		}
	}
	if req.Confirm == nil {
		return wireBulk(l.client.PreviewBulk(ctx, l.filter(filter), req.Library(origin.Caller)))
	}
	return wireBulk(l.client.StartBulk(ctx, l.filter(filter), req.Library(origin.Caller), *req.Confirm))
}

// Bulk implements Bulker.
func (l *Library) Bulk(ctx context.Context, id string) (wire.Bulk, error) {
	return wireBulk(l.client.Bulk(ctx, id))
}

// Bulks implements Bulker.
func (l *Library) Bulks(ctx context.Context) ([]wire.Bulk, error) {
	bulks, err := l.client.Bulks(ctx)
	return towire.Each(bulks, wire.BulkOf), err
}

// StopBulk implements Bulker.
func (l *Library) StopBulk(ctx context.Context, origin Origin, id string) (wire.Bulk, error) {
	return wireBulk(l.client.StopBulk(ctx, id, origin.Caller))
}
