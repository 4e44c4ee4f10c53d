package exec

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
)

const (
	maxWaitingOn = 32
	// Rough costs in memory of a blocked goroutine and of an indexed message or record.
	branchBytes = 8 << 10
	entryBytes  = 256
)

// Resume executes the run, as of an update, until it has an ending, or returns nil once it has parked.
// A value on changed says that the row is worth reading again. When ctx ends, the run is released.
func (x *Execution) Resume(ctx context.Context, host Host, update *Update, changed <-chan *store.Outcome) *Ending {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.host, x.recheck, x.crashed, x.issuedSeq = host, make(chan struct{}, 1), update.Row.Crashes > 0, 0
	x.learn(update)
	update.History = store.History{}
	if x.root == nil {
		x.startRoot()
	}
	for x.ending == nil {
		switch {
		case ctx.Err() != nil:
			x.finish(Ending{Release: true})
		case x.active == 0:
			if x.park() {
				return nil
			}
		default:
			if x.awaitChange(ctx, changed) {
				x.refresh(Change{})
			}
		}
	}
	return x.ending
}

// awaitChange sleeps until something happens, and reports whether the row must be read to learn what.
func (x *Execution) awaitChange(ctx context.Context, changed <-chan *store.Outcome) (stale bool) {
	var alarm <-chan time.Time
	if !x.alarm.IsZero() {
		alarm = time.After(max(x.alarm.Sub(x.clock.store), 0) - time.Since(x.clock.local))
	}
	recheck := x.recheck
	x.unlocked(func() {
		select {
		case <-recheck:
		case <-ctx.Done():
		case <-changed:
			stale = true
		case <-alarm:
			stale = true
		}
	})
	return stale && x.ending == nil && x.active > 0
}

// park lets go of a run whose branches are all blocked, unless the row has an update for them.
// Once it has parked, another claim may already have resumed the execution.
func (x *Execution) park() (parked bool) {
	wait := Wait{LastMessage: x.inbox.LastSeq, Cancelled: x.cancel != nil, Bytes: x.footprint()}
	newOnce := ""
	for b := range x.blocked {
		if b.blocker.beforeStep {
			x.finish(Ending{Release: true})
			return false
		}
		newOnce = max(newOnce, b.blocker.newOnce)
		wait.add(b.blocker)
	}
	if newOnce != "" {
		recorded := slices.Collect(maps.Keys(x.journal.UnmatchedOnce))[0].Name
		x.halt(durabletype.ErrMismatch.Withf("the code reached the new at-most-once step %q, but not the recorded one, %q; "+
			"if it was renamed, restore its name, then retry the run", newOnce, recorded))
		return false
	}
	slices.Sort(wait.Topics)
	var update *Update
	err := x.ask(func(h Host) (err error) { update, err = h.Park(wait); return err })
	if update != nil {
		x.learn(update)
	}
	return err == nil && update == nil
}

func (w *Wait) add(on *blocker) {
	w.WakeAt = earliest(w.WakeAt, on.deadline)
	for _, topic := range on.topics {
		if len(w.Topics) == maxWaitingOn {
			w.More = true
		} else if !slices.Contains(w.Topics, topic) {
			w.Topics = append(w.Topics, topic)
		}
	}
}

// footprint estimates the memory that the execution holds while parked. Whatever it has replayed or
// recorded may still be in its variables.
func (x *Execution) footprint() int {
	return len(x.blocked)*branchBytes + (len(x.inbox.BySeq)+len(x.journal.Operations))*entryBytes +
		x.inputBytes + x.journal.Bytes + x.inbox.Bytes
}

// Drain has the execution stop before its next step. It returns when ctx ends, or when the steps in flight
// have had their grace.
func (x *Execution) Drain(ctx context.Context) {
	x.mu.Lock()
	x.draining = true
	x.mu.Unlock()
	began := time.Now()
	for pause := x.config.StepGrace; async.Sleep(ctx, pause); pause = 20 * time.Millisecond {
		x.mu.Lock()
		inGrace := x.onceInFlight > 0 && time.Since(began) < x.config.AtMostOnceGrace
		x.mu.Unlock()
		if !inGrace {
			return
		}
	}
}
