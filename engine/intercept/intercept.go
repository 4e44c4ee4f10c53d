// Package intercept calls users' interceptors around a piece of work, so that whatever they do, the work
// is done at most once and is not misreported.
package intercept

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Next does the work that an interceptor wraps.
type Next = func(context.Context) error

// Chain is the interceptors of one kind of call, outermost first.
type Chain[Call any] struct {
	hooks  []func(context.Context, Call, Next) error
	logger *slog.Logger
}

// Chains is all of a client's interceptors.
type Chains struct {
	Start Chain[durabletype.StartCall]
	Send  Chain[durabletype.SendCall]
	Run   Chain[*durabletype.Identity]
	Step  Chain[durabletype.StepCall]
}

// Add puts a hook, unless it is nil, inside those that the chain has.
func (c *Chain[Call]) Add(hook func(context.Context, Call, Next) error, logger *slog.Logger) {
	if hook != nil {
		c.hooks, c.logger = append(c.hooks, hook), logger
	}
}

// Empty reports whether the chain has no interceptor.
func (c Chain[Call]) Empty() bool { return len(c.hooks) == 0 }

var (
	errSkipped = failure.Refuse(durabletype.ErrMisuse.Withf("an interceptor returned nil without calling next; to refuse, return an error"))
	errAgain   = failure.Refuse(durabletype.ErrMisuse.Withf("an interceptor called next twice, or after it had returned"))
	errForeign = failure.Refuse(durabletype.ErrMisuse.Withf("an interceptor gave next a context that is not derived from its own"))
)

// Do calls work inside the interceptors. It returns nil exactly if work was called and returned nil.
func (c Chain[Call]) Do(ctx context.Context, call Call, work Next) error {
	if c.Empty() {
		return work(ctx)
	}
	g := &guard{work: func(ctx context.Context) error { return Chain[Call]{c.hooks[1:], c.logger}.Do(ctx, call, work) }}
	panicked, err := failure.Call(func() error { return c.hooks[0](context.WithValue(ctx, g, g), call, g.next) })
	switch called := g.close(); {
	case !called && panicked != nil:
		return failure.Refuse(panicked)
	case !called:
		return cmp.Or(err, errSkipped)
	case panicked != nil && g.err == errUnfinished: //nolint:errorlint // It is the very value, which nothing wraps.
		panic(panicked.Message + "\n" + string(panicked.Details)) // The engine's own, which must not pass for the interceptor's.
	case panicked != nil:
		// The panic's text may quote a value, so only its stack is logged.
		c.logger.ErrorContext(ctx, "an interceptor panicked after calling next, whose outcome stands", "details", string(panicked.Details))
	case g.err != nil:
		return cmp.Or(err, g.err)
	case err != nil:
		c.logger.ErrorContext(ctx, "an interceptor returned an error after next had succeeded, which stands", "code", failure.Of(err).Code)
	}
	return g.err
}

// guard lets one interceptor do its work once.
type guard struct {
	work Next
	// mu is held during the work, which the interceptor may have put on another goroutine.
	mu             sync.Mutex
	called, closed bool
	err            error
}

func (g *guard) next(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.called || g.closed:
		return errAgain
	case ctx == nil || ctx.Value(g) == nil:
		return errForeign
	}
	g.called, g.err = true, errUnfinished
	g.err = g.work(ctx)
	return g.err
}

// errUnfinished is the outcome of work that never returned.
var errUnfinished = failure.Refuse(durabletype.ErrPanic.Withf("the intercepted call panicked, or its goroutine exited"))

// close waits for the work, if it has begun, and reports whether it had.
func (g *guard) close() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	return g.called
}

// Starting calls work inside the interceptors of starts, once start has the values that the context then carries.
// call says whether it is a child's or a schedule's, and gets the rest from start.
func (c *Chains) Starting(ctx context.Context, start *store.Start, call durabletype.StartCall, work Next) error {
	ctx = carry.Own.With(ctx, carry.Merge(carry.Own.From(ctx), start.Carried))
	if !c.Start.Empty() {
		if call.Schedule == "" && start.UID == "" {
			start.UID = store.NewID().String() // So that a span or an audit log can name the run.
		}
		call.UID, call.Workflow, call.Queue = names.Tidy(start.UID), start.Workflow, start.Queue
		call.By, call.Labels, call.Input = start.By, start.Labels, start.Input
	}
	return c.Start.Do(ctx, call, func(ctx context.Context) error {
		start.Carried = carry.Own.From(ctx)
		return work(ctx)
	})
}
