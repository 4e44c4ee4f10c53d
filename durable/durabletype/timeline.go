package durabletype

import (
	"encoding/json"
	"strings"
	"time"
)

// Timeline is a page of a run's history, oldest first. Values over 16 KiB are left out, and marked so.
type Timeline struct {
	Steps []StepInfo
	// Signals holds the latest 1,000 that the run accepted.
	Signals []SignalInfo
	// Earlier, if not zero, is the position from which to read the page before this one.
	Earlier int
}

// StepInfo describes a step, wait, child start or mark. A step shows from its first record on.
type StepInfo struct {
	Key
	// Status is Running (at most once, and begun), Waiting (for a timer or a retry), Completed, Failed,
	// or Queued if a retry of the run will do it again.
	Status   Status
	Attempts int
	// Result is a step's result, a wait's winner or a child's id, uid and workflow.
	Result json.RawMessage
	// Omitted is set if Result is left out.
	Omitted *Omitted
	// Position is that of its latest record. The timeline's page before Position+1 ends with it.
	Position int
	// Error is the latest attempt's.
	Error *Error
	// StartedAt is when it began or, if a retry of the run had it done again, when it last did.
	StartedAt, UpdatedAt time.Time
	// Earlier describes it as it was before each such time, oldest first.
	Earlier []StepInfo
}

// SignalInfo describes an accepted signal.
type SignalInfo struct {
	Name, By string
	Value    json.RawMessage
	At       time.Time
	// Omitted is set if Value is left out.
	Omitted *Omitted
	// Update is set if it is an update's request.
	Update bool
	// Unread is set while no receive has taken it. In a run that has completed or been cancelled, none will.
	Unread bool
}

// Kind is the sort of operation that a record of the journal belongs to.
type Kind string

// The kinds of operation.
const (
	KindStep  Kind = "step"
	KindWait  Kind = "wait"
	KindChild Kind = "child"
	// KindMark covers operations with no user code: the time, a random seed, a patch, a published value.
	KindMark Kind = "mark"
	// KindCut is no operation: it lists the branches that were unfinished when their parent returned.
	KindCut Kind = "cut"
	// KindVerdict is no operation: it says how changed code was found to fit the records before it.
	KindVerdict Kind = "verdict"
	// KindAccepted is no operation: it is an operator's word that a doubt need not stall the run.
	KindAccepted Kind = "accepted"
)

// Key identifies an operation by where and what it is, not by its position, so that timing and
// changes to the code around it don't matter.
type Key struct {
	Branch     string `json:"branch,omitzero"`
	Kind       Kind   `json:"kind"`
	Name       string `json:"name"`
	Occurrence int    `json:"occurrence,omitzero"`
}

// Within reports whether the operation belongs to the branch at path, or to one below it.
func (k Key) Within(path string) bool {
	rest, ok := strings.CutPrefix(k.Branch, path)
	return ok && (rest == "" || rest[0] == '/')
}
