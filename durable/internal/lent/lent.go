// Package lent keeps a transactional step from ending the transaction that it is lent, and so from committing its writes apart from its record.
package lent

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

var (
	errOwnCommit   = durabletype.ErrMisuse.Withf("a transactional step commits its transaction when its function returns")
	errOwnRollback = durabletype.ErrMisuse.Withf("a transactional step rolls its transaction back when its function returns an error")
)

// Tx is a transaction of pgx that can't be ended.
type Tx struct{ pgx.Tx }

// Commit refuses.
func (Tx) Commit(context.Context) error { return errOwnCommit }

// Rollback refuses.
func (Tx) Rollback(context.Context) error { return errOwnRollback }

// Ending stands for the end of a transaction of database/sql.
type Ending struct{}

// Commit refuses.
func (Ending) Commit() error { return errOwnCommit }

// Rollback refuses.
func (Ending) Rollback() error { return errOwnRollback }
