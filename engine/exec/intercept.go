package exec

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is where an execution meets the interceptors of runs and of starts. A rehearsal comes to none of it.

// Turn calls execute, which does all that one claim does with the run, inside the interceptors of runs.
// execute's context ends with ctx, and has the run's values and the interceptors'. If they refuse, the run stalls.
func (x *Execution) Turn(ctx context.Context, cancelled bool, execute func(context.Context) *host.Ending) (ending *host.Ending) {
	ctx = carry.Own.With(ctx, x.carried)
	if x.config.Interceptors.Run.Empty() || x.carriedErr != nil { // It then stalls before its function is called.
		return execute(ctx)
	}
	executed := false
	err := x.config.Interceptors.Run.Do(ctx, &x.identity, func(inner context.Context) error {
		executed = true
		ending = execute(withValues{ctx, context.WithoutCancel(carry.Own.With(inner, x.carried))})
		return x.errorOf(ending)
	})
	if executed {
		return ending
	}
	if x.Evict(); ctx.Err() != nil {
		return &host.Ending{Release: true}
	}
	cause := failure.Of(err)
	if !errors.Is(cause, durabletype.ErrPanic) && !errors.Is(cause, durabletype.ErrMisuse) {
		cause = durabletype.ErrNotAllowed.Withf("an interceptor refused the run: %v", cause)
	}
	return &host.Ending{Stall: &host.Stall{Cause: cause, Cancelled: cancelled}}
}

// errorOf returns what the function failed or stalled with, if it did.
func (x *Execution) errorOf(ending *host.Ending) error {
	switch {
	case ending == nil:
	case ending.Stall != nil:
		return errors.Join(ending.Stall.Cause, durabletype.ErrStalled)
	case ending.Outcome != nil && ending.Outcome.Failure != "":
		return x.config.Coder.Failure(ending.Outcome.Failure)
	}
	return nil
}

// withValues is a context that also has the values of another, which never ends.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// Write commits a record through the host, without the execution's mu.
type Write = func(host.Host, *store.Record) (interrupted bool, err error)

// StartingChild returns write inside the interceptors of starts, which also give the child its values. It needs mu.
func (b *Branch) StartingChild(child *store.Start, write Write) Write {
	x := b.x
	return x.intercepted(write, func(ctx context.Context, work func(context.Context) error) error {
		return x.config.Interceptors.Starting(ctx, child, durabletype.StartCall{Parent: &x.identity}, work)
	})
}

// intercepted returns write inside a chain of interceptors, whose refusal is the operation's own error.
// Once it is called, nothing that they return counts.
func (x *Execution) intercepted(write Write, chain func(ctx context.Context, work func(context.Context) error) error) Write {
	ctx := x.ctx
	return func(h host.Host, record *store.Record) (interrupted bool, err error) {
		called := false
		refusal := chain(ctx, func(context.Context) error {
			called = true
			interrupted, err = write(h, record)
			if _, over := errors.AsType[*host.Ending](err); over {
				return durabletype.ErrInterrupted
			} else if err == nil && record.Failure != "" {
				return x.config.Coder.Failure(record.Failure)
			}
			return err
		})
		switch {
		case called:
			return interrupted, err
		case ctx.Err() != nil:
			return false, &host.Ending{Release: true} // A worker's stop is nobody's refusal.
		}
		return false, refusal
	}
}
