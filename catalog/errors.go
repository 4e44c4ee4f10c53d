package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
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

// refusedError is a failure that a step chose. A bare durabletype.Error is not one: it may be an engine's outage,
// which has to be retried.
type refusedError struct{ failure durabletype.Error }

func (e *refusedError) Error() string     { return FailureText(&e.failure) }
func (e *refusedError) Final() bool       { return true }
func (e *refusedError) ErrorCode() string { return e.failure.Code }

// Failure makes the coded error that a run or a step ends with.
func Failure(code, format string, args ...any) *durabletype.Error {
	return &durabletype.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// FailureText is a failure as Datalayer's services show it: "CODE: message".
func FailureText(failure *durabletype.Error) string { return failure.Code + ": " + failure.Message }

// Refusal is the error of [Refuse].
func Refusal(code, format string, args ...any) error {
	return RefusalOf(Failure(code, format, args...))
}

// RefusalOf is a [Refusal] that keeps the failure's details.
func RefusalOf(failure *durabletype.Error) error { return &refusedError{*failure} }

// AsRefusal returns the failure of the first [Refusal] in err's chain.
func AsRefusal(err error) (*durabletype.Error, bool) {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return new(refused.failure), true
	}
	return nil, false
}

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

// FailureOf is the failure that a step's error ends it with.
func FailureOf(err error) *durabletype.Error {
	if failure, ok := AsRefusal(err); ok {
		return failure
	}
	code := ""
	if coded, ok := errors.AsType[codedError](err); ok {
		code = coded.ErrorCode()
	}
	return &durabletype.Error{Code: cmp.Or(code, CodeStepFailed), Message: err.Error()}
}

// RetryAfter is the least delay that err asks for before a retry.
func RetryAfter(err error) time.Duration {
	if delaying, ok := errors.AsType[delayingError](err); ok {
		return delaying.RetryAfter()
	}
	return 0
}

// FieldError is a bad argument, or a bad field of a signal.
type FieldError struct {
	Field   string
	Problem string
	// Unknown lists the names that nothing takes, if that is the problem, and Given the known keys that came with them.
	Unknown, Given []string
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

// AllMissing joins the errors of [MissingSetting] into one that names every setting. It is nil if they all are.
func AllMissing(missing ...error) error {
	var messages []string
	for _, err := range missing {
		if err != nil {
			messages = append(messages, FailureOf(err).Message)
		}
	}
	if messages == nil {
		return nil
	}
	return Refusal(CodeNotConfigured, "%s", strings.Join(messages, "; "))
}

// RequireSetting is [MissingSetting] if the setting has no value, and otherwise nil.
func RequireSetting[T ~string](value T, setting, neededFor string) error {
	if value == "" {
		return MissingSetting(setting, neededFor)
	}
	return nil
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

// IsNotAttempted reports whether err came from [NotAttempted].
func IsNotAttempted(err error) bool {
	_, ok := errors.AsType[notAttemptedError](err)
	return ok
}
