// Package wire holds the JSON shapes and the errors of the HTTP API. It depends only on
// package durabletype, so that clients can share it with the server.
package wire

import (
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Prefix is the path under which every route is served.
const Prefix = "/api/durable"

// Status is where a run stands.
type Status = durabletype.Status

// The statuses of a run. A caller should treat any other word as open.
const (
	Queued    = durabletype.Queued
	Running   = durabletype.Running
	Waiting   = durabletype.Waiting
	Completed = durabletype.Completed
	Failed    = durabletype.Failed
	Cancelled = durabletype.Cancelled
)

// Statuses lists every status, the open ones first.
func Statuses() []Status { return durabletype.Statuses() }

// Run is one run of a workflow. In a list it comes without Arguments, Result,
// Steps, WaitingOn, Signals and Interventions.
type Run struct {
	UID string `json:"uid"`
	// TaskUID always equals UID. Callers read both.
	TaskUID  string `json:"task_uid"`
	Workflow string `json:"workflow"`
	Queue    string `json:"queue"`
	Status   Status `json:"status"`
	// Arguments and Result stay raw, so that no number is rounded on the way.
	Arguments json.RawMessage `json:"arguments,omitzero"`
	Result    json.RawMessage `json:"result,omitzero"`
	Error     *Error          `json:"error"`
	// These are set if Arguments or Result is left out: in a brief answer, or because it is encrypted.
	ArgumentsOmitted *Omitted `json:"arguments_omitted,omitempty"`
	ResultOmitted    *Omitted `json:"result_omitted,omitempty"`
	// NoRetry says why a retry of this failed run would be refused, if that is certain.
	NoRetry string `json:"no_retry,omitempty"`

	Steps []Step `json:"steps,omitzero"`
	// StepsTruncated is true when Steps holds only the latest of a long history.
	StepsTruncated bool        `json:"steps_truncated,omitempty"`
	WaitingOn      []Condition `json:"waiting_on,omitzero"`
	Signals        []Signal    `json:"signals,omitzero"`
	// Interventions holds the latest 20, oldest first.
	Interventions []Intervention `json:"interventions,omitempty"`
	// Cancel is set from the moment a cancel is accepted, which is before the run has ended.
	Cancel *Cancellation `json:"cancel,omitempty"`
	Paused bool          `json:"paused,omitempty"`
	// Unserved is true for an open run that no live worker could execute.
	Unserved bool `json:"unserved,omitempty"`
	// Stalled is set for an open run that can't go on as it is. Its Status is then Waiting.
	Stalled *Stall `json:"stalled,omitempty"`

	ApplicationVersion string `json:"application_version"`
	// Generations are the stretches that an adoption or a retry has ended, oldest first.
	Generations []Generation `json:"generations,omitempty"`
	Executor    string       `json:"executor,omitempty"`
	Parent      string       `json:"parent,omitempty"`
	ForkedFrom  string       `json:"forked_from,omitempty"`
	StartedBy   string       `json:"started_by"`
	// Key is the one that the run was started with.
	Key    string            `json:"key,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Previous is the uid under which the run that had this uid before can be read, if there was one.
	Previous string `json:"previous,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Deadline  time.Time `json:"deadline,omitzero"`
}

// Error is why a run or a step failed.
type Error = durabletype.Error

// Stall is why an open run can't go on as it is. Code, Message, Step and Details are as in an [Error].
type Stall struct {
	Code    string          `json:"code"`
	Message string          `json:"message"`
	Step    string          `json:"step"`
	Details json.RawMessage `json:"details,omitempty"`
	// ApplicationVersion is the version that the run stalled on.
	ApplicationVersion string    `json:"application_version"`
	Since              time.Time `json:"since"`
	// Acceptable is true if the cause is a doubt, which an operator can settle by accepting it.
	Acceptable bool `json:"acceptable"`
}

// Cause returns what stalled the run, as an error.
func (s *Stall) Cause() *Error {
	return &Error{Code: s.Code, Message: s.Message, Step: s.Step, Details: s.Details}
}

// Step is one recorded operation of a run.
type Step struct {
	Name string `json:"name"`
	// Kind tells steps from waits, children and the like.
	Kind string `json:"kind"`
	// Branch is empty outside parallel work.
	Branch string `json:"branch,omitempty"`
	// Occurrence tells apart the operations that share a branch, kind and name.
	Occurrence int             `json:"occurrence"`
	Status     Status          `json:"status"`
	Attempts   int             `json:"attempts,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      *Error          `json:"error,omitempty"`
	StartedAt  time.Time       `json:"started_at,omitzero"`
	EndedAt    time.Time       `json:"ended_at,omitzero"`
	// Omitted is set if Result is left out.
	Omitted *Omitted `json:"omitted,omitempty"`
	// Position is that of its latest record. The journal's page before Position+1 ends with it.
	Position int `json:"position,omitempty"`
	// Earlier describes it as it was before each retry of the run that had it done again, oldest first.
	Earlier []Step `json:"earlier,omitempty"`
}

// The kinds of Condition.
const (
	OnSignal = durabletype.OnSignal
	OnUpdate = durabletype.OnUpdate
	OnTimer  = durabletype.OnTimer
	OnChild  = durabletype.OnChild
	OnRetry  = durabletype.OnRetry
	OnLock   = durabletype.OnLock
	OnTurn   = durabletype.OnTurn
	OnRate   = durabletype.OnRate
)

// Condition is one of the things that would wake a waiting run.
type Condition = durabletype.Condition

// Signal is a signal that a run accepted.
type Signal struct {
	Name    string          `json:"name"`
	Payload json.RawMessage `json:"payload,omitempty"`
	SentBy  string          `json:"sent_by"`
	SentAt  time.Time       `json:"sent_at"`
	// Omitted is set if Payload is left out.
	Omitted *Omitted `json:"omitted,omitempty"`
	// Unread is true while the run has not received it. One that has completed or been cancelled never will.
	Unread bool `json:"unread,omitempty"`
	// Update is true if it is an update's request.
	Update bool `json:"update,omitempty"`
}

// Action is something that a caller can do to a run.
type Action = durabletype.Action

// The actions of an [Intervention]. A fork is noted on the new run.
const (
	ActionPause     = durabletype.ActionPause
	ActionResume    = durabletype.ActionResume
	ActionRetry     = durabletype.ActionRetry
	ActionAccept    = durabletype.ActionAccept
	ActionFork      = durabletype.ActionFork
	ActionCancel    = durabletype.ActionCancel
	ActionTerminate = durabletype.ActionTerminate
	ActionTrigger   = durabletype.ActionTrigger
	ActionBackfill  = durabletype.ActionBackfill
)

// Intervention says who did something to a run or a schedule, when and why.
type Intervention struct {
	Action      Action    `json:"action"`
	Reason      string    `json:"reason"`
	RequestedBy string    `json:"requested_by"`
	RequestedAt time.Time `json:"requested_at"`
	// Error is what a retried or accepted run had failed or stalled with.
	Error *Error `json:"error,omitempty"`
}

// Cancellation is a cancel that a run accepted.
type Cancellation struct {
	Reason      string    `json:"reason"`
	RequestedBy string    `json:"requested_by"`
	RequestedAt time.Time `json:"requested_at,omitzero"`
	// Terminated is true if the run was ended at once, with no clean-up.
	Terminated bool `json:"terminated,omitempty"`
	// Expired is true if the run's deadline made the request, and Skipped if another run had its turn.
	Expired bool `json:"expired,omitempty"`
	Skipped bool `json:"skipped,omitempty"`
}

// Generation is a retired stretch of a run's life.
type Generation struct {
	Number             int    `json:"number"`
	ApplicationVersion string `json:"application_version"`
	// Reason is "adopted", by a worker of another version, or "retried".
	Reason    string    `json:"reason"`
	RetiredBy string    `json:"retired_by,omitempty"`
	RetiredAt time.Time `json:"retired_at"`
}
