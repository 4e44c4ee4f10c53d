package durable

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/internal/lent"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql"
)

// Step calls fn and returns its outcome once that is stored. On replay it returns the stored outcome
// without calling fn. A crash before the outcome is stored has fn called again, with the same [StepKey],
// unless the step is [AtMostOnce]. The name may repeat, as in a loop.
//
// fn's context ends when the run is cancelled, when one of its timeouts passes, and when this worker
// loses the run. Step waits for fn to return in any case. The error is nil or an [*Error].
func Step[T any](ctx Context, name string, fn func(context.Context) (T, error), options ...Option) (T, error) {
	return runStep[T](ctx, steps.Step{Name: name, Run: func(ctx context.Context) (any, error) { return fn(ctx) }}, options)
}

// Do is [Step] for a function with no result.
func Do(ctx Context, name string, fn func(context.Context) error, options ...Option) error {
	_, err := runStep[struct{}](ctx, steps.Step{Name: name, Run: func(ctx context.Context) (any, error) { return nil, fn(ctx) }}, options)
	return err
}

// TxStep is a [Step] whose writes through tx commit together with its record, and so happen exactly
// once. tx is from the pool given to [New]. It is rolled back if fn fails; fn must not end it itself.
func TxStep[T any](ctx Context, name string, fn func(ctx context.Context, tx pgx.Tx) (T, error), options ...Option) (T, error) {
	var tx pgx.Tx
	return runStep[T](ctx, steps.Step{
		Name: name,
		Begin: func(ctx context.Context) (store.StepTx, error) {
			return beginStep(ctx, func(ctx context.Context, options pgx.TxOptions) (_ pgx.Tx, err error) {
				tx, err = StepClient(ctx).pool.BeginTx(ctx, options)
				return tx, err
			})
		},
		Run: func(ctx context.Context) (any, error) { return fn(ctx, lent.Tx{Tx: tx}) },
	}, options)
}

// TxDo is [TxStep] for a function with no result.
func TxDo(ctx Context, name string, fn func(ctx context.Context, tx pgx.Tx) error, options ...Option) error {
	_, err := TxStep(ctx, name, func(ctx context.Context, tx pgx.Tx) (*struct{}, error) { return nil, fn(ctx, tx) }, options...)
	return err
}

// beginStep has begin open the transaction of the step that ctx belongs to.
func beginStep(ctx context.Context, begin sql.Begin) (store.StepTx, error) {
	client := StepClient(ctx)
	if client.postgres == nil {
		return nil, errNeedsPostgres
	}
	return client.postgres.BeginStep(ctx, begin)
}

func runStep[T any](ctx Context, step steps.Step, options []Option) (T, error) {
	var result T
	s, err := gather(option.Step, options)
	if err == nil {
		step.Retry, step.Timeout, step.AtMostOnce, step.IgnoresCancel = s.Retry, s.Timeout, s.AtMostOnce, ctx.ignoresCancel
		step.Edit, step.TotalTimeout, step.ProgressTimeout = s.Edit, s.TotalTimeout, s.ProgressTimeout
		err = ctx.branch.Step(&step, &result)
	}
	return orZero(&result, err)
}

// StepKey returns, inside a step, a UUID that is the same on every attempt of that step, on any
// worker and version. Pass it to the services that the step calls as their idempotency key.
// It panics if ctx is not the one that the step was given, or derived from it.
func StepKey(ctx context.Context) string { return exec.StepKey(ctx) }

// StepAttempt returns, inside a step, the number of the attempt, from 1. A repeat after a crash
// has the same number.
func StepAttempt(ctx context.Context) int { return exec.StepAttempt(ctx) }

// StepClient returns, inside a step, the client that executes it, for signalling, starting or reading
// other runs. It returns nil outside a step.
func StepClient(ctx context.Context) *Client {
	client, _ := ctx.Value(clientKey{}).(*Client)
	return client
}

// Progress is a long step's note to its later attempts.
type Progress[T any] struct{}

// Save stores how far the step has come, and returns once that has committed.
func (Progress[T]) Save(ctx context.Context, progress T) error {
	return steps.SaveProgress(ctx, func() error { return exec.PublishInStep(ctx, store.PublishedProgress, "", progress) })
}

// Load returns what the step last saved, or the zero value.
func (Progress[T]) Load(ctx context.Context) (T, error) {
	var progress T
	client := StepClient(ctx)
	if client == nil {
		return progress, exec.ErrNotInStep
	}
	_, err := client.engine.LoadProgress(ctx, &progress)
	return orZero(&progress, err)
}
