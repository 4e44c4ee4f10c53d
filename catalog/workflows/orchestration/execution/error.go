package execution

import "fmt"

// Code classifies an Error.
type Code string

// The codes that this service records.
const (
	WorkerRejected       Code = "worker_rejected"
	WorkerUnreachable    Code = "worker_unreachable"
	LeaseExpired         Code = "lease_expired"
	UnsupportedOperation Code = "unsupported_operation"
	InvalidTransition    Code = "invalid_transition"
	InvalidCommand       Code = "invalid_command"
	Conflict             Code = "conflict"
	NotFound             Code = "not_found"
	PermissionDenied     Code = "permission_denied"
	ContextUnavailable   Code = "context_unavailable"
	ContextExpired       Code = "context_expired"
	BudgetExhausted      Code = "budget_exhausted"
	DeadlineExceeded     Code = "deadline_exceeded"
	DepthExceeded        Code = "depth_exceeded"
	FanOutExceeded       Code = "fan_out_exceeded"
	ApprovalDenied       Code = "approval_denied"
	ApprovalTimedOut     Code = "approval_timed_out"
	Internal             Code = "internal"
)

// Known reports whether c is one of the canonical codes, which are all that ai-agents reads.
func (c Code) Known() bool {
	switch c {
	case WorkerRejected, WorkerUnreachable, LeaseExpired, UnsupportedOperation, InvalidTransition, InvalidCommand,
		Conflict, NotFound, PermissionDenied, ContextUnavailable, ContextExpired, BudgetExhausted, DeadlineExceeded,
		DepthExceeded, FanOutExceeded, ApprovalDenied, ApprovalTimedOut, Internal:
		return true
	}
	return false
}

// The two budgets that a BudgetExhausted error names in its details.
const (
	PlatformBudget = "platform"
	ModelBudget    = "model"
)

// Error is the canonical error record.
type Error struct {
	Code      Code   `json:"code"`
	Message   string `json:"message"`
	Retryable bool   `json:"retryable"`
	Source    Text   `json:"source"`
	Details   Data   `json:"details"`
}

// Errorf returns an error from this service that is not retryable.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Source: "durable"}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// From sets the error's source and returns it.
func (e *Error) From(source Text) *Error {
	e.Source = source
	return e
}

// With sets the error's details and returns it.
func (e *Error) With(details Data) *Error {
	e.Details = details
	return e
}

// Transient marks the error retryable and returns it.
func (e *Error) Transient() *Error {
	e.Retryable = true
	return e
}

// Has reports whether e is an error with that code. e may be nil.
func (e *Error) Has(code Code) bool { return e != nil && e.Code == code }

// Exhausted reports whether e says that the named budget ran out. e may be nil.
func (e *Error) Exhausted(budget string) bool {
	return e.Has(BudgetExhausted) && e.Details["budget"] == budget
}
