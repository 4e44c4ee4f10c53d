package durable

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/internal/lent"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/stdtx"
)

// SQLTx lets a transaction of database/sql, and so of sqlx or GORM, be given to [Workflow.StartTx] and every other call
// of this package that takes a transaction. The result is good for nothing else. Those calls refuse with [ErrMisuse]
// a transaction that has ended, is in another database, or is not on the driver github.com/jackc/pgx/v5/stdlib.
func SQLTx(tx *sql.Tx) pgx.Tx {
	if tx == nil {
		return nil
	}
	return stdtx.Borrowed{Tx: tx}
}

// SQLStep is [TxStep] for code that uses database/sql. tx is from the pool given to [New] too, and can't be used after fn has returned.
func SQLStep[T any](ctx Context, name string, fn func(ctx context.Context, tx *sql.Tx) (T, error), options ...Option) (T, error) {
	var lender *stdtx.Lender
	return runStep[T](ctx, steps.Step{
		Name: name,
		Begin: func(ctx context.Context) (store.StepTx, error) {
			return beginStep(ctx, func(ctx context.Context, options pgx.TxOptions) (_ pgx.Tx, err error) {
				lender, err = stdtx.Begin(ctx, StepClient(ctx).pool, options)
				return lender, err
			})
		},
		Run: func(ctx context.Context) (result any, err error) {
			err = lender.Lend(lent.Ending{}, func(tx *sql.Tx) (err error) {
				result, err = fn(ctx, tx)
				return err
			})
			return result, err
		},
	}, options)
}

// SQLDo is [SQLStep] for a function with no result.
func SQLDo(ctx Context, name string, fn func(ctx context.Context, tx *sql.Tx) error, options ...Option) error {
	_, err := SQLStep(ctx, name, func(ctx context.Context, tx *sql.Tx) (*struct{}, error) { return nil, fn(ctx, tx) }, options...)
	return err
}
