package api

import (
	"context"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// Counter is a Backend that counts runs.
type Counter interface {
	// Count ignores the filter's Limit and Cursor.
	Count(ctx context.Context, req ListRequest, by wire.Grouping) (wire.Counts, error)
}

func (s *Server) counts(r *request) error {
	counter, err := optional[Counter](s.cfg.Backend, "count runs")
	if err != nil {
		return err
	}
	by, err := r.param("group_by")
	if err != nil {
		return err
	}
	grouping := wire.Grouping(strings.ReplaceAll(normalise(by), "-", "_"))
	if err := grouping.Check(); err != nil {
		return within("group_by", AsRefusal(err))
	}
	return reply(r, func(ctx context.Context) (wire.Counts, error) {
		filter, err := s.filter(ctx, r, "group_by")
		if err != nil {
			return wire.Counts{}, err
		}
		return counter.Count(ctx, filter, grouping)
	})
}

// Count implements Counter.
func (l *Library) Count(ctx context.Context, req ListRequest, by wire.Grouping) (wire.Counts, error) {
	return l.client.Count(ctx, l.filter(req), by)
}
