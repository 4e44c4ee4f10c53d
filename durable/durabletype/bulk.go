package durabletype

import (
	"encoding/json"
	"time"
)

// BulkAction is what is done to each of many runs.
type BulkAction string

// The actions. Delete is for ended runs, Retry for failed ones or, if the filter has Stalled, for stalled ones, and the others for open runs.
const (
	BulkCancel    BulkAction = "cancel"
	BulkTerminate BulkAction = "terminate"
	BulkRetry     BulkAction = "retry"
	BulkPause     BulkAction = "pause"
	BulkResume    BulkAction = "resume"
	BulkSignal    BulkAction = "signal"
	BulkDelete    BulkAction = "delete"
)

// The limits of a bulk action.
const (
	DefaultBulkRate = 100
	MaxBulkRate     = MaxPage
	// MaxBulkPayload bounds a signal's payload, in bytes of JSON.
	MaxBulkPayload = 64 << 10
	// MaxBulkRefusals is how many refusals are described, and MaxBulks how many actions are listed.
	MaxBulkRefusals = 100
	MaxBulks        = 100
)

// BulkRequest says what to do to the runs that a filter selects.
type BulkRequest struct {
	// ID makes a start safe to repeat. An empty one gets a fresh one.
	ID     string
	Action BulkAction
	// All must be set for an empty filter, which is otherwise refused.
	All bool
	// Signal and Payload are for BulkSignal.
	Signal  string
	Payload json.RawMessage
	// Rate is the most runs that are acted on in a second: 100 by default, and at most 1,000.
	Rate int
	// By and Reason are recorded on each run.
	By, Reason string
}

// BulkState is where a bulk action stands.
type BulkState string

// The states. A preview is not stored.
const (
	BulkPreview   BulkState = "preview"
	BulkRunning   BulkState = "running"
	BulkStopped   BulkState = "stopped"
	BulkCompleted BulkState = "completed"
)

// Bulk is an action on many runs, and how far it has come.
type Bulk struct {
	ID     string
	Action BulkAction
	// Filter has only the statuses that the action is for.
	Filter                        Filter
	Signal, By, Reason, StoppedBy string
	Rate                          int
	State                         BulkState
	// Total is how many runs matched at the start. One that no longer does when its turn comes is neither Done nor Refused.
	Total, Done, Refused int
	// Refusals describes the first 100.
	Refusals             []BulkRefusal
	CreatedAt, UpdatedAt time.Time
}

// BulkRefusal says why a run was left as it was.
type BulkRefusal struct {
	UID    string `json:"uid"`
	Detail string `json:"detail"`
}

// BulkCall is a bulk action's turn for one run.
type BulkCall struct {
	Action        BulkAction
	UID, Workflow string
	// By names the caller and the bulk action.
	By, Reason string
	// Signal, Payload and IdempotencyKey are for BulkSignal.
	Signal         string
	Payload        json.RawMessage
	IdempotencyKey string
}
