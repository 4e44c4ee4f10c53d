package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// QueueLock locks a limited queue, and reads what admitting its runs needs.
type QueueLock struct {
	Queue string
	// Candidates are runs that need admission, on one of Routes, in no order and perhaps repeated. A store need read only
	// enough of the best to admit Room of them. Further asks for so many more, after an answer that fell short.
	Routes        []string
	Room, Further int

	Locked     bool
	Limits     durabletype.Limits
	Recent     []Admission
	Running    map[string]int // By key.
	Candidates []Candidate
}

// Admission counts runs that began no later than At.
type Admission struct {
	At   time.Time `json:"at"`
	Runs int       `json:"runs"`
}

// Candidate is a run that needs admission.
type Candidate struct {
	ID       ID
	Key      string
	Priority durabletype.Priority
	Since    time.Time
	Begun    bool
	// Unread makes it no run but a place in the order, after which the store may have left out candidates
	// that are as Begun: those of Key or, if that is empty, of any key.
	Unread bool
}
