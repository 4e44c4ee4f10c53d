package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Codes that any workflow can end with.
const (
	CodeCancelled     = "CANCELLED"
	CodeMayHaveRun    = "MAY_HAVE_RUN"
	CodeStepFailed    = "STEP_FAILED"
	CodeTimeout       = "TIMEOUT"
	CodePanic         = "PANIC"
	CodeInvalid       = "INVALID"
	CodeNotConfigured = "NOT_CONFIGURED"
)

var (
	// ErrCancelled is the cause of a step's context when its run was cancelled.
	ErrCancelled = errors.New("the run was cancelled")
	// ErrNoRun says that no run has the uid.
	ErrNoRun = errors.New("no such run")
	// ErrRunEnded says that the run has ended, or no longer takes the signal.
	ErrRunEnded = errors.New("the run has ended")
)

// Failure is why a run failed or was cancelled. As a step's error it is final.
type Failure struct {
	Code    string          `json:"code"`
	Message string          `json:"message"`
	Step    string          `json:"step,omitempty"`
	Details json.RawMessage `json:"details,omitempty"`
}

func (f *Failure) Error() string { return f.Code + ": " + f.Message }

// Final reports that a retry cannot help.
func (f *Failure) Final() bool { return true }

// ErrorCode is the code that the run fails with.
func (f *Failure) ErrorCode() string { return f.Code }

type finalError interface {
	error
	Final() bool
}

type codedError interface {
	error
	ErrorCode() string
}

type delayingError interface {
	error
	RetryAfter() time.Duration
}

// IsFinal reports whether retrying cannot help: the first error in err's chain with a method Final() bool says so.
// Likewise a method ErrorCode() string chooses the code that the run fails with, and RetryAfter() time.Duration
// postpones the retry.
func IsFinal(err error) bool {
	final, ok := errors.AsType[finalError](err)
	return ok && final.Final()
}

// FieldError is a bad argument, or a bad field of a signal.
type FieldError struct {
	Field   string
	Problem string
}

// BadField makes a [FieldError], as in BadField("timeout", "must be positive").
func BadField(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + " " + e.Problem
}

// Final reports that a retry cannot help.
func (e *FieldError) Final() bool { return true }

// ErrorCode is the code that the run fails with.
func (e *FieldError) ErrorCode() string { return CodeInvalid }

// MissingSetting says that something cannot be done until an environment variable is set.
func MissingSetting(setting, neededFor string) error {
	return Refusal(CodeNotConfigured, "%s is not set, and is needed for %s", setting, neededFor)
}

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }
func (e transientError) Final() bool   { return false }

// Transient makes err retried even if it calls itself final, for work that must never be dropped. Nil stays nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

type notAttemptedError struct{ error }

func (e notAttemptedError) Unwrap() error { return e.error }

// NotAttempted marks an error of an AtMostOnce step that certainly came before its effect, so Run may be retried.
func NotAttempted(err error) (Answer, error) { return Answer{}, notAttemptedError{err} }
