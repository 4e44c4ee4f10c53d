package host

import (
	"context"
	"log/slog"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/intercept"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
)

// StepFunc is a step's code.
type StepFunc = func(ctx context.Context) (any, error)

// Config is what the executions of one worker share.
type Config struct {
	// Build identifies the code. A run whose records this build has reached before must replay exactly.
	Build    string
	Coder    payload.Coder
	Observer durabletype.Observer
	Logger   *slog.Logger
	// Interceptors are the user's.
	Interceptors intercept.Chains
	// StepContext has the values that each step's context carries.
	StepContext context.Context
	// StepGrace and AtMostOnceGrace are how long a drain waits for steps in flight.
	StepGrace, AtMostOnceGrace time.Duration
	// Intercept, if set, is called in place of each step's function. It is for tests.
	Intercept func(ctx context.Context, step string, run StepFunc) (any, error)
}
