package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/engine/txstep"
)

// A claim implements [host.Host]. Publishing has a file of its own.

// fenced goes on with the run only if it is still this claim's.
func (c *claim) fenced(next transition.RunStage) transition.Stage {
	return transition.WithRun(store.Ref{ID: c.id}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if r.Epoch != c.claimed.Row.Epoch {
			return nil, transition.ErrFenced
		}
		t.Then(func() { c.latest.Store(&r.Row) })
		return next(t, r)
	})
}

// write commits a fenced transition, for as long as that takes.
func (c *claim) write(size int, next transition.RunStage) error {
	return giveUp(c.worker.engine.Do(c.ctx, size, c.fenced(next)))
}

// giveUp turns a failed write into the end of the execution, so that it is never recorded as the run's failure.
func giveUp(err error) error {
	if err == nil {
		return nil
	}
	return &host.Ending{Release: !errors.Is(err, transition.ErrFenced)}
}

func (c *claim) entry(record *store.Record) store.Append {
	return store.Append{Run: c.id, Epoch: c.claimed.Row.Epoch, Record: record}
}

func (c *claim) Append(record *store.Record) (bool, error) {
	if record.Message != 0 {
		if err := c.shelved.Take(c.write); err != nil {
			return false, err
		}
	}
	return c.append(c.entry(record), nil)
}

func (c *claim) append(entry store.Append, also transition.Stage) (bool, error) {
	appender := c.idleAppender.Swap(nil)
	if appender == nil {
		appender = &transition.Appender{}
	}
	result, err := c.worker.engine.Append(c.ctx, appender, entry, also)
	c.idleAppender.Store(appender)
	return result == store.WrittenInterrupted, giveUp(err)
}

func (c *claim) AppendInTx(ctx context.Context, begin host.BeginTx, call func() (*store.Record, error)) (bool, error) {
	return txstep.Owner{Runner: c.worker.engine.Runner, Run: c.id, Epoch: c.claimed.Row.Epoch}.AppendInTx(ctx, begin, call)
}

// appendWith commits a record together with other changes. change must call write once, or change nothing.
func (c *claim) appendWith(record *store.Record, size int, change func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage) (bool, error) {
	entry, tried := c.entry(record), false
	attempt := func(t *transition.Txn, r *transition.Run) transition.Stage {
		tried = true
		return change(t, r, func(outcome store.Outcome) {
			record.Outcome = outcome
			t.Batch.Appends = append(t.Batch.Appends, &entry)
		})
	}
	err := c.write(size, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if !tried {
			return attempt(t, r), nil
		}
		// The last try may have committed, and with another outcome than a new one would have.
		tail := &store.History{Run: r.ID, AfterRecord: record.Seq - 1, AfterMessage: store.Skip}
		t.Batch.Histories = append(t.Batch.Histories, tail)
		return func(t *transition.Txn) (transition.Stage, error) {
			if len(tail.Records) == 0 || tail.Records[0].Seq != record.Seq {
				return attempt(t, r), nil
			}
			*record = tail.Records[0]
			return nil, nil
		}, nil
	})
	return entry.Result == store.WrittenInterrupted, err
}

// effect is the type of every [host.Effect] that is not from package effects.
type effect func(c *claim, record *store.Record) (interrupted bool, err error)

func (c *claim) Apply(record *store.Record, change host.Effect) (bool, error) {
	if apply, ok := change.(effects.Effect); ok {
		return apply(effects.Claim{
			Context: c.ctx, Runner: c.worker.engine.Runner, PrepareStart: c.worker.engine.prepare,
			Write: c.write, AppendWith: c.appendWith, Stub: c.worker.options.Executions.Intercept,
		}, record)
	}
	return change.(effect)(c, record)
}

// crowdOfChildren is how many starts must be under way for the next to wait for a slot, which a sibling may soon give up.
// Fewer do better to queue, so that their parent parks and frees its own.
const crowdOfChildren = 32

func (c *claim) StartChild(record *store.Record, child store.Start, detached bool) (bool, error) {
	w := c.worker
	if err := w.engine.tidyUIDs(c.ctx, nil, &child.UID); errors.Is(err, durabletype.ErrInvalid) {
		return false, err
	} else if err != nil {
		return false, giveUp(err)
	}
	run, err := w.engine.prepare(c.inherit(child))
	if err != nil {
		return false, err
	}
	var slot Slot
	if run.Delay == 0 {
		patience := NeverWait
		if c.childStarts.Add(1) > crowdOfChildren && w.options.ChildrenWait {
			patience = AlwaysWait
		}
		defer c.childStarts.Add(-1)
		slot = w.spareSlot(&run.Row, w.engine.LastFleet(), patience)
		defer drop(slot)
	}
	run.Parent, run.ParentUID, run.Detached = c.id, c.claimed.Row.UID, detached || run.Detached
	return c.appendWith(record, len(run.Input), func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage {
		// The row decides, so that no child can slip in behind a cascade.
		if r.Cancel != nil && !detached {
			write(t.Failed(r.Cancel.Failure()))
			return nil
		}
		if r.NoteChild(&run.Row) {
			t.Touch(r)
		}
		inserted := w.insert(t, run, slot)
		return func(t *transition.Txn) (transition.Stage, error) {
			if inserted.Created {
				write(store.PlainValue(store.Started{ID: run.ID, UID: run.UID, Workflow: run.Workflow}))
			} else {
				write(t.Failed(durabletype.ErrUIDTaken.Withf("another run has the uid %q", run.UID)))
			}
			return nil, nil
		}
	})
}

// inherit gives a child the priority of its parent, and on the same queue its key, unless it has its own.
func (c *claim) inherit(child store.Start) store.Start {
	parent := &c.claimed.Row
	if !child.OwnPriority {
		child.Priority = parent.Priority
	}
	if !child.OwnKey && child.Queue == parent.Queue {
		child.Key = parent.Key
	}
	return child
}

func (c *claim) Refresh(change host.Change, afterMessage int) (*host.Update, error) {
	var update host.Update
	err := c.write(0, transition.WithTickets(change.Tickets, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if change.Settle && r.Cancel == nil {
			r.Settled, r.SettledAfter = true, change.LastRecord+1
			t.Touch(r)
		}
		if change.Confirm {
			r.Build, r.Inherited, r.Position = c.worker.build(), change.LastRecord, change.Position
			t.Touch(r)
		}
		readUpdate(t, r, &update, store.Skip, afterMessage)
		return nil, nil
	}))
	if err != nil {
		return nil, err
	}
	return c.show(&update), nil
}

func (c *claim) Park(wait host.Wait) (*host.Update, error) {
	if update := c.linger(&wait); update != nil {
		return c.show(update), nil
	}
	if wait.Brief {
		c.busy.Store(false)
		return c.seen.Load(), nil
	}
	// The claim that resumes the execution won't know what it has read.
	if err := c.shelved.Take(c.write); err != nil {
		return nil, err
	}
	var update host.Update
	parked := false
	err := c.write(0, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		// The lock's answer is the row's latest version, so it shows every wake-up before this one's turn.
		if r.Inbox != wait.LastMessage || (r.Cancel != nil) != wait.Cancelled || !wait.WakeAt.IsZero() && !wait.WakeAt.After(t.Now) {
			readUpdate(t, r, &update, store.Skip, wait.LastMessage)
			return nil, nil
		}
		t.Park(r, wait.Topics, wait.More, wait.WakeAt)
		r.Position, r.Expects = cmp.Or(wait.Position, r.Position), wait.Expects
		claimed := c.claimed.Row
		claimed.Build, claimed.InboxBytes = r.Build, r.InboxBytes
		// This runs before the next group commit, which may claim the run again.
		t.Then(func() { parked = true; c.worker.cache.Put(&claimed, c.execution, wait.Bytes) })
		return nil, nil
	})
	if err != nil || parked {
		return nil, err
	}
	return c.show(&update), nil
}
