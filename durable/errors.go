package durable

import "github.com/datalayer/datalayer-durable/engine"

// Error is how a step's or a run's failure comes back: the first time, on replay, and in any
// process. errors.Is compares its Code. Declare your own codes as values, and return or wrap them:
//
//	var ErrDeclined = &durable.Error{Code: "DECLINED", Message: "the card was declined"}
//
// Any other error keeps its text and gets the code of [ErrFailed].
type Error = engine.Error

// Errors that steps, waits and runs end with.
var (
	// ErrFailed is the code of an error that had none.
	ErrFailed = engine.ErrFailed
	// ErrCancelled is returned by the operation that a cancel interrupted, and by all later ones.
	ErrCancelled = engine.ErrCancelled
	// ErrDeadline takes the place of ErrCancelled when the run's [Timeout] is what cancelled it.
	ErrDeadline = engine.ErrDeadline
	// ErrTimeout is a receive's, or a step attempt's, time running out.
	ErrTimeout = engine.ErrTimeout
	// ErrMayHaveRun is an at-most-once step that began, and whose outcome was lost.
	ErrMayHaveRun = engine.ErrMayHaveRun
	// ErrPanic has the stack in its Details.
	ErrPanic = engine.ErrPanic
	// ErrBadValue is a value that can't be stored exactly, or that doesn't decode as the type asked for.
	ErrBadValue = engine.ErrBadValue
	// ErrMismatch ends a run whose code no longer fits its journal. [Client.Retry] resumes it.
	ErrMismatch = engine.ErrMismatch
	// ErrQuarantined ends a run under which five workers in a row died. [Client.Retry] resumes it.
	ErrQuarantined = engine.ErrQuarantined
	// ErrInterrupted is the context.Cause of a step whose worker is giving up the run. What the
	// step then returns is not recorded.
	ErrInterrupted = engine.ErrInterrupted
	// ErrMisuse is a call made where it can't work, such as with a [Context] inside a step.
	ErrMisuse = engine.ErrMisuse
)

// Errors of calls.
var (
	// ErrInvalid is an argument that makes no sense. Nothing was stored.
	ErrInvalid = engine.ErrInvalid
	// ErrTooLarge is a value, or a run's history, past its limit.
	ErrTooLarge = engine.ErrTooLarge
	// ErrNotFound means that no run has the uid.
	ErrNotFound = engine.ErrNotFound
	// ErrUIDTaken means that the uid belongs to a run that the call can't stand for.
	ErrUIDTaken = engine.ErrUIDTaken
	// ErrEnded means that the run has ended, or that it is settled and refuses a cancel.
	ErrEnded = engine.ErrEnded
	// ErrConflict means that the run's state doesn't allow the call.
	ErrConflict = engine.ErrConflict
	// ErrSignalClosed refuses a signal that is [Signal.Once], or was sent with [Before], and can't count.
	ErrSignalClosed = engine.ErrSignalClosed
	// ErrUnavailable means that the database didn't answer in time. A write may have been stored all the
	// same: a start or a cancel is safe to repeat, and so is a signal that has an [IdempotencyKey].
	ErrUnavailable = engine.ErrUnavailable
)

// Refuse marks a step's error as one that trying again won't cure.
func Refuse(err error) error { return engine.Refuse(err) }
