package sql

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/dberror"
	"github.com/datalayer/datalayer-durable/sql/internal/noticetext"
	"github.com/datalayer/datalayer-durable/sql/stdtx"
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
		x.exec(s.tuneWith(ctx, batch.Unhurried))
	}
	x.addBatch()
	if len(batch.Notices) > 0 || len(x.queued) > 0 {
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
	if cause := dberror.CauseOf(err); cause != dberror.Unanswered && cause != dberror.Unavailable && !dberror.EndsSession(err) {
		err = dberror.Rejected(err)
	}
	switch {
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

func (s *Store) tune(ctx context.Context) func(*db.Queries) error { return s.tuneWith(ctx, false) }

// tuneHousekeeping is for work that must get done however much has piled up, and that its caller's deadline bounds.
func (s *Store) tuneHousekeeping(ctx context.Context) func(*db.Queries) error {
	return s.tuneWith(ctx, true)
}

// tuneWith lifts the role's statement_timeout if unhurried is set.
func (s *Store) tuneWith(ctx context.Context, unhurried bool) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.Tune(ctx, lockTimeout, s.idleTimeout, unhurried) }
}

// joinedTx is a caller's transaction. Its settings and its commit are the caller's.
type joinedTx struct {
	store *Store
	tx    pgx.Tx
}

// Join returns a transaction that writes inside tx, and never commits it.
func (s *Store) Join(tx pgx.Tx) store.Tx {
	if borrowed, ok := tx.(stdtx.Borrowed); ok {
		return borrowedTx{s, borrowed}
	}
	return joinedTx{s, tx}
}

func (t joinedTx) Exchange(ctx context.Context, batch *store.Batch, _ bool) error {
	return t.store.exchangeIn(ctx, t.tx, batch)
}

// exchangeIn carries out a batch in a caller's transaction.
func (s *Store) exchangeIn(ctx context.Context, tx batchSender, batch *store.Batch) error {
	x := s.newExchange(ctx, batch)
	x.addBatch()
	x.addNotices(noticetext.AnyOrigin)
	return x.complete(tx)
}
