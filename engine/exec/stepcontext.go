package exec

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
)

// stepContext is how code inside a step finds its run.
type stepContext struct {
	context.Context
	branch  *Branch
	key     durabletype.Key
	attempt int
	inTx    bool
	// calling is set while its function may publish. It and publisher are guarded by the execution's mu.
	calling   bool
	publisher *steps.Publisher
}

type stepContextKey struct{}

func (c *stepContext) Value(key any) any {
	if key == (stepContextKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// ErrNotInStep refuses a context that is not a step's.
var ErrNotInStep = durabletype.ErrMisuse.Withf("the context did not come from a step")

func stepOf(ctx context.Context) (*stepContext, error) {
	if step, ok := ctx.Value(stepContextKey{}).(*stepContext); ok {
		return step, nil
	}
	return nil, ErrNotInStep
}

// StepKey returns the idempotency key of the step that ctx belongs to, and panics outside a step.
func StepKey(ctx context.Context) string {
	step, err := stepOf(ctx)
	if err != nil {
		panic(durabletype.ErrMisuse.Withf("StepKey was given a context that did not come from a step; pass it the one that the step's function gets"))
	}
	return step.branch.OperationID(step.key).String()
}

// StepAttempt numbers the attempt that ctx belongs to from 1, and is 0 outside a step.
func StepAttempt(ctx context.Context) int {
	step, err := stepOf(ctx)
	if err != nil {
		return 0
	}
	return step.attempt
}
