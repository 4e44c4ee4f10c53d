package api

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// A Backend may also implement the interfaces in this file. Where it doesn't, their routes answer 501.

// Repairer lets an operator intervene in a run.
type Repairer interface {
	// Pause stops a run at its next step boundary.
	Pause(ctx context.Context, req RunRequest) error
	// Resume lets a paused run go on.
	Resume(ctx context.Context, req RunRequest) error
	// Retry takes a failed or stalled run up again where it stopped.
	Retry(ctx context.Context, req RunRequest) error
	// Fork starts a new run with the history of another, up to a step.
	Fork(ctx context.Context, req ForkRequest) (wire.Run, error)
}

// Redoer is a Repairer whose Retry obeys [RunRequest.Redo]. No other is given a request that has it.
type Redoer interface {
	Repairer
	// ObeysRedo is never called. Having it is the promise.
	ObeysRedo()
}

// Restarter is a Backend that obeys [StartRequest.Again] and [SignalRequest.OrStart]. No other is given a request that has one.
type Restarter interface {
	// ObeysRestarts is never called. Having it is the promise.
	ObeysRestarts()
}

// Terminator lets an operator end a run that can't clean up.
type Terminator interface {
	// Terminate ends an open run at once as cancelled. It returns wire.ErrConflict if the run has ended.
	Terminate(ctx context.Context, req CancelRequest) error
}

// Accepter lets an operator settle the doubt that stalled a run.
type Accepter interface {
	// Accept has a stalled run go on. It returns wire.ErrConflict unless the stall is acceptable.
	Accept(ctx context.Context, req RunRequest) error
}

// RunRequest names the run that a command is for.
type RunRequest struct {
	Origin
	UID    string
	Reason string
	// Redo is for Retry. Unless it is nil, it names the failed operations to do again, which may be none.
	Redo []string
}

// ForkRequest asks for a copy of the run UID, named NewUID, that does Step and all after it again.
type ForkRequest struct {
	Origin
	UID    string
	NewUID string
	Step   string
	Reason string
}

// Watcher lets callers look into a run while it goes on.
type Watcher interface {
	// AwaitEnd returns nil once the run has ended or stalled, or an error once ctx has.
	AwaitEnd(ctx context.Context, uid string) error
	// State returns the value that the run last published under a name.
	State(ctx context.Context, uid, name string) (json.RawMessage, error)
	// Follow yields a stream's entries after an offset, until the run or ctx has ended.
	Follow(ctx context.Context, uid, name string, after int) iter.Seq2[wire.Event, error]
}

// Inspector answers an operator's further questions.
type Inspector interface {
	// Journal returns the page of a run's records before a position, or the latest page if that is zero.
	Journal(ctx context.Context, uid string, before int) (wire.Journal, error)
	// Throughput counts the runs that ended in each of the latest intervals.
	Throughput(ctx context.Context, interval time.Duration) (wire.Throughput, error)
	// Schedules lists the schedules by name.
	Schedules(ctx context.Context) ([]wire.Schedule, error)
}

// Wrapper is a Backend that forwards the optional methods to another. The API uses only the
// optional interfaces that both of them implement.
type Wrapper interface {
	Unwrap() Backend
}

// optional returns backend as a T, or else a refusal that says what the engine cannot do.
func optional[T any](backend Backend, what string) (T, error) {
	able, ok := supports[T](backend)
	if !ok {
		return able, wire.ErrUnsupported.Withf("this engine cannot %s", what)
	}
	return able, nil
}

// supports reports whether backend is a T, and so is each backend that it wraps.
func supports[T any](backend Backend) (T, bool) {
	able, ok := backend.(T)
	if wrapper, wraps := backend.(Wrapper); ok && wraps {
		_, ok = supports[T](wrapper.Unwrap())
	}
	return able, ok
}
