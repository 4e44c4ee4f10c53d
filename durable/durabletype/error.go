package durabletype

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
)

// Error is the form in which every failure is stored, and so the form in which it is seen.
type Error struct {
	// Code says what kind of failure this is. errors.Is compares codes and nothing else.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Step names the step that failed, if one did.
	Step string `json:"step"`
	// Details is any JSON that the failing code attached. A panic's is {"stack": "..."}.
	Details json.RawMessage `json:"details,omitempty"`
}

// Error returns the message, or else the code, after the name of the step that failed, if one did.
func (e *Error) Error() string {
	text := cmp.Or(e.Message, e.Code, ErrFailed.Code)
	if e.Step != "" {
		return "step " + e.Step + ": " + text
	}
	return text
}

// Is matches an error with the same code. Cancels and timeouts also match their context errors.
func (e *Error) Is(target error) bool {
	switch target {
	case context.Canceled:
		return e.Code == ErrCancelled.Code || e.Code == ErrInterrupted.Code
	case context.DeadlineExceeded:
		return e.Code == ErrDeadline.Code || e.Code == ErrTimeout.Code
	}
	other, ok := target.(*Error)
	return ok && other != nil && other.Code == e.Code
}

// Withf returns an error with e's code and a message of its own.
func (e *Error) Withf(format string, args ...any) *Error {
	return &Error{Code: e.Code, Message: fmt.Sprintf(format, args...)}
}

// The failures that the engine itself reports. Package durable documents each.
var (
	ErrFailed       = &Error{Code: "ERROR"}
	ErrCancelled    = &Error{Code: "CANCELLED", Message: "the run was cancelled"}
	ErrDeadline     = &Error{Code: "DEADLINE_EXCEEDED", Message: "the run passed its deadline"}
	ErrTimeout      = &Error{Code: "TIMEOUT", Message: "timed out"}
	ErrMayHaveRun   = &Error{Code: "MAY_HAVE_RUN", Message: "the step began, and its worker was lost before it finished"}
	ErrPanic        = &Error{Code: "PANIC"}
	ErrBadValue     = &Error{Code: "BAD_VALUE"}
	ErrMismatch     = &Error{Code: "JOURNAL_MISMATCH"}
	ErrQuarantined  = &Error{Code: "QUARANTINED"}
	ErrNotAllowed   = &Error{Code: "NOT_ALLOWED"}
	ErrStalled      = &Error{Code: "STALLED", Message: "the run is stalled"}
	ErrTerminated   = &Error{Code: "TERMINATED", Message: "the run was terminated"}
	ErrSkipped      = &Error{Code: "SKIPPED", Message: "the run was skipped, since its key had an open run or had used up its rate"}
	ErrInterrupted  = &Error{Code: "INTERRUPTED", Message: "this worker no longer executes the run"}
	ErrMisuse       = &Error{Code: "MISUSE"}
	ErrInvalid      = &Error{Code: "INVALID"}
	ErrTooLarge     = &Error{Code: "TOO_LARGE"}
	ErrNotFound     = &Error{Code: "NOT_FOUND", Message: "no such run"}
	ErrUIDTaken     = &Error{Code: "UID_TAKEN"}
	ErrEnded        = &Error{Code: "ENDED", Message: "the run has ended"}
	ErrConflict     = &Error{Code: "CONFLICT"}
	ErrSignalClosed = &Error{Code: "SIGNAL_CLOSED"}
	ErrTrimmed      = &Error{Code: "TRIMMED"}
	ErrRefused      = &Error{Code: "REFUSED", Message: "the workflow refused the update"}
	ErrUnavailable  = &Error{Code: "UNAVAILABLE"}
)
