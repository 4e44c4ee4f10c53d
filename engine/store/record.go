package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Record is one line of a run's journal.
type Record struct {
	// Seq rises with each record of a run. It may have gaps.
	Seq int `json:"seq"`
	durabletype.Key
	Phase Phase `json:"phase"`
	Outcome
	// Message is the Seq of the message that a wait took.
	Message int           `json:"message,omitzero"`
	Took    time.Duration `json:"took,omitzero"`
	At      time.Time     `json:"at"`
}

// Size is roughly the bytes that the record takes.
func (r *Record) Size() int { return len(r.Branch) + len(r.Name) + r.Outcome.Size() }

// Phase is what a [Record] says of its operation.
type Phase string

// The phases.
const (
	// PhaseBegun precedes the only attempt of an at-most-once step.
	PhaseBegun Phase = "begun"
	// PhaseStarted is the moment from which a step's total time counts, if that has a bound.
	PhaseStarted Phase = "started"
	// PhaseRetry is a failed attempt that another will follow. Its Value is the delay that its error asked for, if any.
	PhaseRetry Phase = "retry"
	// PhaseTimer is the moment from which a wait's timers count.
	PhaseTimer Phase = "timer"
	PhaseDone  Phase = "done"
	// PhaseReset undoes a failure, so that a retried run does the operation again. The code may then take another way.
	PhaseReset Phase = "reset"
	// PhaseVoid undoes an operation as if the run had never come to it, and gives back the signal in Message.
	PhaseVoid Phase = "void"
	// PhaseSet says that a step has set the state that Value names.
	PhaseSet Phase = "set"
)
