package wire

import "encoding/json"

// OrStart is the run that a signal or an update starts, in the same commit, unless its uid has an open one.
type OrStart struct {
	Workflow string `json:"workflow"`
	// Queue is empty for the workflow's own queue.
	Queue     string          `json:"queue,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// Outcome is what has come of an update whose request is stored.
type Outcome string

// The outcomes of an update. Only Pending and Stalled can still change.
const (
	Replied Outcome = "replied"
	Refused Outcome = "refused"
	// Unanswered means that the run ended, or continued as new having received it, without answering.
	Unanswered Outcome = "unanswered"
	// Pending means that the wait ran out.
	Pending Outcome = "pending"
	// Stalled means that the run can't answer until it is repaired.
	Stalled Outcome = "stalled"
)

// Answer answers an update whose request is stored. So a workflow's refusal is never taken for a [Refusal], which is the API's.
type Answer struct {
	Outcome Outcome `json:"outcome"`
	// Reply is set if the workflow replied.
	Reply json.RawMessage `json:"reply,omitempty"`
	// Error is the workflow's refusal, why it will not answer, or what stalled it.
	Error *Error `json:"error,omitempty"`
	// IdempotencyKey is the request's, or else one that the server chose. A repeat with it delivers nothing more.
	IdempotencyKey string `json:"idempotency_key"`
}
