package durable

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/carry"
)

// Carried names a value that follows the work, such as a tenant, and gives its type.
//
// A start takes the values that its context has, and they are the run's for good: its steps, children, later
// rounds, retries and forks have them. A signal or an update takes its own, which never replace the run's, and
// are read with [Carried.OfSender] and [Carried.FromSender].
//
// They are stored as JSON, through the codec, up to 8 KiB in all. Nothing else of a context is stored.
// Carry what a credential can be looked up by, and not the credential.
type Carried[T any] struct{ Name string }

// With returns a context whose starts, sends and schedules carry the value.
func (c Carried[T]) With(ctx context.Context, value T) context.Context {
	return carry.Own.With(ctx, carry.Merge(carry.Own.From(ctx), carry.Values{c.Name: value}))
}

// As gives a child the value, in place of its parent's. On a start or a schedule it does what [Carried.With] does.
func (c Carried[T]) As(value T) Option {
	return Option{"As", option.ForRuns, func(s *settings) { s.Carried = carry.Merge(s.Carried, carry.Values{c.Name: value}) }}
}

// From returns the value in a step, an interceptor, or a context from [Carried.With].
// It gives [ErrNotFound] if there is none, and [ErrBadValue] if it is not a T.
func (c Carried[T]) From(ctx context.Context) (T, error) { return c.from(ctx, carry.Own) }

// FromSender is [Carried.OfSender] in a step. Its errors are those of [Carried.From].
func (c Carried[T]) FromSender(ctx context.Context) (T, error) { return c.from(ctx, carry.Sender) }

func (c Carried[T]) from(ctx context.Context, slot carry.Slot) (value T, _ error) {
	values := slot.From(ctx)
	if _, found := values[c.Name]; !found {
		return value, ErrNotFound.Withf("no value %q is carried here", c.Name)
	}
	err := carry.Read(values, c.Name, &value)
	return orZero(&value, err)
}

// Of returns the run's value, if it has one. One that is not a T stalls the run. It panics if the Context is misused.
func (c Carried[T]) Of(ctx Context) (value T, found bool) {
	found = must(ctx.branch.ReadCarried(carry.Own, c.Name, &value))
	return value, found
}

// OfSender is [Carried.Of] for the value that came with the signal or update of the branch's last receive, or of
// its last race that had such a case. If that ended otherwise, there is none. A new branch begins with its parent's.
func (c Carried[T]) OfSender(ctx Context) (value T, found bool) {
	found = must(ctx.branch.ReadCarried(carry.Sender, c.Name, &value))
	return value, found
}
