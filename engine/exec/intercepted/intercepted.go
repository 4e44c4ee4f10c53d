// Package intercepted is where an execution meets the interceptors of runs, starts and sends. A rehearsal comes to none of it.
package intercepted

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/intercept"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Turn calls execute, which does all that one claim does with the run, inside the interceptors of runs.
// execute's context ends with ctx, and has the run's values and the interceptors'. If they refuse, the run stalls.
func Turn(ctx context.Context, x *exec.Execution, cancelled bool, execute func(context.Context) *host.Ending) *host.Ending {
	carried, unreadable := x.Carried()
	ctx = carry.Own.With(ctx, carried)
	if x.Config().Interceptors.Run.Empty() || unreadable != nil { // A run whose values are unreadable stalls before its function is called.
		return execute(ctx)
	}
	return turn(ctx, x, cancelled, execute)
}

// turn is apart so that a run with no interceptor allocates nothing for them.
func turn(ctx context.Context, x *exec.Execution, cancelled bool, execute func(context.Context) *host.Ending) (ending *host.Ending) {
	config, carried, executed := x.Config(), carry.Own.From(ctx), false
	err := config.Interceptors.Run.Do(ctx, x.Identity(), func(inner context.Context) error {
		executed = true
		ending = execute(withValues{ctx, context.WithoutCancel(carry.Own.With(inner, carried))})
		return errorOf(config, ending)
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
func errorOf(config *host.Config, ending *host.Ending) error {
	switch {
	case ending == nil:
	case ending.Stall != nil:
		return errors.Join(ending.Stall.Cause, durabletype.ErrStalled)
	case ending.Outcome != nil && ending.Outcome.Failure != "":
		return config.Coder.Failure(ending.Outcome.Failure)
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

// Start returns write inside the interceptors of starts, which also give the child its values. Call it inside an operation.
func Start(b *exec.Branch, child *store.Start, write Write) Write {
	return Inside(b, write, func(ctx context.Context, chains *intercept.Chains, work intercept.Next) error {
		return chains.Starting(ctx, child, durabletype.StartCall{Parent: b.Identity()}, work)
	})
}

// Inside returns write inside a chain of interceptors, whose refusal is the operation's own error.
// Once it is called, nothing that they return counts. Call it inside an operation.
func Inside(b *exec.Branch, write Write, chain func(ctx context.Context, chains *intercept.Chains, work intercept.Next) error) Write {
	ctx, config := b.Turn()
	return func(h host.Host, record *store.Record) (interrupted bool, err error) {
		called := false
		refusal := chain(ctx, &config.Interceptors, func(context.Context) error {
			called = true
			interrupted, err = write(h, record)
			if _, over := errors.AsType[*host.Ending](err); over {
				return durabletype.ErrInterrupted
			} else if err == nil && record.Failure != "" {
				return config.Coder.Failure(record.Failure)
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
