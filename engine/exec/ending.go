package exec

import (
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// Continuation is the error by which a body asks to be started again with a new input.
type Continuation struct {
	Workflow string
	Input    any
}

// Error implements error.
func (*Continuation) Error() string { return "continue as new" }

// startRoot calls the run's body.
func (x *Execution) startRoot() {
	input := x.input
	x.root, x.input = &Branch{x: x, cursor: x.journal.Root(), replaying: x.journal.LastOperation > 0}, ""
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
	var ending host.Ending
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

func endingOf(coder payload.Coder, result any, err error) (ending host.Ending) {
	var value store.Payload
	if next, ok := errors.AsType[*Continuation](err); ok {
		if value, err = coder.Encode(next.Input); err == nil {
			return host.Ending{Next: &host.NextRound{Input: value}}
		}
	} else if cancel, ok := errors.AsType[*host.SelfCancel](err); ok {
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
func (x *Execution) finish(ending host.Ending) {
	if x.ending == nil {
		x.ending = &ending
		x.root.kill()
		async.Offer(x.recheck, struct{}{})
	}
}

// fail ends the run with a failure that its code can't catch.
func (x *Execution) fail(cause *durabletype.Error) {
	x.finish(host.Ending{Outcome: &store.Outcome{Failure: x.config.Coder.EncodeFailure(cause)}})
}

// Evict drops the execution from memory. The run itself is not affected.
func (x *Execution) Evict() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(host.Ending{})
}
