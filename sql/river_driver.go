package sql

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/datalayer/datalayer-durable/sql/internal/batchrows"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// RiverDriver returns a driver on the store's connections, whose statements are free of the role's defaults. Under
// those, workers that start together could fail to serialize, and a slow fetch could time out for ever.
func (s *Store) RiverDriver() riverdriver.Driver[pgx.Tx] {
	return riverDriver{riverpgxv5.New(s.pool), s}
}

type riverDriver struct {
	*riverpgxv5.Driver
	store *Store
}

func (d riverDriver) GetExecutor() riverdriver.Executor {
	return d.UnwrapExecutor(riverPool{store: d.store})
}

// riverPool commits each statement with our settings, in one round trip. It poses as a transaction because that
// is all that River takes in place of a pool, and has only the methods that River calls on a pool to work jobs.
type riverPool struct {
	pgx.Tx
	store *Store
}

func (riverPool) Conn() *pgx.Conn { return nil }

func (p riverPool) settings(ctx context.Context) *pipeline {
	return &pipeline{schema: p.store.schema, calls: []func(*db.Queries) error{
		readCommitted(ctx), flushCommit(ctx), func(q *db.Queries) error { return q.LiftTimeouts(ctx) },
	}}
}

func (p riverPool) Begin(ctx context.Context) (pgx.Tx, error) {
	ctx, cancel := context.WithTimeout(ctx, p.store.timeout)
	defer cancel()
	tx, err := p.store.pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.settings(ctx).send(ctx, tx); err != nil {
		_ = tx.Rollback(ctx)
		return nil, err
	}
	return tx, nil
}

func (p riverPool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	// Not all of River's queries have a deadline, and on a connection that has gone silent one would never return.
	ctx, cancel := context.WithTimeout(ctx, p.store.timeout)
	settings := p.settings(ctx)
	settings.queue()
	settings.batch.Queue(sql, args...)
	err := settings.start(ctx, p.store.pool)
	return batchrows.Last(settings.results, err, cancel)
}

func (p riverPool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	rows, err := p.Query(ctx, sql, args...)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	rows.Close()
	return rows.CommandTag(), rows.Err()
}

func (p riverPool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return batchrows.Scanner(func(dest ...any) error {
		rows, err := p.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		_, err = pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (struct{}, error) { return struct{}{}, row.Scan(dest...) })
		return err
	})
}
