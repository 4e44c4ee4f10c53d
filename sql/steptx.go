package sql

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/dberror"
)

var errReadOnly = dberror.Transient(errors.New("the database is read-only"))

// stepTx is the transaction of a transactional step.
type stepTx struct {
	joinedTx
	ended bool
}

// Begin opens a transaction with some options.
type Begin func(context.Context, pgx.TxOptions) (pgx.Tx, error)

// BeginStep has begin open a transaction on the user's pool, both for the step and for its record, whose last batch commits it.
// Its error wraps [store.ErrTransient] if the server says that it is unavailable.
func (s *Store) BeginStep(ctx context.Context, begin Begin) (store.StepTx, error) {
	for {
		try, cancel := context.WithTimeout(ctx, s.timeout)
		tx, err := begin(try, pgx.TxOptions{BeginQuery: s.beginStep})
		switch cancel(); {
		case err == nil:
			return &stepTx{joinedTx: joinedTx{s, tx}}, nil
		case dberror.IsReadOnly(err):
			return nil, errReadOnly
		case dberror.CauseOf(err) == dberror.Unavailable:
			return nil, dberror.Transient(err)
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil: // A busy pool is waited for without limit, but a silent connection is not.
			return nil, err
		}
	}
}

// beginNamed opens a transaction by whose name the sweep can find it, should its worker die. Once it has made a query, its last
// statement can only refuse a database that is read-only. pgx then closes the connection, which may stay so when a new one would not.
func beginNamed(name string) string {
	return "BEGIN; SELECT set_config('application_name', '" + strings.ReplaceAll(name, "'", "''") + "', true); SET TRANSACTION READ WRITE"
}

func (t *stepTx) Exchange(ctx context.Context, batch *store.Batch, last bool) (err error) {
	if t.busy() {
		return dberror.Rejected(engine.Refuse(durabletype.ErrMisuse.Withf("the step left the rows of a query open")))
	}
	for i := 0; i < len(batch.Appends) && err == nil; i++ {
		err = t.append(ctx, batch.Appends[i])
	}
	if err == nil && last {
		t.ended = true
		err = t.tx.Commit(ctx)
	}
	switch cause := dberror.CauseOf(err); {
	case errors.Is(err, pgx.ErrTxClosed):
		return dberror.Rejected(err)
	case cause == dberror.Unanswered || dberror.EndsSession(err):
		return err
	case cause == dberror.BadWrite || cause == dberror.OtherRefusal: // A deferred trigger may raise anything.
		return dberror.Rejected(err)
	case last && cause != dberror.Conflict: // A troubled server's answer to a commit is no proof that it failed.
		return err
	}
	return dberror.Transient(err)
}

// append adds the step's record. If the run's lock is held, it waits for that, so that the next try succeeds.
func (t *stepTx) append(ctx context.Context, a *store.Append) error {
	var at []pgtype.Timestamptz
	r := a.Record
	p := oneQuery(t.store.schema, func(q *db.Queries) error { return q.TuneStep(ctx, t.store.idleTimeout) }, func(q *db.Queries) ([]pgtype.Timestamptz, error) {
		return q.AppendStep(ctx, db.AppendStepParams{
			RunID: toUUID(a.Run), Epoch: a.Epoch, Seq: int32(r.Seq), Branch: r.Branch, Name: r.Name, Occurrence: int32(r.Occurrence), Value: string(r.Value), TookNs: int64(r.Took),
		})
	}, &at)
	p.exec(func(q *db.Queries) error { return q.AllowScans(ctx) })
	if err := p.send(ctx, t.tx); err != nil {
		return err
	} else if len(at) > 0 {
		a.Result, r.At = store.Written, at[0].Time
		return nil
	}
	if err := t.store.exchangeIn(ctx, t.tx, &store.Batch{Appends: []*store.Append{a}}); err != nil || a.Result != store.Busy {
		return err
	}
	p = &pipeline{schema: t.store.schema}
	p.exec(func(q *db.Queries) error { return q.WaitForLocks(ctx) })
	p.exec(func(q *db.Queries) error { return q.AwaitRun(ctx, toUUID(a.Run), a.Epoch) })
	return p.send(ctx, t.tx)
}

func (t *stepTx) Judge(err error) error {
	// A server that the step reached by another connection is like any service that it calls.
	failed := !t.busy() && t.tx.Conn().PgConn().TxStatus() == 'E'
	if cause := dberror.CauseOf(err); cause == dberror.Conflict || cause == dberror.Unavailable && failed {
		return dberror.Transient(err)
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
