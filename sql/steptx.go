package sql

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

var errReadOnly = transient(errors.New("the database is read-only"))

// stepTx is the transaction of a transactional step.
type stepTx struct {
	joinedTx
	ended bool
}

// BeginStep has begin open a transaction on the user's pool, both for the step and for its record, whose last batch commits it.
// Its error wraps [store.ErrTransient] if the server says that it is unavailable.
func (s *Store) BeginStep(ctx context.Context, begin func(context.Context) (pgx.Tx, error)) (store.StepTx, error) {
	for {
		tx, err := s.beginNamed(ctx, begin)
		if err == nil {
			return &stepTx{joinedTx: joinedTx{s, tx}}, nil
		}
		if causeOf(err) == unavailable {
			return nil, transient(err)
		}
		// A busy pool is waited for without limit, but a silent connection is not.
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (s *Store) beginNamed(ctx context.Context, begin func(context.Context) (pgx.Tx, error)) (pgx.Tx, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	tx, err := begin(ctx)
	if err != nil {
		return nil, err
	}
	var readOnly bool
	err = oneQuery(s.schema, nil, func(q *db.Queries) (bool, error) { return q.NameTransaction(ctx, s.name) }, &readOnly).send(ctx, tx)
	if err == nil && readOnly {
		err = errReadOnly
		_ = tx.Conn().Close(ctx) // It may stay so when a new one would not be.
	}
	if err != nil {
		_ = tx.Rollback(ctx)
		return nil, err
	}
	return tx, nil
}

func (t *stepTx) Exchange(ctx context.Context, batch *store.Batch, last bool) error {
	if t.busy() {
		return rejected(engine.Refuse(durabletype.ErrMisuse.Withf("the step left the rows of a query open")))
	}
	x := t.store.newExchange(ctx, batch)
	if !last {
		x.exec(func(q *db.Queries) error { return q.LimitIdling(ctx, t.store.idleTimeout) })
		x.exec(flushCommit(ctx))
	}
	x.addBatch()
	err := x.complete(t.tx)
	if err == nil {
		err = t.awaitBusyRuns(ctx, batch.Appends)
	}
	if err == nil && last {
		t.ended = true
		err = t.tx.Commit(ctx)
	}
	switch cause := causeOf(err); {
	case errors.Is(err, pgx.ErrTxClosed):
		return rejected(err)
	case cause == unanswered || endsSession(err):
		return err
	case cause == badWrite || cause == otherRefusal: // A deferred trigger may raise anything.
		return rejected(err)
	case last && cause != conflict: // A troubled server's answer to a commit is no proof that it failed.
		return err
	}
	return transient(err)
}

// awaitBusyRuns takes the locks that appends found held, so that their next try succeeds.
func (t *stepTx) awaitBusyRuns(ctx context.Context, appends []*store.Append) error {
	p := &pipeline{schema: t.store.schema}
	for _, a := range appends {
		if a.Result == store.Busy {
			p.exec(func(q *db.Queries) error { return q.WaitForLocks(ctx) })
			p.exec(func(q *db.Queries) error { return q.AwaitRun(ctx, toUUID(a.Run), a.Epoch) })
		}
	}
	return p.send(ctx, t.tx)
}

func (t *stepTx) Judge(err error) error {
	// A server that the step reached by another connection is like any service that it calls.
	failed := !t.busy() && t.tx.Conn().PgConn().TxStatus() == 'E'
	if cause := causeOf(err); cause == conflict || cause == unavailable && failed {
		return transient(err)
	}
	return err
}

func (t *stepTx) Rollback(ctx context.Context) (lost bool) {
	busy := t.busy()
	t.ended = true
	err := t.tx.Rollback(ctx)
	return err != nil && !errors.Is(err, pgx.ErrTxClosed) && !busy
}

// busy must not look at the connection once it has gone back to the pool.
func (t *stepTx) busy() bool { return !t.ended && t.tx.Conn().PgConn().IsBusy() }
