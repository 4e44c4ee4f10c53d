package exec

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// callInTx is call inside a transaction. When it returns nil, the record has committed with it.
func (b *Branch) callInTx(ctx context.Context, s *steps.Step, record *store.Record, out any) error {
	x := b.x
	var called, interrupted bool
	err := x.ask(func(h host.Host) (err error) {
		interrupted, err = h.AppendInTx(ctx, s.Begin, func() (*store.Record, error) {
			x.mu.Lock()
			defer x.mu.Unlock()
			called = true
			if err := b.call(ctx, s, record, out); err != nil {
				return nil, err
			}
			b.ExitIfDead()
			x.number(record)
			return record, nil
		})
		return err
	})
	if !called && errors.Is(err, durabletype.ErrMisuse) {
		return b.callWithoutTx(ctx, *s, record, out, err)
	}
	if err == nil {
		b.recorded(record, interrupted)
	}
	return err
}

// callWithoutTx is callInTx on a store that has no transactions, where only a test's stub can succeed.
func (b *Branch) callWithoutTx(ctx context.Context, s steps.Step, record *store.Record, out any, reason error) error {
	s.Run = func(context.Context) (any, error) { return nil, failure.Refuse(reason) }
	if err := b.call(ctx, &s, record, out); err != nil {
		return err
	}
	b.ExitIfDead()
	b.Record(record)
	return nil
}
