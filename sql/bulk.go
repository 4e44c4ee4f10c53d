package sql

import (
	"context"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// Bulks implements [store.BulkKeeper].
func (s *Store) Bulks(ctx context.Context, query store.BulkQuery) ([]store.Bulk, error) {
	rows, err := inquire(ctx, s, s.lookups, nil, func(q *db.Queries) ([]db.BulksRow, error) {
		return q.Bulks(ctx, query.ID, query.OnlyOpen, int32(query.Limit))
	})
	return column(rows, func(row db.BulksRow) store.Bulk {
		return store.Bulk{
			ID: row.ID, Revision: row.Revision, Job: row.Job, CreatedAt: row.CreatedAt.Time, UpdatedAt: row.UpdatedAt.Time,
			Over: !row.DueAt.Valid, Wait: max(row.DueAt.Time.Sub(row.Now.Time), 0),
		}
	}), err
}

// SaveBulk implements [store.BulkKeeper].
func (s *Store) SaveBulk(ctx context.Context, b store.Bulk) (bool, error) {
	var forget func(*db.Queries) error
	if b.Revision == 0 {
		forget = func(q *db.Queries) error { return q.ForgetBulks(ctx, toInterval(store.BulkMemory)) }
	}
	saved, err := fetch(ctx, s.schema, s.pool, forget, func(q *db.Queries) (int64, error) {
		return q.SaveBulk(ctx, db.SaveBulkParams{ID: b.ID, Revision: b.Revision, Job: b.Job, IsOver: b.Over, Wait: toInterval(b.Wait)})
	})
	return saved > 0, err
}
