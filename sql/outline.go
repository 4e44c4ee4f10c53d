package sql

import (
	"context"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// StepNames implements [store.Outliner].
func (s *Store) StepNames(ctx context.Context, run store.ID, limit int) ([]string, error) {
	return inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]string, error) { return q.StepNames(ctx, toUUID(run), int32(limit)) })
}

// FailedRecords implements [store.Outliner].
func (s *Store) FailedRecords(ctx context.Context, run store.ID, first []int, limit int) ([]store.Record, error) {
	rows, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]db.FailedRecordsRow, error) {
		return q.FailedRecords(ctx, toUUID(run), column(first, func(seq int) int32 { return int32(seq) }), int32(limit))
	})
	return column(rows, func(row db.FailedRecordsRow) store.Record { return fromJournal(db.Journal(row)) }), err
}

// RecordValue implements [store.Outliner].
func (s *Store) RecordValue(ctx context.Context, run store.ID, seq int) (store.Payload, error) {
	value, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) (string, error) { return q.RecordValue(ctx, toUUID(run), int64(seq)) })
	return store.Payload(value), err
}

// MessageValue implements [store.Outliner].
func (s *Store) MessageValue(ctx context.Context, run store.ID, seq int) (store.Payload, error) {
	value, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) (string, error) { return q.MessageValue(ctx, toUUID(run), int64(seq)) })
	return store.Payload(value), err
}
