package exec

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// startRoot calls the run's body.
func (x *Execution) startRoot() {
	input := x.input
	x.root, x.input = &Branch{x: x, cursor: x.journal.Root(), replaying: x.journal.LastOperation > 0}, ""
	decode := func(into any) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.root.stallIfUnreadable("the values that the run carries", x.carriedErr)
		x.root.Decode(input, into, durabletype.ErrBadValue, func() string { return "the run's input" })
	}
	var result any
	x.root.start(func() (err error) {
		result, err = x.body(x.root, decode)
		return err
	}, func(err error) { x.conclude(result, err) })
}

// conclude acts on what the body returned.
func (x *Execution) conclude(result any, err error) {
	if next, ok := errors.AsType[*host.Continuation](err); ok && next.Workflow != "" && next.Workflow != x.identity.Workflow {
		x.root.StallOn(durabletype.ErrMisuse.Withf("%s returned %s.ContinueAsNew, but a run can continue only as its own workflow; start %[2]s as a child instead",
			x.identity.Workflow, next.Workflow), "")
	}
	var ending host.Ending
	x.unlocked(func() { ending = host.EndingOf(x.config.Coder, result, err) })
	if x.root.storeKept(); x.stall != nil {
		x.root.stop()
	}
	x.root.killBranches()
	if ending.Causes = x.sources.In(err); err == nil && ending.Outcome.Failure == "" {
		ending.Drained = host.DrainedAt(&x.journal, &x.inbox)
	}
	if next := ending.Next; next != nil {
		next.Leftover, next.Unanswered, next.SawCancel = x.inbox.Leftover(), x.inbox.MayLackAnswer(), x.cancelShown
	}
	if x.confirmed {
		x.finish(ending)
	} else {
		x.returned = &ending
	}
}

// finish ends the execution. Its branches unwind, and can record nothing more.
func (x *Execution) finish(ending host.Ending) {
	if x.ending == nil {
		if x.ending = &ending; ending.Drained != nil {
			ending.Drained.AfterRecord = max(x.issuedSeq, x.journal.LastSeq)
		}
		if x.root != nil {
			x.root.kill()
		}
		async.Offer(x.recheck, struct{}{})
	}
}

// Evict drops the execution from memory. The run itself is not affected.
func (x *Execution) Evict() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(host.Ending{})
}

// AwaitSteps returns once the steps that an execution's end has interrupted have returned, or when ctx ends.
func (x *Execution) AwaitSteps(ctx context.Context) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.alarm = (time.Time{}); x.active > 0 && ctx.Err() == nil; {
		x.awaitChange(ctx, nil)
	}
}
