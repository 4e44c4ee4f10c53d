package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// lastWordTimeout bounds a stopping worker's try at recording what became of a run.
const lastWordTimeout = time.Second

// drive sees an execution through one tenure: until it parks, ends, or is given up.
func (c *claim) drive() {
	w := c.worker
	defer c.close()
	var endTenure context.CancelFunc
	c.ctx, endTenure = context.WithCancel(w.working)
	defer endTenure()

	x := c.execution()
	if observer := w.engine.options.Observer; observer != nil {
		observer.Claimed(&x.identity, c.waited, c.news.row.Crashes > 0)
	}
	// A drain must be able to cut short a write that waits for a store that is away.
	defer context.AfterFunc(w.keeping, func() { c.drain(x, endTenure) })()

	f := c.supervise(x)
	// What is left is the engine's work, not the workflow's.
	c.slot.of.release()
	close(c.done)
	if f != nil {
		c.record(x, f)
	}
}

// supervise attends to an execution until it has a fate, or returns nil once it has parked.
func (c *claim) supervise(x *execution) *fate {
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.fate == nil {
		switch {
		case c.ctx.Err() != nil:
			x.finish(fate{release: true})
		case x.active == 0:
			if c.park(x) {
				return nil
			}
		default:
			if c.awaitChange(x) {
				x.refresh(nil)
			}
		}
	}
	return x.fate
}

// awaitChange sleeps until something happens, and reports whether the row must be read to learn what.
func (c *claim) awaitChange(x *execution) (stale bool) {
	var alarm <-chan time.Time
	if !x.alarm.IsZero() {
		alarm = time.After(max(x.alarm.Sub(x.clock.store), 0) - time.Since(x.clock.local))
	}
	nudge := x.nudge
	x.unlocked(func() {
		select {
		case <-nudge:
		case <-c.ctx.Done():
		case <-c.changed:
			stale = true
		case <-alarm:
			stale = true
		}
	})
	return stale && x.fate == nil && x.active > 0
}

// park lets go of a run whose branches are all blocked, unless the row has news for them.
func (c *claim) park(x *execution) (parked bool) {
	on := x.blockers()
	switch {
	case on.yielded:
		x.finish(fate{release: true})
		return false
	case on.newOnce != "":
		recorded := slices.Collect(maps.Keys(x.journal.unmatchedOnce))[0].Name
		x.halt(durabletype.ErrMismatch.Withf("the code reached the new at-most-once step %q, but not the recorded one, %q; "+
			"if it was renamed, restore its name, then retry the run", on.newOnce, recorded))
		return false
	}
	var n news
	seen, cancelled, footprint := x.inbox.lastSeq, x.cancel != nil, x.footprint()
	written := x.write(0, x.fenced(func(t *txn, r *row) (stage, error) {
		// The lock's answer is the row's latest version, so it shows every wake-up before this one's turn.
		if r.Inbox != seen || (r.Cancel != nil) != cancelled || !on.wakeAt.IsZero() && !on.wakeAt.After(t.now) {
			t.readNews(r, &n, Skip, seen)
			return nil, nil
		}
		t.park(r, on)
		// This runs before the next group commit, which may claim the run again.
		t.then(func() error { parked = true; c.worker.cache.put(x, footprint); return nil })
		return nil, nil
	}))
	if written && !parked {
		x.learn(&n)
	}
	return parked
}

// drain has an execution stop before its next step, and ends the tenure when the grace for its
// steps in flight is over.
func (c *claim) drain(x *execution, endTenure func()) {
	defer endTenure()
	x.mu.Lock()
	x.draining = true
	x.mu.Unlock()
	options, began := &c.worker.options, time.Now()
	for pause := options.StepGrace; sleep(c.ctx, pause); pause = 20 * time.Millisecond {
		x.mu.Lock()
		spared := x.onceInFlight > 0 && time.Since(began) < options.AtMostOnceGrace
		x.mu.Unlock()
		if !spared {
			return
		}
	}
}

// record commits an execution's fate. If it can't, the sweep recovers the run.
func (c *claim) record(x *execution, f *fate) {
	var next rowStage
	switch {
	case f.outcome != nil:
		next = withParent(f.end)
	case f.nextInput != "":
		next = withParent(x.continuation(f.nextInput))
	case f.blamed:
		next = withParent(func(t *txn, r *row) (stage, error) { t.recover(r); return nil, nil })
	case f.release:
		next = f.handOver
	default:
		return
	}
	fenced := x.fenced(next)
	first := func(t *txn) (stage, error) {
		if parent := c.news.row.Parent; parent != (ID{}) && !f.release {
			t.lock(Ref{ID: parent}) // Saves withParent a round trip.
		}
		return fenced(t)
	}
	size := len(f.nextInput)
	if f.outcome != nil {
		size = f.outcome.size()
	}
	e := c.worker.engine
	if err := e.writes.do(c.ctx, size, first); err != nil && c.ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(e.life, lastWordTimeout)
		defer cancel()
		_ = e.writes.call(ctx, &transition{size: size, first: first})
	}
}

func (f *fate) end(t *txn, r *row) (stage, error) {
	if f.cancelled != nil && r.Cancel == nil {
		r.Cancel, r.Cascade = &CancelRequest{Cancellation: durabletype.Cancellation{Reason: f.cancelled.Reason, At: t.now}}, r.HasChildren
	}
	t.end(r, *f.outcome)
	return nil, nil
}

func (f *fate) handOver(t *txn, r *row) (stage, error) {
	if f.postpone {
		t.postpone(r, pollInterval)
	} else {
		t.requeue(r)
	}
	return nil, nil
}

// continuation starts the run's next round, with an empty journal and the signals it has not read.
func (x *execution) continuation(input Payload) rowStage {
	x.mu.Lock()
	keep, keptBytes := x.inbox.unread()
	through, spentBytes := x.inbox.lastSeq, x.inbox.bytes-keptBytes
	sawCancel := x.cancelShown
	x.mu.Unlock()
	return func(t *txn, r *row) (stage, error) {
		if sawCancel {
			t.end(r, Outcome{})
			return nil, nil
		}
		// A cancel that this round never saw is left for the next, which can clean up after it.
		r.reset = &Reset{Run: r.ID, Through: through, Keep: keep}
		r.Round++
		r.Input, r.Version, r.Settled, r.Crashes, r.PostBytes = input, "", false, 0, 0
		r.InboxSpent, r.InboxBytes = through-len(keep), r.InboxBytes-spentBytes
		t.enqueue(r)
		return nil, nil
	}
}
