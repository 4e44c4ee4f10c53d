package sql

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/dberror"
)

// pipeline sends several of sqlc's queries in one round trip, which sqlc can't do itself. Each is
// called twice: once to be queued, and once more to be handed its rows.
type pipeline struct {
	schema  *schema
	batch   pgx.Batch
	results pgx.BatchResults
	calls   []func(*db.Queries) error
}

type batchSender interface {
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

var errQueued = errors.New("the query is queued")

// exec adds a query whose answer is of no interest.
func (p *pipeline) exec(call func(q *db.Queries) error) { p.calls = append(p.calls, call) }

// query adds a query, and what to do with its answer.
func query[T any](p *pipeline, call func(q *db.Queries) (T, error), use func(T) error) {
	p.exec(func(q *db.Queries) error {
		answer, err := call(q)
		if err != nil {
			return err
		}
		return use(answer)
	})
}

// send runs the queries. Outside a transaction they commit together.
func (p *pipeline) send(ctx context.Context, conn batchSender) error {
	if len(p.calls) == 0 {
		return nil
	}
	p.queue()
	err := p.start(ctx, conn)
	return cmp.Or(err, p.results.Close())
}

// queue puts the queries in the batch.
func (p *pipeline) queue() {
	queries := db.New(p)
	for _, call := range p.calls {
		_ = call(queries)
	}
}

// start sends the batch and hands the queries their answers. It leaves the results open.
func (p *pipeline) start(ctx context.Context, conn batchSender) error {
	p.results = conn.SendBatch(ctx, &p.batch)
	queries := db.New(p)
	for _, call := range p.calls {
		if err := call(queries); err != nil {
			return err
		}
	}
	return nil
}

// commit runs the queries as a transaction of ours, whatever the role's defaults, in one round trip.
func (p *pipeline) commit(ctx context.Context, pool *pgxpool.Pool) error {
	p.calls = slices.Insert(p.calls, 0, readCommitted(ctx), flushCommit(ctx))
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := p.send(ctx, conn)
		if dberror.CauseOf(err) == dberror.Unavailable {
			_ = conn.Conn().Close(ctx) // It may stay read-only when a new one would not be.
		}
		return err
	})
}

func readCommitted(ctx context.Context) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.ReadCommitted(ctx) }
}

func flushCommit(ctx context.Context) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.FlushCommit(ctx) }
}

func (p *pipeline) queued(sql string, args []any) bool {
	if p.results == nil {
		p.batch.Queue(p.schema.qualify(sql), args...)
	}
	return p.results == nil
}

func (p *pipeline) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if p.queued(sql, args) {
		return pgconn.CommandTag{}, errQueued
	}
	return p.results.Exec()
}

func (p *pipeline) Query(_ context.Context, sql string, args ...any) (pgx.Rows, error) {
	if p.queued(sql, args) {
		return nil, errQueued
	}
	return p.results.Query()
}

func (p *pipeline) QueryRow(_ context.Context, sql string, args ...any) pgx.Row {
	if p.queued(sql, args) {
		return queuedRow{}
	}
	return p.results.QueryRow()
}

type queuedRow struct{}

func (queuedRow) Scan(...any) error { return errQueued }

// into is the use that keeps an answer.
func into[T any](place *T) func(T) error {
	return func(answer T) error {
		*place = answer
		return nil
	}
}

// oneQuery is a query, after a statement that sets how it is planned, if there is one.
func oneQuery[T any](s *schema, prelude func(*db.Queries) error, call func(*db.Queries) (T, error), answer *T) *pipeline {
	p := &pipeline{schema: s}
	if prelude != nil {
		p.exec(prelude)
	}
	query(p, call, into(answer))
	return p
}

// fetch commits oneQuery.
func fetch[T any](ctx context.Context, s *schema, pool *pgxpool.Pool, prelude func(*db.Queries) error, call func(*db.Queries) (T, error)) (answer T, err error) {
	err = oneQuery(s, prelude, call, &answer).commit(ctx, pool)
	return answer, err
}

// execute commits one statement.
func execute(ctx context.Context, s *schema, pool *pgxpool.Pool, call func(*db.Queries) error) error {
	p := &pipeline{schema: s}
	p.exec(call)
	return p.commit(ctx, pool)
}

// executeIn runs one statement in an open transaction.
func executeIn(ctx context.Context, s *schema, tx batchSender, call func(*db.Queries) error) error {
	p := &pipeline{schema: s}
	p.exec(call)
	return p.send(ctx, tx)
}
