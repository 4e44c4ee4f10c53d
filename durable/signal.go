package durable

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Signal names a message that can be sent to a run, and gives its type. A run's signals are buffered
// until it receives them, in the order they were accepted, each once.
type Signal[T any] struct {
	Name string
	// Once is for decisions: only the first is accepted. A second gets [ErrSignalClosed], as does one
	// sent to a run that is cancelled or settled.
	Once bool
}

// AnySignal is a [Signal] of any type.
type AnySignal interface {
	untyped() Signal[json.RawMessage]
	check(payload json.RawMessage) error
	shape() string
}

func (s Signal[T]) untyped() Signal[json.RawMessage]  { return Signal[json.RawMessage](s) }
func (Signal[T]) check(payload json.RawMessage) error { return checkJSON[T](payload) }
func (Signal[T]) shape() string                       { return engine.ShapeOf(reflect.TypeFor[T]()) }

// Send stores a signal for an open run, and returns once that has committed. It refuses with [ErrInvalid] a name or a
// type that the workflow has not declared, if it declares any, and a type other than the one that the run is waiting for.
func (s Signal[T]) Send(ctx context.Context, client *Client, uid string, value T, options ...Option) error {
	return s.send(ctx, client, nil, uid, value, s.shape(), options)
}

// SendTx is Send inside the caller's transaction. The run can record nothing until that ends.
func (s Signal[T]) SendTx(ctx context.Context, client *Client, tx pgx.Tx, uid string, value T, options ...Option) error {
	joined, err := client.join(tx)
	if err != nil {
		return err
	}
	return s.send(ctx, client, joined, uid, value, s.shape(), options)
}

func (s Signal[T]) send(ctx context.Context, client *Client, tx store.Tx, uid string, value T, shape string, options []Option) error {
	set, err := gather(verbSend, options)
	if err != nil {
		return err
	}
	return client.engine.Signal(ctx, tx, engine.Signal{
		UID: uid, Name: s.Name, Value: value, Shape: shape, By: set.By, Key: set.idempotencyKey, Once: s.Once, Before: set.before,
	})
}

// Forever is the timeout of a receive that has none.
const Forever time.Duration = 1<<63 - 1

// Receive returns the run's next signal of this name, waiting for it without holding a slot. If none
// was accepted within the timeout it returns [ErrTimeout], and a later one stays for the next receive.
func (s Signal[T]) Receive(ctx Context, timeout time.Duration) (T, error) {
	var value T
	cases := []Case{s.Into(&value)}
	if timeout != Forever {
		cases = append(cases, After(timeout))
	}
	winner, err := Race(ctx, store.SignalPrefix+s.Name, cases...)
	if err == nil && winner == 1 {
		err = ops.TimedOut(ctx.branch, s.Name)
	}
	return orZero(&value, err)
}

// Into is the [Race] case that the next signal of this name meets. If it wins, the signal is received
// into *value; value may be nil.
func (s Signal[T]) Into(value *T) Case {
	if value == nil {
		return condition(ops.OnSignal(s.Name, nil))
	}
	return condition(ops.OnSignal(s.Name, value))
}
