package memory

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
)

// Endings implements [engine.Inspector].
func (s *Store) Endings(ctx context.Context, since time.Time, interval time.Duration, limit int) (endings []engine.Endings, err error) {
	seconds := int64(interval / time.Second)
	counts := map[engine.Endings]int{}
	for _, status := range []engine.Status{engine.Completed, engine.Failed, engine.Cancelled} {
		runs, err := s.List(ctx, engine.ListQuery{Statuses: []engine.Status{status}, Limit: limit})
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			if !run.UpdatedAt.Before(since) {
				counts[engine.Endings{Queue: run.Queue, Status: status, Start: time.Unix(run.UpdatedAt.Unix()/seconds*seconds, 0)}]++
			}
		}
	}
	for group, runs := range counts {
		group.Runs = runs
		endings = append(endings, group)
	}
	return endings, nil
}
