package durabletype

import "time"

// Action is something that a caller can do to a run or a schedule.
type Action string

// The actions that a run keeps a note of.
const (
	ActionPause     Action = "pause"
	ActionResume    Action = "resume"
	ActionRetry     Action = "retry"
	ActionAccept    Action = "accept"
	ActionCancel    Action = "cancel"
	ActionTerminate Action = "terminate"
	// ActionFork is noted on the new run.
	ActionFork Action = "fork"
)

// The actions that a schedule keeps a note of, besides a pause and a resume.
const (
	ActionTrigger  Action = "trigger"
	ActionBackfill Action = "backfill"
)

// Intervention says who did something to a run or a schedule, when and why.
type Intervention struct {
	Action Action    `json:"action"`
	By     string    `json:"by,omitzero"`
	Reason string    `json:"reason,omitzero"`
	At     time.Time `json:"at"`
	// Error is what a retried or accepted run had failed or stalled with. Its message is cut at 4 KiB, and it has no details.
	Error *Error `json:"error,omitzero"`
}
