package effects

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// unlessStubbed is an effect on another run, or else the answer that a test has for its step. Only an update has a call,
// and a reply, which is what the stub's result must decode into.
func unlessStubbed(effect Effect, call *Update, reply any) Effect {
	return func(c Claim, record *store.Record) (interrupted bool, err error) {
		if c.Stub == nil {
			return effect(c, record)
		}
		ctx := c.Context
		if call != nil && !call.Forever {
			var stop func()
			ctx, stop = context.WithTimeoutCause(ctx, call.Timeout, errNoAnswer(call.UID))
			defer stop()
		}
		var result any
		stubbed := true
		answer := failure.Catch(func() (answer error) {
			result, answer = c.Stub(ctx, record.Name, func(context.Context) (any, error) { stubbed = false; return nil, nil })
			return answer
		})
		if !stubbed {
			return effect(c, record)
		}
		if cause := context.Cause(ctx); errors.Is(cause, durabletype.ErrTimeout) {
			answer = cause
		}
		var value store.Payload
		if coder := c.Runner.Coder; reply != nil && answer == nil {
			if value, answer = coder.Encode(result); answer == nil {
				answer = coder.Decode(value, reply)
			}
		} else if reply != nil && !isNoAnswer(answer) {
			value = refused
		}
		record.Phase = store.PhaseDone
		return together(len(value), func(t *transition.Txn, _ *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
			if answer != nil {
				cause := failure.Of(answer)
				if cause.Step = record.Name; value != refused {
					return nil, cause
				}
				*outcome = t.Failed(cause)
			}
			outcome.Value = value
			return nil, nil
		})(c, record)
	}
}

func isNoAnswer(err error) bool {
	return errors.Is(err, durabletype.ErrTimeout) || errors.Is(err, durabletype.ErrEnded) || errors.Is(err, durabletype.ErrNotFound)
}
