package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/probation"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// lastWriteTimeout bounds a stopping worker's try at recording what became of a run.
const lastWriteTimeout = time.Second

// drive sees a claim through: until its execution parks, ends, or is given up.
func (c *claim) drive() {
	defer c.close()
	c.ctx, c.end = context.WithCancel(c.worker.working)
	defer c.end()
	ending := c.takeTurn()
	// What is left is the engine's work, not the workflow's.
	c.share.Release()
	c.slot.Release()
	close(c.done)
	if ending != nil && !c.completeUnchanged(ending) {
		c.record(ending)
	}
}

// takeTurn loads the run and executes it. It returns nil if the run has parked.
func (c *claim) takeTurn() *host.Ending {
	w := c.worker
	if err := c.loadRest(&c.load, &c.claimed); err != nil {
		if c.execution != nil {
			c.execution.Evict()
		}
		return endingOf(err)
	}
	if c.insert != nil {
		c.claimed.Now, c.execution = c.insert.CreatedAt, w.newExecution(&c.insert.Run)
		c.claimed.Row, c.insert = c.insert.Stored().Row, nil
	} else if c.load.lookup != nil {
		c.execution, c.load.lookup = w.newExecution(c.load.lookup.Run), nil
	}
	c.latest.Store(&c.claimed.Row)
	c.publisher.lastOffset = c.claimed.Row.StreamItems
	if observer := w.engine.Observer; observer != nil {
		observer.Claimed(c.execution.Identity(), c.waited, c.claimed.Row.Crashes > 0 && c.claimed.Row.Crashed())
	}
	ending := intercepted.Turn(c.ctx, c.execution, c.claimed.Row.Cancel != nil, c.execute)
	if ending != nil && (ending.Outcome != nil || ending.Next != nil) && len(c.seen.Load().Row.Tickets) > 0 {
		c.execution.AwaitSteps(c.worker.keeping) // The ending passes its locks and its turn on.
	}
	return ending
}

// completeUnchanged is the short way to record the commonest ending: a result.
func (c *claim) completeUnchanged(ending *host.Ending) bool {
	return ending.Outcome != nil && ending.Outcome.Failure == "" && ending.Drained == nil &&
		c.worker.engine.CompleteUnchanged(c.ctx, c.latest.Load(), ending.Outcome.Value)
}

func (c *claim) execute(ctx context.Context) *host.Ending {
	c.ctx = ctx
	c.host = probation.Host(ctx, c, &c.claimed, c.worker.options.Probation) // Its timer reads c.ctx.
	ending := c.resume(&c.claimed)
	for last := (rehearsals{}); ending != nil && ending.Disagreed; {
		ending = c.rehearse(&last)
	}
	return ending
}

func (c *claim) resume(update *host.Update) *host.Ending {
	x := c.execution
	// A drain must be able to cut short a write that waits for a store that is away.
	defer context.AfterFunc(c.worker.keeping, func() { x.Drain(c.ctx); c.end() })()
	return x.Resume(c.ctx, c.host, c.show(update), c.changed)
}

func (w *Worker) newExecution(run *store.Run) *exec.Execution {
	return exec.New(&w.options.Executions, w.options.Bodies[run.Workflow], run)
}

// record commits an execution's ending. If it can't, the sweep recovers the run.
func (c *claim) record(ending *host.Ending) {
	var apply func(*transition.Txn, *transition.Run)
	size := 0
	switch {
	case ending.Outcome != nil:
		apply, size = func(t *transition.Txn, r *transition.Run) { end(t, r, ending, c.worker.build()) }, ending.Outcome.Size()
	case ending.Next != nil:
		apply, size = func(t *transition.Txn, r *transition.Run) { continueAsNew(t, r, ending.Next, c.worker.build()) }, len(ending.Next.Input)
	case ending.Stall != nil:
		apply = func(t *transition.Txn, r *transition.Run) { c.stall(t, r, ending.Stall) }
	case ending.Crashed:
		apply = c.worker.options.Quarantine.Recover
	case ending.Postpone:
		apply = func(t *transition.Txn, r *transition.Run) { t.Postpone(r, transition.PollInterval) }
	case ending.Release:
		apply = func(t *transition.Txn, r *transition.Run) {
			t.Requeue(r)
			r.Position, r.LoadBytes = cmp.Or(ending.Position, r.Position), c.lackedBytes
		}
	default:
		return
	}
	next := func(t *transition.Txn, r *transition.Run) (transition.Stage, error) { apply(t, r); return nil, nil }
	if ending.Drained != nil {
		next = unlessSignalled(ending.Drained, next)
	}
	first := c.fenced(next)
	if parent := c.claimed.Row.Parent; (ending.Outcome != nil || ending.Next != nil) && parent != (store.ID{}) {
		first = func(t *transition.Txn) (transition.Stage, error) {
			t.Lock(store.Ref{ID: parent}) // Saves WithParent a round trip.
			return c.fenced(transition.WithParent(next))(t)
		}
	}
	e := c.worker.engine
	if err := e.Do(c.ctx, size, first); err != nil && c.ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(e.Life, lastWriteTimeout)
		defer cancel()
		_ = e.Write(ctx, nil, size, first)
	}
}

func end(t *transition.Txn, r *transition.Run, ending *host.Ending, build string) {
	if ending.SelfCancel != nil && r.Cancel == nil {
		r.Cancel = &durabletype.Cancellation{Reason: ending.SelfCancel.Reason, At: t.Now}
		r.Cascade = r.HasChildren
	}
	if t.End(r, *ending.Outcome); r.Status == durabletype.Failed {
		r.Causes, r.FailedUnder = ending.Causes, build
	}
}

// unlessSignalled goes on with a run's ending, unless a signal has come for one of its last receives. They are then done again.
func unlessSignalled(drained *host.Drained, next transition.RunStage) transition.RunStage {
	return func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if r.Inbox == drained.AfterMessage || r.Cancel != nil {
			return next(t, r)
		}
		inbox := &store.History{Run: r.ID, AfterRecord: store.Skip, AfterMessage: drained.AfterMessage}
		t.Batch.Histories = append(t.Batch.Histories, inbox)
		seen, epoch := r.Inbox, r.Epoch
		return func(t *transition.Txn) (transition.Stage, error) {
			switch voids := drained.Voids(inbox.Messages); {
			case r.Epoch != epoch:
				return nil, transition.ErrFenced
			case len(voids) > 0:
				appendAll(t, &r.Row, voids)
				t.Requeue(r)
				return nil, nil
			case r.Inbox != seen:
				return nil, transition.ErrBusy // This very transaction delivers another.
			}
			return next(t, r)
		}, nil
	}
}

func (c *claim) stall(t *transition.Txn, r *transition.Run, stall *host.Stall) {
	if r.Cancel != nil && !stall.Cancelled {
		t.Requeue(r) // The way to its clean-up may avoid what it stalled on.
		return
	}
	t.Stall(r, store.Stall{Doubt: stall.Doubt}, stall.Cause, c.worker.build())
}

// continueAsNew starts the run's next round, with an empty journal and the signals that it has not read.
func continueAsNew(t *transition.Txn, r *transition.Run, next *host.NextRound, build string) {
	if next.SawCancel {
		t.End(r, store.Outcome{})
		return
	}
	for _, call := range next.Unanswered {
		reply(t, r, call.Token, forgotten)
	}
	messages.Owe(t, r, next.Unanswered...)
	// A cancel that this round never saw is left for the next, which can clean up after it.
	r.NewRound = &store.NewRound{Run: r.ID, Spent: next.Spent}
	r.Round, r.EarlierLabelChanges = r.Round+1, r.LabelChanges
	t.Leave(r, store.Place.ForLock)
	r.Input, r.Version, r.Settled, r.StreamBytes = next.Input, "", false, 0
	r.NoteProgress()
	r.Build, r.Inherited, r.SettledAfter, r.Position, r.Expects, r.StalledOn = build, 0, 0, nil, nil, nil
	next.PassOn(&r.Row)
	t.Enqueue(r)
}
