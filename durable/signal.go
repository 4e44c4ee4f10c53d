package durable

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/internal/declared"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/messages"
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

// AnySignal is a [Signal] or an [Update] of any type.
type AnySignal interface {
	// untyped describes its messages, but for their value and address.
	untyped() messages.Signal
	value() declared.Value
}

func (s Signal[T]) untyped() messages.Signal {
	return messages.Signal{Name: s.Name, Once: s.Once, Shape: engine.ShapeOf(reflect.TypeFor[T]())}
}

func (Signal[T]) value() declared.Value { return declared.Of[T]() }

// Send stores a signal for an open run, and returns once that has committed. It refuses with [ErrInvalid] a name or a
// type that the workflow has not declared, if it declares any, and a type other than the one that the run is waiting for.
func (s Signal[T]) Send(ctx context.Context, client *Client, uid string, value T, options ...Option) error {
	return client.send(ctx, nil, s.untyped(), uid, value, options)
}

// SendTx is Send inside the caller's transaction. The run can record nothing until that ends.
func (s Signal[T]) SendTx(ctx context.Context, client *Client, tx pgx.Tx, uid string, value T, options ...Option) error {
	joined, err := client.join(tx)
	if err != nil {
		return err
	}
	return client.send(ctx, joined, s.untyped(), uid, value, options)
}

func (c *Client) send(ctx context.Context, tx store.Tx, signal messages.Signal, uid string, value any, options []Option) error {
	start, err := address(&signal, uid, value, options)
	if err != nil {
		return err
	}
	return c.engine.Signal(ctx, tx, signal, start)
}

// address completes a signal, and returns the start that goes with it, if any.
func address(signal *messages.Signal, uid string, value any, options []Option) (*store.Start, error) {
	s, err := gather(option.Send, options)
	signal.UID, signal.Value, signal.By, signal.Key, signal.Before, signal.Stored = uid, value, s.By, s.IdempotencyKey, s.Before, s.Stored
	return s.OrStart, cmp.Or(err, s.Problem)
}

// Forever is the timeout of a receive that has none.
const Forever time.Duration = 1<<63 - 1

// Receive returns the run's next signal of this name, waiting for it without holding a slot. If none
// was accepted within the timeout it returns [ErrTimeout], and a later one stays for the next receive.
func (s Signal[T]) Receive(ctx Context, timeout time.Duration) (T, error) {
	var value T
	return orZero(&value, receive(ctx, store.SignalTopic(s.Name), s.Into(&value), timeout))
}

func receive(ctx Context, topic string, message Case, timeout time.Duration) error {
	cases := []Case{message}
	if timeout != Forever {
		cases = append(cases, After(timeout))
	}
	winner, err := Race(ctx, topic, cases...)
	if err == nil && winner == 1 {
		return ops.TimedOut(ctx.branch, topic)
	}
	return err
}

// Into is the [Race] case that the next signal of this name meets. If it wins, the signal is received
// into *value; value may be nil.
func (s Signal[T]) Into(value *T) Case {
	if value == nil {
		return condition(ops.OnSignal(s.Name, nil))
	}
	return condition(ops.OnSignal(s.Name, value))
}
