package api

import (
	"context"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func (s *Server) list(r *request) error {
	return reply(r, func(ctx context.Context) (wire.Page, error) {
		req, err := s.filter(ctx, r)
		if err != nil {
			return wire.Page{}, err
		}
		page, err := s.cfg.Backend.List(ctx, req)
		page.Items = orEmpty(page.Items)
		return page, err
	})
}

// filter reads the query. It refuses any parameter but a filter's and the others named, since to ignore one would select too much.
func (s *Server) filter(ctx context.Context, r *request, others ...string) (wire.Filter, error) {
	filter := wire.Filter{Limit: durabletype.DefaultPage}
	for name, field := range filter.Params() {
		if err := r.read(name, field); err != nil {
			return wire.Filter{}, err
		}
		others = append(others, name)
	}
	for name := range r.QueryParams() {
		if !slices.Contains(others, normalise(name)) {
			return wire.Filter{}, wire.ErrInvalid.Withf("%q is not a parameter of this request; it takes %s", name, strings.Join(others, ", "))
		}
	}
	filter.Limit = min(filter.Limit, MaxPage)
	err := s.findFilter(ctx, r, &filter)
	return filter, err
}

// read parses a query parameter, if it was given, into a field of a filter.
func (r *request) read(name string, field any) (err error) {
	if statuses, ok := field.(*[]wire.Status); ok {
		*statuses, err = params.Statuses(strings.Join(r.query[name], ","))
		return err
	}
	if labels, ok := field.(*[]string); ok {
		*labels, err = params.Labels(r.query[name])
		return err
	}
	text, err := r.param(name)
	if flag, ok := field.(*bool); ok && slices.Contains(strings.Split(normalise(r.rawQuery), "&"), name) {
		*flag = true // As in "?stalled". With "=" and no value it is not given, like any other parameter.
	}
	if err != nil || text == "" {
		return err
	}
	return params.Parse(name, text, field)
}
