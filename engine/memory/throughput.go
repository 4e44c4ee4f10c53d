package memory

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Endings implements [store.Inspector].
func (s *Store) Endings(ctx context.Context, since time.Time, interval time.Duration, limit int) (endings []durabletype.Endings, err error) {
	seconds := int64(interval / time.Second)
	counts := map[durabletype.Endings]int{}
	for _, status := range []durabletype.Status{durabletype.Completed, durabletype.Failed, durabletype.Cancelled} {
		runs, err := s.List(ctx, store.ListQuery{Filter: durabletype.Filter{Statuses: []durabletype.Status{status}, Limit: limit}})
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			if !run.UpdatedAt.Before(since) {
				counts[durabletype.Endings{Queue: run.Queue, Status: status, Start: time.Unix(run.UpdatedAt.Unix()/seconds*seconds, 0)}]++
			}
		}
	}
	for group, runs := range counts {
		group.Runs = runs
		endings = append(endings, group)
	}
	return endings, nil
}
