package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// lockTimeout bounds the few waits that can't skip a lock, such as an insert of a uid that an open
// transaction has inserted. Everything in the group commit waits with it.
const lockTimeout = "25ms"

// ownTx is a transaction on the store's own connections.
type ownTx struct {
	store    *Store
	conn     *pgxpool.Conn
	notified bool
}

// Begin implements [store.Store].
func (s *Store) Begin() store.Tx { return &ownTx{store: s} }

func (t *ownTx) Exchange(ctx context.Context, batch *store.Batch, last bool) (err error) {
	s, first := t.store, t.conn == nil
	x := s.newExchange(ctx, batch)
	if first {
		if t.conn, err = s.pool.Acquire(ctx); err != nil {
			return err
		}
		if last && batch.OnlyAppends() {
			if written, err := s.appendAll(ctx, t.conn, batch.Appends); written || err != nil {
				return t.end(ctx, err)
			}
		}
		// One round trip is a transaction by itself.
		if last {
			x.exec(readCommitted(ctx))
		} else {
			x.exec(func(q *db.Queries) error { return q.Begin(ctx) })
		}
		x.exec(flushCommit(ctx))
		x.exec(s.tune(ctx))
	}
	x.addBatch()
	if len(batch.Notices) > 0 || len(x.queuesWithJobs) > 0 {
		x.addNotices(s.origin)
		t.notified = true
	}
	if last && t.notified {
		x.exec(func(q *db.Queries) error { return q.WaitForLocks(ctx) })
	}
	if last && !first {
		x.exec(func(q *db.Queries) error { return q.Commit(ctx) })
	}

	if err := x.complete(t.conn); err != nil || last {
		return t.end(ctx, err)
	}
	return nil
}

// end gives the connection back, after the commit or an error.
func (t *ownTx) end(ctx context.Context, err error) error {
	switch err = classify(err); {
	case errors.Is(err, store.ErrRejected):
		if t.conn.Conn().PgConn().TxStatus() != 'I' {
			_ = executeIn(ctx, t.store.schema, t.conn, func(q *db.Queries) error { return q.Rollback(ctx) })
		}
	case err != nil:
		// It may lead to a server that has become a standby.
		_ = t.conn.Conn().Close(ctx)
	}
	t.conn.Release()
	return err
}

func (s *Store) tune(ctx context.Context) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.Tune(ctx, lockTimeout, s.idleTimeout) }
}

// classify marks the errors that a statement, and not the server's state, is to blame for.
func classify(err error) error {
	// Data, constraint, failed transaction, rollback, limit, lock wait.
	blamed := []string{"22", "23", "25P02", "40", "54", "55P03"}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok &&
		(slices.Contains(blamed, pgErr.Code[:2]) || slices.Contains(blamed, pgErr.Code)) {
		return fmt.Errorf("%w: %w", store.ErrRejected, err)
	}
	return err
}

// joinedTx is a caller's transaction. Its settings and its commit are the caller's.
type joinedTx struct {
	store *Store
	tx    pgx.Tx
}

// Join returns a transaction that writes inside tx, and never commits it.
func (s *Store) Join(tx pgx.Tx) store.Tx { return joinedTx{s, tx} }

func (t joinedTx) Exchange(ctx context.Context, batch *store.Batch, _ bool) error {
	x := t.store.newExchange(ctx, batch)
	x.addBatch()
	x.addNotices(anyOrigin)
	return x.complete(t.tx)
}

// stepTx is the transaction of a transactional step.
type stepTx struct {
	joinedTx
	ended bool
}

// BeginStep opens a transaction on the user's pool, both for the step and for its record, whose last batch commits it.
func (s *Store) BeginStep(ctx context.Context, pool *pgxpool.Pool) (pgx.Tx, store.StepTx, error) {
	for {
		tx, err := s.beginNamed(ctx, pool)
		if err == nil {
			return tx, &stepTx{joinedTx: joinedTx{s, tx}}, nil
		}
		// A busy pool is waited for without limit, but a silent connection is not.
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}

func (s *Store) beginNamed(ctx context.Context, pool *pgxpool.Pool) (pgx.Tx, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	tx, err := pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	if err := executeIn(ctx, s.schema, tx, func(q *db.Queries) error { return q.NameTransaction(ctx, s.name) }); err != nil {
		_ = tx.Rollback(ctx)
		return nil, err
	}
	return tx, nil
}

func (t *stepTx) Exchange(ctx context.Context, batch *store.Batch, last bool) error {
	if t.busy() {
		return fmt.Errorf("%w: %w", store.ErrRejected, engine.Refuse(durabletype.ErrMisuse.Withf("the step left the rows of a query open")))
	}
	x := t.store.newExchange(ctx, batch)
	if !last {
		x.exec(func(q *db.Queries) error { return q.LimitIdling(ctx, t.store.idleTimeout) })
		x.exec(flushCommit(ctx))
	}
	x.addBatch()
	err := x.complete(t.tx)
	if err == nil && last {
		t.ended = true
		err = t.tx.Commit(ctx)
	}
	// A deferred trigger may raise anything. What matters is that the server answered.
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.SeverityUnlocalized == "ERROR" && !isOutage(pgErr) || errors.Is(err, pgx.ErrTxClosed) {
		return fmt.Errorf("%w: %w", store.ErrRejected, err)
	}
	return err
}

// isOutage covers lack of resources, an operator's intervention, system errors, and a standby.
func isOutage(err *pgconn.PgError) bool {
	return slices.Contains([]string{"08", "53", "57", "58"}, err.Code[:2]) || err.Code == "25006"
}

func (t *stepTx) Rollback(ctx context.Context) (lost bool) {
	busy := t.busy()
	t.ended = true
	err := t.tx.Rollback(ctx)
	return err != nil && !errors.Is(err, pgx.ErrTxClosed) && !busy
}

// busy must not look at the connection once it has gone back to the pool.
func (t *stepTx) busy() bool { return !t.ended && t.tx.Conn().PgConn().IsBusy() }
