package sql

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// Endings implements [engine.Inspector].
func (s *Store) Endings(ctx context.Context, since time.Time, interval time.Duration, limit int) ([]engine.Endings, error) {
	rows, err := inquire(ctx, s, s.tune(ctx), func(q *db.Queries) ([]db.EndingsRow, error) {
		return q.Endings(ctx, int32(interval/time.Second), toTime(since), int32(limit))
	})
	return column(rows, func(row db.EndingsRow) engine.Endings {
		return engine.Endings{Queue: row.Queue, Status: engine.Status(row.Status), Start: time.Unix(row.Start, 0), Runs: int(row.Runs)}
	}), err
}
