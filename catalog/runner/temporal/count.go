package temporal

import (
	"context"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
)

var _ api.Counter = backend{}

// Count implements api.Counter. It reads every run that it counts, since Temporal's own counts know nothing of a memo.
func (b backend) Count(ctx context.Context, req api.ListRequest, by wire.Grouping) (wire.Counts, error) {
	return ask(ctx, b.Engine, func(ctx context.Context) (wire.Counts, error) {
		s, err := b.selection(ctx, req)
		if err != nil || s.IsEmpty() {
			return by.Counts(nil), err
		}
		// A run that ends or continues as new meanwhile may be listed twice.
		groups := map[string]string{}
		for _, query := range s.Queries() {
			for run, err := range b.visible(ctx, query, maxVisibilityPage) {
				if err != nil {
					return wire.Counts{}, err
				}
				if s.Has(run) {
					groups[run.UID] = visibility.Group(run, by)
				}
			}
		}
		runs := map[string]int{}
		for _, group := range groups {
			runs[group]++
		}
		return by.Counts(runs), nil
	})
}
