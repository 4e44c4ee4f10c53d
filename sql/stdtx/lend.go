package stdtx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// Lender is a transaction of pgx that database/sql can work in. Like a pool's own, it gives its connection back when it ends.
type Lender struct {
	pgx.Tx
	conn    *stdlib.Conn
	release func() error
}

// Begin opens a transaction on a connection of the pool.
func Begin(ctx context.Context, pool *pgxpool.Pool, options pgx.TxOptions) (*Lender, error) {
	acquired, err := stdlib.GetPoolConnector(pool).Connect(ctx)
	if err != nil {
		return nil, err
	}
	l := &Lender{conn: acquired.(*stdlib.Conn), release: sync.OnceValue(acquired.Close)}
	if l.Tx, err = l.conn.Conn().BeginTx(ctx, options); err != nil {
		_ = l.release()
		return nil, err
	}
	return l, nil
}

// Commit implements [pgx.Tx].
func (l *Lender) Commit(ctx context.Context) error {
	defer func() { _ = l.release() }()
	return l.Tx.Commit(ctx)
}

// Rollback implements [pgx.Tx].
func (l *Lender) Rollback(ctx context.Context) error {
	defer func() { _ = l.release() }()
	return l.Tx.Rollback(ctx)
}

// Lend calls fn with a sql.Tx whose statements run in the transaction. Its Commit and Rollback go to ending,
// and never to the database. It is dead once fn has returned, and its rows and statements are closed.
func (l *Lender) Lend(ending driver.Tx, fn func(*sql.Tx) error) error {
	db := sql.OpenDB(lentConn{l.conn, ending})
	defer func() { _ = db.Close() }()
	tx, err := db.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return fn(tx)
}

// lentConn is a connection that is already in its transaction, and the connector of a sql.DB that has no other.
type lentConn struct {
	*stdlib.Conn
	ending driver.Tx
}

func (c lentConn) Connect(context.Context) (driver.Conn, error)                 { return c, nil }
func (lentConn) Driver() driver.Driver                                          { return stdlib.GetDefaultDriver() }
func (c lentConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return c.ending, nil }
func (lentConn) Close() error                                                   { return nil }
