package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
)

// Order is what a customer buys.
type Order struct {
	Item    string
	Cents   int
	Address string
}

// Checkout returns the parcel's tracking number.
var Checkout = durable.Workflow[Order, string]{Name: "Checkout", Queue: "checkout"}

// The ways in which a checkout fails for good.
var (
	ErrOutOfStock    = &durable.Error{Code: "OUT_OF_STOCK", Message: "none is left"}
	ErrDeclined      = &durable.Error{Code: "DECLINED", Message: "the card was declined"}
	ErrUndeliverable = &durable.Error{Code: "UNDELIVERABLE", Message: "no carrier goes there"}
)

// Shop has what the steps call.
type Shop struct{ bank *Bank }

// Checkout reserves, charges and ships. If one of them fails, or the run is cancelled, it undoes
// those before, latest first.
func (s *Shop) Checkout(ctx durable.Context, order Order) (string, error) {
	// Not a defer: those also run when a waiting run leaves this process's memory.
	var undo []func(durable.Context) error
	compensate := func(cause error) (string, error) {
		for _, step := range slices.Backward(undo) {
			cause = errors.Join(cause, step(ctx.WithoutCancel()))
		}
		return "", cause
	}
	// With no limit on attempts, only an error from Refuse is final.
	insist := durable.Retry(durable.RetryPolicy{Delay: 100 * time.Millisecond, MaxDelay: time.Minute})

	if err := moveStock(ctx, "reserve", order.Item, -1, insist); err != nil {
		return "", err
	}
	undo = append(undo, func(ctx durable.Context) error { return moveStock(ctx, "restock", order.Item, +1, insist) })

	// A charge that a cancel interrupts may have gone through, so its undoing is noted first.
	// The run's uid is the payment's reference, which makes both calls safe to repeat.
	reference := ctx.UID()
	undo = append(undo, func(ctx durable.Context) error {
		return durable.Do(ctx, "refund", func(context.Context) error { return s.bank.Refund(reference) }, insist)
	})
	if err := durable.Do(ctx, "charge", func(context.Context) error { return s.bank.Charge(reference, order.Cents) }, insist); err != nil {
		return compensate(err)
	}

	// A parcel can't be called back, so from here on a cancel is refused.
	if err := ctx.Settle(); err != nil {
		return compensate(err)
	}
	tracking, err := durable.Step(ctx, "ship", func(ctx context.Context) (string, error) {
		return ship(durable.StepKey(ctx), order.Address)
	}, insist)
	if err != nil {
		return compensate(err)
	}
	return tracking, nil
}

// moveStock changes an item's count exactly once, since the change commits with the step's record.
func moveStock(ctx durable.Context, step, item string, change int, options ...durable.Option) error {
	return durable.TxDo(ctx, step, func(ctx context.Context, tx pgx.Tx) error {
		moved, err := tx.Exec(ctx, "UPDATE durable_examples.stock SET units = units + $2 WHERE item = $1 AND units + $2 >= 0", item, change)
		if err == nil && moved.RowsAffected() == 0 {
			return durable.Refuse(ErrOutOfStock)
		}
		return err
	}, options...)
}
