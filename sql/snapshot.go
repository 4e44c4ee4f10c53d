package sql

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/search"
)

// This file implements [store.Snapshots]. Its queries also work on a schema that has yet to be migrated.

// CheckReadable refuses a schema that holds no runs of this library's, or that is too new for it. It changes nothing.
func (s *Store) CheckReadable(ctx context.Context) error {
	state, err := s.schema.migrations(s.pool).Inspect(ctx)
	s.unindexed.Store(state.Version < search.SchemaVersion)
	if err == nil && state.Version == 0 {
		err = durabletype.ErrInvalid.Withf("the database has no runs in the schema %q; check the URL and the schema's name", s.schema.name)
	}
	return err
}

// HistorySizes implements [store.Snapshots].
func (s *Store) HistorySizes(ctx context.Context, runs []store.ID) (map[store.ID]int, error) {
	rows, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]db.HistorySizesRow, error) { return q.HistorySizes(ctx, column(runs, toUUID)) })
	sizes := make(map[store.ID]int, len(rows))
	for _, row := range rows {
		sizes[row.ID.Bytes] = int(row.Bytes)
	}
	return sizes, err
}

// ReadSnapshot implements [store.Snapshots].
func (s *Store) ReadSnapshot(ctx context.Context, batch *store.Batch) error {
	x := s.newExchange(ctx, batch)
	x.exec(func(q *db.Queries) error { return q.BeginSnapshot(ctx) })
	x.exec(s.tune(ctx))
	x.addNow()
	x.addHistories()
	x.addLookups()
	x.exec(func(q *db.Queries) error { return q.Commit(ctx) })
	return withPermit(ctx, s.searches, func() error { return x.send(ctx, s.pool) })
}
