package commit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

var (
	// ErrBusy, as a request's own error, has it tried again in a later transaction.
	ErrBusy = errors.New("another transaction holds a lock that it needs")
	// ErrClosed is the error of a request to a committer that has stopped.
	ErrClosed = durabletype.ErrUnavailable.Withf("the client is stopped")
)

// Request is one caller's work on its way through a [Committer]. It can be used again once Do has returned.
type Request[T any] struct {
	Work T
	// Size is roughly how many bytes it writes.
	Size int
	// Alone gives it a transaction of its own. The committer sets it if the request is large, or has failed others.
	Alone bool
	Err   error

	ctx                context.Context
	attempts, timeouts int
	// obstacle is why the latest attempt failed.
	obstacle atomic.Pointer[error]
	done     chan struct{}
}

func (r *Request[T]) begin(ctx context.Context) *Request[T] {
	if r.done == nil {
		r.done = make(chan struct{}, 1)
	}
	r.ctx, r.Err, r.attempts, r.timeouts = ctx, nil, 0, 0
	r.obstacle.Store(nil)
	return r
}

// finish hands the request back to its caller, who may reuse it at once.
func (r *Request[T]) finish(err error) {
	r.Err = err
	r.done <- struct{}{}
}

// shed finishes a request whose wait for a turn has left it little time. Otherwise, under overload, each turn would go
// to a caller who is about to give up, and none would ever hear an answer.
func (r *Request[T]) shed(waited time.Duration) bool {
	deadline, limited := r.ctx.Deadline()
	if !limited || time.Until(deadline) >= waited/3 {
		return false
	}
	r.finish(durabletype.ErrUnavailable.Withf("too many calls are waiting for a transaction of their own; try again"))
	return true
}

// unavailable explains why a request whose context has ended was given up.
func (r *Request[T]) unavailable() error {
	if obstacle := r.obstacle.Load(); obstacle != nil {
		return Unavailable(r.ctx, *obstacle)
	}
	return Unavailable(r.ctx, r.ctx.Err())
}

// Unavailable reports a store's failure, and also the caller's own cancel if that was the cause.
func Unavailable(ctx context.Context, cause error) error {
	err := durabletype.ErrUnavailable.Withf("the database did not answer: %v", cause)
	if ctx.Err() != nil {
		return callError{err, ctx.Err()}
	}
	return err
}

type callError struct {
	error
	context error
}

func (e callError) Unwrap() []error { return []error{e.error, e.context} }
