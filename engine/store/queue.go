package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// QueueLock locks a limited queue, and reads what admitting its runs needs.
type QueueLock struct {
	Queue string
	// Candidates are runs that need admission, on one of Routes, best first. There are at most Room of them, or, if
	// the queue has a PerKey limit, up to Room for each of up to Keys keys that sort from FromKey on.
	// Runs that have begun are selected in the same way, apart from those that have not.
	Routes     []string
	Room, Keys int
	FromKey    string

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
}
