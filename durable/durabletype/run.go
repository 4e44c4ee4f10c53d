package durabletype

import (
	"cmp"
	"encoding/json"
	"time"
)

// Identity is what never changes about a run.
type Identity struct {
	UID, Workflow, Queue string
	StartedBy            string
	StartedAt            time.Time
	Labels               map[string]string
}

// Summary is what a list shows of a run.
type Summary struct {
	UID, Workflow, Queue string
	Status               Status
	// Error is set if the run failed or was cancelled.
	Error *Error
	// Version is the application version that the run is pinned to, once a worker has claimed it.
	Version string
	// Executor is the ID of the worker that executes it now.
	Executor  string
	StartedBy string
	Labels    map[string]string
	Priority  Priority
	Key       string
	// ParentUID is set for a child, and ForkedFrom for a fork.
	ParentUID, ForkedFrom string
	// Previous is the uid under which the run that had this uid before can be read, if there was one.
	Previous string

	// WaitingOn holds "signal:<name>", "child:<id>", "retry:<step>" and like entries, one for each [Condition] but a timer: at most 32.
	WaitingOn []string
	// WakeAt is when its timer or its delay ends.
	WakeAt, Deadline time.Time
	// Unserved is set for an open run that no live worker could execute.
	Unserved bool
	Paused   bool
	// Stalled is set for a run that can't go on as it is. Its Status is then Waiting.
	Stalled *Stall
	// Cancel is set once a cancel is accepted. The run may still be cleaning up.
	Cancel *Cancellation
	// Crashes counts the workers lost under it since it last made progress.
	Crashes int
	// Round counts the times it has continued as new.
	Round int
	// Generation counts its adoptions and retries. Retired describes the latest 20.
	Generation int
	Retired    []Generation

	// UpdatedAt is when Status last changed, so for an ended run it is when it ended.
	CreatedAt, UpdatedAt time.Time
}

// Description is a run in full.
type Description struct {
	Summary
	Input, Result json.RawMessage
	// Encrypted is set if Input or Result is missing because this client's codec, or its lack of one, can't open it.
	// The description then comes with ErrBadValue.
	Encrypted bool
	// Conditions lists what would wake a waiting run: its timer, and at most 32 other things.
	Conditions []Condition
	// Interventions holds the latest 20, oldest first.
	Interventions []Intervention
	// Timeline holds the latest steps and signals.
	Timeline
}

// The kinds of Condition.
const (
	OnSignal = "signal"
	OnUpdate = "update"
	OnTimer  = "timer"
	OnChild  = "child"
	OnRetry  = "retry"
	// OnAnswer is the answer to an update that the run has called.
	OnAnswer = "answer"
	// OnLock is a lock, OnTurn the turn of a run that goes one at a time, and OnRate room under a key's rate.
	OnLock = "lock"
	OnTurn = "turn"
	OnRate = "rate"
)

// Condition is one of the things that would wake a waiting run.
type Condition struct {
	// Kind is one of the constants above.
	Kind string `json:"kind"`
	// Name is the signal's or update's name, the uid of the child or of the called run, or the step to retry. For a lock, a turn or a rate it is
	// the lock's or the workflow's name, a slash and the key.
	Name string `json:"name,omitempty"`
	// HeldBy is the uid of the run that has had a lock or a turn the longest.
	HeldBy string `json:"held_by,omitempty"`
	// Until is when a timer fires.
	Until time.Time `json:"until,omitzero"`
}

// Cancellation is an accepted request to stop a run.
type Cancellation struct {
	Reason string    `json:"reason,omitzero"`
	By     string    `json:"by,omitzero"`
	At     time.Time `json:"at"`
	// Expired is set when the run's deadline made the request.
	Expired bool `json:"expired,omitzero"`
	// Terminated is set if the run was ended at once, with no clean-up.
	Terminated bool `json:"terminated,omitzero"`
	// Skipped is set if the run found another in its turn, or no room under its rate, and was not to wait.
	Skipped bool `json:"skipped,omitzero"`
}

// Failure is the error that the cancelled run gets.
func (c *Cancellation) Failure() *Error {
	kind := ErrCancelled
	if c.Terminated {
		kind = ErrTerminated
	} else if c.Expired {
		kind = ErrDeadline
	} else if c.Skipped {
		kind = ErrSkipped
	}
	return kind.Withf("%s", cmp.Or(c.Reason, kind.Message))
}

// Generation is a retired stretch of a run's life.
type Generation struct {
	Number  int    `json:"number"`
	Version string `json:"version"`
	// Reason is "adopted" or "retried".
	Reason    string    `json:"reason"`
	By        string    `json:"by,omitzero"`
	RetiredAt time.Time `json:"retired_at"`
}
