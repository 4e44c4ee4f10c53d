package sql

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// Endings implements [store.Inspector].
func (s *Store) Endings(ctx context.Context, since time.Time, interval time.Duration, limit int) ([]durabletype.Endings, error) {
	rows, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]db.EndingsRow, error) {
		return q.Endings(ctx, int32(interval/time.Second), toTime(since), int32(limit))
	})
	return column(rows, func(row db.EndingsRow) durabletype.Endings {
		return durabletype.Endings{Queue: row.Queue, Status: durabletype.Status(row.Status), Start: time.Unix(row.Start, 0), Runs: int(row.Runs)}
	}), err
}
