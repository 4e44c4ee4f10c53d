package exec

import (
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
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
	// Release queues the run again, after a pause if Postpone is set.
	Release, Postpone bool
	// Crashed counts the release as a lost worker, so that a step that always loses its connection can't loop for ever.
	Crashed bool
}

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
	// Of the messages up to LastMessage, those in Unread are kept, and the others, of SpentBytes in all, are not.
	LastMessage, SpentBytes int
	Unread                  []int
	// SawCancel is set if the function was given the run's cancel as an error.
	SawCancel bool
}

// Continuation is the error by which a body asks to be started again with a new input.
type Continuation struct{ Input any }

func (*Continuation) Error() string { return "continue as new" }

// SelfCancel is the error by which a body ends its run as cancelled.
type SelfCancel struct{ Reason string }

func (c *SelfCancel) Error() string { return "end as cancelled: " + c.Reason }

// startRoot calls the run's body.
func (x *Execution) startRoot() {
	input := x.input
	x.root, x.input = &Branch{x: x, replaying: x.journal.LastSeq > 0}, ""
	var result any
	x.root.start(func() (err error) {
		result, err = x.body(x.root, func(into any) error { return x.config.Coder.Decode(input, into) })
		return err
	}, func(err error) {
		if cause, ok := errors.AsType[*durabletype.Error](err); ok && cause.Is(durabletype.ErrPanic) && cause.Step == "" {
			x.finish(Ending{Stall: &Stall{Cause: cause, Cancelled: x.cancel != nil}})
		}
		var ending Ending
		x.unlocked(func() { ending = endingOf(x.config.Coder, result, err) })
		x.finish(ending)
		if next := ending.Next; next != nil {
			var keptBytes int
			next.Unread, keptBytes = x.inbox.Unread()
			next.LastMessage, next.SpentBytes, next.SawCancel = x.inbox.LastSeq, x.inbox.Bytes-keptBytes, x.cancelShown
		}
	})
}

func endingOf(coder payload.Coder, result any, err error) (ending Ending) {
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

// finish ends the execution. Its branches unwind, and can record nothing more.
func (x *Execution) finish(ending Ending) {
	if x.ending == nil {
		x.ending = &ending
		x.root.kill()
		async.Offer(x.recheck, struct{}{})
	}
}

// halt ends the run with a failure that its code can't catch.
func (x *Execution) halt(cause *durabletype.Error) {
	if cause.Is(durabletype.ErrMismatch) {
		x.finish(Ending{Stall: &Stall{Cause: cause, Cancelled: x.cancel != nil}})
	}
	x.finish(Ending{Outcome: &store.Outcome{Failure: x.config.Coder.EncodeFailure(cause)}})
}

// Evict drops the execution from memory. The run itself is not affected.
func (x *Execution) Evict() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(Ending{})
}
