package sql

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/stdtx"
)

// borrowedTx is a [joinedTx] of database/sql.
type borrowedTx struct {
	store *Store
	tx    stdtx.Borrowed
}

func (t borrowedTx) Exchange(ctx context.Context, batch *store.Batch, _ bool) error {
	return t.tx.Use(ctx, func(conn *pgx.Conn) error {
		if err := t.store.checkDatabase(ctx, conn); err != nil {
			return err
		}
		return t.store.exchangeIn(ctx, conn, batch)
	})
}

// checkDatabase refuses a connection to another database than the store's. If that had our schema too, a write would
// succeed, and none of our workers would see it. Only the servers can tell, since one may have many addresses.
func (s *Store) checkDatabase(ctx context.Context, conn *pgx.Conn) error {
	const key = "datalayer-durable: checked by"
	notes := conn.PgConn().CustomData()
	if notes[key] == s.origin {
		return nil
	}
	identify := func(q *db.Queries) (db.IdentifyDatabaseRow, error) { return q.IdentifyDatabase(ctx) }
	var theirs db.IdentifyDatabaseRow
	if err := oneQuery(s.schema, nil, identify, &theirs).send(ctx, conn); err != nil {
		return err
	}
	ours := s.database.Load()
	if ours == nil || *ours != theirs { // Our server may have restarted since we asked.
		found, err := fetch(ctx, s.schema, s.pool, nil, identify)
		if err != nil {
			return err
		}
		ours = &found
		s.database.Store(ours)
	}
	switch {
	case theirs.Name != ours.Name:
		return durabletype.ErrMisuse.Withf("the transaction is in the database %q, and the client's runs are in %q", theirs.Name, ours.Name)
	case theirs != *ours:
		return durabletype.ErrMisuse.Withf("the transaction is on another server than the client's runs")
	}
	notes[key] = s.origin
	return nil
}
