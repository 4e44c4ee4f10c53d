package host

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Ending is what must be recorded of an execution that is over. The zero value is nothing.
type Ending struct {
	Outcome *store.Outcome
	// SelfCancel ends the run as cancelled though nobody asked.
	SelfCancel *SelfCancel
	// Next continues the run as new.
	Next *NextRound
	// Stall sets the run aside, for a cause that its code can't catch.
	Stall *Stall
	// Disagreed is set if the code differs from the journal, so that the run must be rehearsed.
	Disagreed bool
	// Release queues the run again, after a pause if Postpone is set.
	Release, Postpone bool
	// Position is where a released run stood, if that is known.
	Position *store.Position
	// Crashed counts the release as a lost worker, so that a step that always loses its connection can't loop for ever.
	Crashed bool
}

// Error lets a [Host] return an Ending as an error.
func (*Ending) Error() string { return "the execution is over" }

// Stall is why an execution can't go on.
type Stall struct {
	Cause *durabletype.Error
	// Doubt names what an operator may accept, if anything.
	Doubt string
	// Cancelled is set if the execution knew of a cancel.
	Cancelled bool
}

// NextRound is what a run takes along when it continues as new.
type NextRound struct {
	Input store.Payload
	// Of the messages up to LastMessage, the next round gets only those in Unread. SpentBytes is the size of the others.
	LastMessage, SpentBytes int
	Unread                  []int
	// SawCancel is set if the function was given the run's cancel as an error.
	SawCancel bool
}

// SelfCancel is the error by which a body ends its run as cancelled.
type SelfCancel struct{ Reason string }

// Error implements error.
func (c *SelfCancel) Error() string { return "end as cancelled: " + c.Reason }
