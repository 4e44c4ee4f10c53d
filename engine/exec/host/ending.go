package host

import (
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Ending is what must be recorded of an execution that is over. The zero value is nothing.
type Ending struct {
	Outcome *store.Outcome
	// Causes has the Seq of each record whose error is part of a failed Outcome.
	Causes []int
	// Drained is set if the function returned a result straight after receives that timed out.
	Drained *Drained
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

// Unstorable is the ending of an execution whose verdict the codec refuses.
func Unstorable(err error, update *Update) *Ending {
	cause := durabletype.ErrMismatch.Withf("the rehearsal's verdict can't be stored: %v", err)
	return &Ending{Stall: &Stall{Cause: cause, Cancelled: update.Row.Cancel != nil}}
}

// Drained describes receives that are to be done again, in place of the ending, if a signal has come for one of them.
type Drained struct {
	// Timeouts has the latest first.
	Timeouts []journal.Timeout
	// AfterMessage is a Seq up to which no signal that they would take is unread, and AfterRecord the last that a record may have.
	AfterMessage, AfterRecord int
}

// DrainedAt describes the receives that timed out at a journal's end, if any did.
func DrainedAt(j *journal.Journal, inbox *journal.Inbox) *Drained {
	timeouts := j.LastTimeouts()
	if len(timeouts) == 0 {
		return nil
	}
	d := &Drained{Timeouts: timeouts, AfterMessage: inbox.LastSeq}
	for _, timeout := range timeouts {
		d.AfterMessage = min(d.AfterMessage, inbox.ReadUpTo(timeout.Topics))
	}
	return d
}

// Voids returns the records that undo as few of the receives as it takes to offer each a message, given those after AfterMessage.
func (d *Drained) Voids(messages []store.Message) (voids []store.Record) {
	unread, count := map[string]bool{}, 0
	for _, message := range messages {
		unread[message.Topic] = true
	}
	for i, timeout := range d.Timeouts {
		for _, topic := range timeout.Topics {
			if unread[topic] {
				unread[topic], count = false, i+1
			}
		}
	}
	for i, timeout := range d.Timeouts[:count] {
		voids = append(voids, store.Record{Seq: d.AfterRecord + 1 + i, Key: timeout.Key, Phase: store.PhaseVoid})
	}
	return voids
}

// NextRound is what a run takes along when it continues as new.
type NextRound struct {
	Input store.Payload
	journal.Leftover
	// Unanswered has the updates that the function has received, and may not have answered.
	Unanswered []store.Call
	// SawCancel is set if the function was given the run's cancel as an error.
	SawCancel bool
}

// SelfCancel is the error by which a body ends its run as cancelled.
type SelfCancel struct{ Reason string }

// Error implements error.
func (c *SelfCancel) Error() string { return "end as cancelled: " + c.Reason }

// Continuation is the error by which a body asks to be started again with a new input.
type Continuation struct {
	Workflow string
	Input    any
}

// Error implements error.
func (*Continuation) Error() string { return "continue as new" }

// EndingOf is the ending that a body asks for by what it returns.
func EndingOf(coder payload.Coder, result any, err error) (ending Ending) {
	var value store.Payload
	if next, ok := errors.AsType[*Continuation](err); ok {
		if value, err = coder.Encode(next.Input); err == nil {
			return Ending{Next: &NextRound{Input: value}}
		}
	} else if cancel, ok := errors.AsType[*SelfCancel](err); ok {
		ending.SelfCancel = cancel
	} else if err == nil {
		value, err = coder.Encode(result)
	}
	if ending.Outcome = (&store.Outcome{Value: value}); err != nil {
		ending.Outcome.Failure = coder.EncodeFailure(failure.Of(err))
	}
	return ending
}
