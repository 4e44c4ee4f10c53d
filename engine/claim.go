package engine

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// suspectCrashes is the count of lost workers from which a run is executed apart from other suspects,
// so that only the guilty one reaches [MaxCrashes].
const suspectCrashes = 3

// claim is one tenure: a worker's hold on a run, from one epoch's start to its end.
type claim struct {
	worker *Worker
	slot   *slot
	// ownsSlot is set if no caller will drop the slot should the claim fail.
	ownsSlot bool
	// suspect is set while the claim holds the worker's one place for a suspect.
	suspect atomic.Bool

	// news is the run as claimed, with what the execution has yet to read of it.
	news   news
	waited time.Duration
	// The execution comes from one of these: the cache, a new run, or the store.
	parked *execution
	insert *Insert
	lookup *Lookup

	// seen is the newest state of the row that the execution has acted on.
	seen    atomic.Pointer[Row]
	changed subscription
	// done is closed when the claim has no more use for its slot.
	done chan struct{}
	// ctx ends with the tenure.
	ctx context.Context
}

// newClaim registers a claim before it commits, so that no notice can slip past it.
// It returns nil if the worker is draining.
func (t *txn) newClaim(id ID, s *slot) *claim {
	w := t.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.claiming.Err() != nil {
		return nil
	}
	if superseded := w.claims[id]; superseded != nil {
		offer(superseded.changed, nil)
	}
	c := &claim{worker: w, slot: s, done: make(chan struct{}), changed: w.engine.hub.subscribe(Topic{topicChanged, id})}
	w.claims[id] = c
	w.tenures.Add(1)
	t.claims = append(t.claims, c)
	return c
}

// claimNew has a run created as running here, if there is a slot for it.
func (t *txn) claimNew(run *Insert, s *slot) bool {
	if s == nil || s.taken.Load() || t.fleet.limits(run.Queue) {
		return false
	}
	c := t.newClaim(run.ID, s)
	if c == nil {
		return false
	}
	run.Status, run.Epoch, run.Executor, run.Version = durabletype.Running, 1, t.worker.options.ID, t.worker.options.Version
	c.insert, c.news.row = run, run.Row
	return true
}

// claimIfIdle takes a run that this transaction woke, if this worker has room and need not adopt it.
func (t *txn) claimIfIdle(r *row) {
	if t.worker == nil || t.worker.wouldAdopt(&r.Row) {
		return
	}
	if s := t.worker.spareSlot(&r.Row, t.fleet, 0); s != nil {
		t.claimInto(r, s)
	}
}

// claimInto is claimQueued with a slot that belongs to the transaction.
func (t *txn) claimInto(r *row, s *slot) bool {
	c := t.claimQueued(r, s)
	if c == nil {
		s.drop()
		return false
	}
	c.ownsSlot = true
	return true
}

// claimQueued makes a queued run this worker's, or else sends it on its way and returns nil.
func (t *txn) claimQueued(r *row, s *slot) *claim {
	w := t.worker
	if w.wouldAdopt(&r.Row) && t.fleet.keeps(&r.Row) {
		t.enqueue(r)
		return nil
	}
	suspect := r.Crashes >= suspectCrashes
	if suspect && !w.suspect.CompareAndSwap(false, true) {
		t.postpone(r, pollInterval/2+rand.N(pollInterval))
		return nil
	}
	c := t.newClaim(r.ID, s)
	if c == nil {
		if suspect {
			w.suspect.Store(false)
		}
		t.enqueue(r)
		return nil
	}
	c.suspect.Store(suspect)
	c.waited = t.now.Sub(r.UpdatedAt)
	if w.wouldAdopt(&r.Row) {
		t.retire(r, Retirement{Generation: durabletype.Generation{Reason: "adopted"}})
	}
	hasJournal := r.Epoch > 0
	t.move(r, durabletype.Running)
	r.Executor, r.Version = w.options.ID, w.options.Version

	// These reads follow the statement that took the lock, so they see all that the last owner wrote.
	afterRecord, afterMessage := 0, 0
	if c.parked = w.cache.take(&r.Row); c.parked != nil {
		afterRecord, afterMessage = c.parked.position()
		hasJournal = c.parked.epoch+2 != r.Epoch // Otherwise nobody has owned it since it parked here.
	} else {
		c.lookup = &Lookup{Ref: Ref{ID: r.ID}, WithInput: true}
		t.batch.Lookups = append(t.batch.Lookups, c.lookup)
	}
	if !hasJournal {
		afterRecord = Skip
	}
	t.readNews(r, &c.news, afterRecord, afterMessage)
	return c
}

// conclude begins the tenure if the claim committed, and otherwise gives back what it held.
func (c *claim) conclude(committed bool) {
	if committed && (c.insert == nil || c.insert.Created) && c.slot.take() {
		go c.drive()
		return
	}
	if c.ownsSlot {
		c.slot.drop()
	}
	if c.parked != nil {
		c.parked.evict()
	}
	close(c.done)
	c.close()
	if !committed || c.insert == nil || c.insert.Created {
		// The store may say that this worker owns the run.
		c.worker.engine.hub.publish(Topic{Kind: topicOwned}, nil)
	}
}

func (c *claim) close() {
	w, id := c.worker, c.news.row.ID
	c.clearSuspicion()
	w.engine.hub.unsubscribe(c.changed, Topic{topicChanged, id})
	w.mu.Lock()
	if w.claims[id] == c {
		delete(w.claims, id)
	}
	w.mu.Unlock()
	w.tenures.Done()
}

func (c *claim) clearSuspicion() {
	if c.suspect.Swap(false) {
		c.worker.suspect.Store(false)
	}
}

// knows reports whether the execution has seen this state of its row.
func (c *claim) knows(run *Row) bool {
	seen := c.seen.Load()
	return seen != nil && seen.Epoch == run.Epoch && seen.Inbox >= run.Inbox &&
		seen.Paused == run.Paused && (seen.Cancel == nil) == (run.Cancel == nil)
}

// news is a run's row at a time, with the history that led up to it.
type news struct {
	row     Row
	now     time.Time
	history History
}

// readNews has n filled in by the end of the transaction.
func (t *txn) readNews(r *row, n *news, afterRecord, afterMessage int) {
	if r.Inbox == afterMessage {
		afterMessage = Skip
	}
	*n = news{row: r.Row, now: t.now, history: History{Run: r.ID, AfterRecord: afterRecord, AfterMessage: afterMessage}}
	if afterRecord != Skip || afterMessage != Skip {
		t.batch.Histories = append(t.batch.Histories, &n.history)
	}
}
