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
	// Disagreed is set if the code differs from the journal, so that the run must be rehearsed.
	Disagreed bool
	// Release queues the run again, after a pause if Postpone is set.
	Release, Postpone bool
	// Position is where a released run stood, if that is known.
	Position *store.Position
	// Crashed counts the release as a lost worker, so that a step that always loses its connection can't loop for ever.
	Crashed bool
}

func (*Ending) Error() string { return "the execution is over" }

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
type Continuation struct {
	Workflow string
	Input    any
}

func (*Continuation) Error() string { return "continue as new" }

// SelfCancel is the error by which a body ends its run as cancelled.
type SelfCancel struct{ Reason string }

func (c *SelfCancel) Error() string { return "end as cancelled: " + c.Reason }

// startRoot calls the run's body.
func (x *Execution) startRoot() {
	input := x.input
	x.root, x.input = &Branch{x: x, replaying: x.journal.LastOperation > 0}, ""
	decode := func(into any) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.root.decode(input, into, durabletype.ErrBadValue, func() string { return "the run's input" })
	}
	var result any
	x.root.start(func() (err error) {
		result, err = x.body(x.root, decode)
		return err
	}, func(err error) { x.conclude(result, err) })
}

// conclude acts on what the body returned.
func (x *Execution) conclude(result any, err error) {
	if next, ok := errors.AsType[*Continuation](err); ok && next.Workflow != "" && next.Workflow != x.identity.Workflow {
		x.root.stallOn(durabletype.ErrMisuse.Withf("%s returned %s.ContinueAsNew, but a run can continue only as its own workflow; start %[2]s as a child instead",
			x.identity.Workflow, next.Workflow), "")
	}
	var ending Ending
	x.unlocked(func() { ending = endingOf(x.config.Coder, result, err) })
	if x.stall != nil {
		x.root.stop()
	}
	x.root.killBranches()
	if next := ending.Next; next != nil {
		var keptBytes int
		next.Unread, keptBytes = x.inbox.Unread()
		next.LastMessage, next.SpentBytes, next.SawCancel = x.inbox.LastSeq, x.inbox.Bytes-keptBytes, x.cancelShown
	}
	if x.confirmed {
		x.finish(ending)
	} else {
		x.returned = &ending
	}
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

// fail ends the run with a failure that its code can't catch.
func (x *Execution) fail(cause *durabletype.Error) {
	x.finish(Ending{Outcome: &store.Outcome{Failure: x.config.Coder.EncodeFailure(cause)}})
}

// Evict drops the execution from memory. The run itself is not affected.
func (x *Execution) Evict() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(Ending{})
}
