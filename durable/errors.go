package durable

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
)

// Error is how a step's or a run's failure comes back: the first time, on replay, and in any
// process. errors.Is compares its Code. Declare your own codes as values, and return or wrap them:
//
//	var ErrDeclined = &durable.Error{Code: "DECLINED", Message: "the card was declined"}
//
// Any other error keeps its text and gets the code of [ErrFailed].
type Error = durabletype.Error

// Errors that steps, waits and runs end with.
var (
	// ErrFailed is the code of an error that had none.
	ErrFailed = durabletype.ErrFailed
	// ErrCancelled is returned by the operation that a cancel interrupted, and by all later steps and waits.
	ErrCancelled = durabletype.ErrCancelled
	// ErrDeadline takes the place of ErrCancelled when the run's [Timeout] is what cancelled it.
	ErrDeadline = durabletype.ErrDeadline
	// ErrTimeout is a receive's, a lock's, a step's or an attempt's time running out.
	ErrTimeout = durabletype.ErrTimeout
	// ErrMayHaveRun is an at-most-once step that began, and whose outcome was lost.
	ErrMayHaveRun = durabletype.ErrMayHaveRun
	// ErrPanic fails a step that panicked, and stalls a run whose function did. It has the stack in its Details.
	ErrPanic = durabletype.ErrPanic
	// ErrBadValue is a value that can't be stored exactly, or that doesn't decode as the type asked for.
	ErrBadValue = durabletype.ErrBadValue
	// ErrMismatch stalls a run whose code no longer fits its journal.
	ErrMismatch = durabletype.ErrMismatch
	// ErrQuarantined stalls a run under which five workers in a row died. [Client.Retry] resumes it.
	ErrQuarantined = durabletype.ErrQuarantined
	// ErrNotAllowed stalls a run that an [Interceptor] refused. [Client.Retry] asks again, and so does a new build.
	ErrNotAllowed = durabletype.ErrNotAllowed
	// ErrStalled is what [Run.Result] gives for a run that is open, but can't go on as it is. The error is
	// also its cause, such as ErrMismatch or ErrPanic. See [Stall].
	ErrStalled = durabletype.ErrStalled
	// ErrTerminated is the error of a run that [Client.Terminate] ended.
	ErrTerminated = durabletype.ErrTerminated
	// ErrSkipped takes the place of ErrCancelled in a run that [OneAtATime] skipped.
	ErrSkipped = durabletype.ErrSkipped
	// ErrInterrupted is the context.Cause of a step whose worker is giving up the run. What the
	// step then returns is not recorded.
	ErrInterrupted = durabletype.ErrInterrupted
	// ErrMisuse is a call made where it can't work, such as with a [Context] inside a step.
	ErrMisuse = durabletype.ErrMisuse
)

// Errors of calls.
var (
	// ErrInvalid is an argument that makes no sense. Nothing was stored.
	ErrInvalid = durabletype.ErrInvalid
	// ErrTooLarge is a value, or a run's history, past its limit.
	ErrTooLarge = durabletype.ErrTooLarge
	// ErrNotFound means that no run has the uid.
	ErrNotFound = durabletype.ErrNotFound
	// ErrUIDTaken means that the uid belongs to a run that the call can't stand for.
	ErrUIDTaken = durabletype.ErrUIDTaken
	// ErrEnded means that the run has ended, or that it is settled and refuses a cancel.
	ErrEnded = durabletype.ErrEnded
	// ErrConflict means that the run's state doesn't allow the call.
	ErrConflict = durabletype.ErrConflict
	// ErrSignalClosed refuses a signal that is [Signal.Once], or was sent with [Before], and can't count.
	ErrSignalClosed = durabletype.ErrSignalClosed
	// ErrTrimmed tells a reader that [Stream.Trim] has deleted items which it has not read.
	ErrTrimmed = durabletype.ErrTrimmed
	// ErrRefused is what [Update.Call] gives if the workflow refused. The error is also the one that it refused with.
	ErrRefused = durabletype.ErrRefused
	// ErrUnavailable means that the database didn't answer in time. A write may have been stored all the
	// same: a start or a cancel is safe to repeat, and so is a signal that has an [IdempotencyKey].
	ErrUnavailable = durabletype.ErrUnavailable
)

// Refuse marks a step's error as one that trying again won't cure.
func Refuse(err error) error { return engine.Refuse(err) }
