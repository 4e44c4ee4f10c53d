// Package stdtx converts between the transactions of database/sql and of pgx, so that the store knows only pgx's.
package stdtx

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Borrowed is a caller's transaction of database/sql. It passes for a [pgx.Tx], but only Use works.
type Borrowed struct {
	unusable
	Tx *sql.Tx
}

// noStatement gets an empty answer, even in a transaction that has failed.
const noStatement = "-- durable"

// Use calls fn with the transaction's connection, which fn must not keep.
//
// A sql.Tx has no Raw. But pgx's driver passes arguments on as they are, and pgx hands its connection to one that is a
// [pgx.QueryRewriter]. database/sql holds the connection's lock meanwhile, so not even a cancelled context ends the transaction under fn.
func (b Borrowed) Use(ctx context.Context, fn func(*pgx.Conn) error) error {
	v := &visit{fn: fn}
	_, err := b.Tx.ExecContext(ctx, noStatement, v)
	switch {
	case v.made:
		return cmp.Or(v.err, err)
	case errors.Is(err, sql.ErrTxDone):
		return durabletype.ErrMisuse.Withf("the transaction has already been committed or rolled back")
	case ctx.Err() != nil || errors.Is(err, driver.ErrBadConn):
		return cmp.Or(err, ctx.Err())
	}
	return durabletype.ErrMisuse.Withf("the transaction must be on the driver github.com/jackc/pgx/v5/stdlib; its driver answered: %v", err)
}

type visit struct {
	fn   func(*pgx.Conn) error
	made bool
	err  error
}

// RewriteQuery could save a round trip by failing, but the caller's tracer would report that.
func (v *visit) RewriteQuery(_ context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	switch v.made = true; {
	case conn.PgConn().IsBusy():
		v.err = durabletype.ErrMisuse.Withf("the rows of a query are still open in the transaction")
	case conn.PgConn().TxStatus() == 'I':
		v.err = durabletype.ErrMisuse.Withf("a statement has already ended the transaction")
	default:
		v.err = v.fn(conn)
	}
	return noStatement, nil, v.err
}

var errUnusable = durabletype.ErrMisuse.Withf("what SQLTx returns is only for the calls of package durable; use the *sql.Tx itself")

// unusable is a [pgx.Tx] that refuses everything. It embeds the interface because pgx may add methods to that.
type unusable struct{ pgx.Tx }

func (unusable) Begin(context.Context) (pgx.Tx, error)                   { return nil, errUnusable }
func (unusable) Commit(context.Context) error                            { return errUnusable }
func (unusable) Rollback(context.Context) error                          { return errUnusable }
func (unusable) Query(context.Context, string, ...any) (pgx.Rows, error) { return nil, errUnusable }
func (unusable) QueryRow(context.Context, string, ...any) pgx.Row        { return noResults{} }
func (unusable) SendBatch(context.Context, *pgx.Batch) pgx.BatchResults  { return noResults{} }
func (unusable) LargeObjects() pgx.LargeObjects                          { panic(errUnusable) }
func (unusable) Conn() *pgx.Conn                                         { panic(errUnusable) }

func (unusable) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return pgconn.CommandTag{}, errUnusable
}

func (unusable) Prepare(context.Context, string, string) (*pgconn.StatementDescription, error) {
	return nil, errUnusable
}

func (unusable) CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error) {
	return 0, errUnusable
}

type noResults struct{ pgx.BatchResults }

func (noResults) Scan(...any) error                { return errUnusable }
func (noResults) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, errUnusable }
func (noResults) Query() (pgx.Rows, error)         { return nil, errUnusable }
func (noResults) QueryRow() pgx.Row                { return noResults{} }
func (noResults) Close() error                     { return errUnusable }
