package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/notices"
	"github.com/datalayer/datalayer-durable/engine/internal/room"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// claim is a worker's hold on a run, from one epoch's start to its end. It is the host of the run's execution.
type claim struct {
	worker *Worker
	id     store.ID
	slot   Slot
	// ownsSlot is set if no caller will drop the slot should the claim fail.
	ownsSlot bool
	// leaveQuarantine may be called more than once.
	leaveQuarantine func()

	// claimed is the run as it was claimed, with the history that the execution has yet to read.
	claimed host.Update
	waited  time.Duration
	// The execution comes from one of these: the cache, a new run, or the store.
	execution *exec.Execution
	insert    *store.Insert
	load      load
	shelved   messages.Shelved
	// share is its room, if the run is large. lackedBytes is the size for which there was none.
	share       room.Share
	lackedBytes int

	// host is the claim itself, unless the run is on probation.
	host host.Host
	// seen is the newest state of the row that the execution has been given.
	seen    atomic.Pointer[host.Update]
	changed notices.Subscription
	// idleAppender is kept between records for reuse. It is nil while a record has it.
	idleAppender atomic.Pointer[transition.Appender]
	publisher    publisher
	// latest is the row as the claim last read or saved it.
	latest atomic.Pointer[store.Row]
	// busy is set if a message woke the run moments after it had parked, or an update came while it was claimed or before its first claim.
	busy atomic.Bool
	// childStarts counts those that are under way.
	childStarts atomic.Int32
	// began is the worker's time at about claimed.Now.
	began time.Time
	// done is closed when the claim has no more use for its slot.
	done chan struct{}
	// ctx ends with the claim.
	ctx context.Context
	end context.CancelFunc
}

// newClaim registers a claim before it commits, so that no notice can slip past it.
// It returns nil if the worker is draining.
func (w *Worker) newClaim(t *transition.Txn, id store.ID, slot Slot) *claim {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.claiming.Err() != nil {
		return nil
	}
	if superseded := w.claims[id]; superseded != nil {
		async.Offer(superseded.changed, nil)
	}
	c := &claim{worker: w, id: id, slot: slot, share: w.room.Share(id), began: time.Now(), leaveQuarantine: func() {}, done: make(chan struct{})}
	c.changed = w.engine.Notices.Subscribe(c.changeNotice())
	w.claims[id] = c
	w.openClaims.Add(1)
	t.Finally(c.conclude)
	return c
}

func (c *claim) changeNotice() store.Notice { return store.Notice{Kind: store.RunChanged, ID: c.id} }

// spareSlot returns a slot in which a run that has just become due can skip its queue, or nil.
func (w *Worker) spareSlot(run *store.Row, fleet *transition.Fleet, patience Patience) Slot {
	if w == nil || w.options.Bodies[run.Workflow] == nil || fleet.Limits(run.Queue) || run.AwaitsRules() {
		return nil
	}
	return w.options.Slots.Spare(w.claiming, run.Queue, patience)
}

func drop(slot Slot) {
	if slot != nil {
		slot.Drop()
	}
}

// insert asks for a copy of a run to be created: running here if the worker has given it a slot, else queued.
func (w *Worker) insert(t *transition.Txn, prepared *store.Insert, slot Slot) *store.Insert {
	run := *prepared
	if slot != nil && !slot.Used() && !t.Fleet.Limits(run.Queue) && len(run.Input) <= store.LightBytes {
		if c := w.newClaim(t, run.ID, slot); c != nil {
			run.Status, run.Epoch, run.Executor, run.Version = durabletype.Running, 1, w.options.ID, w.options.Version
			run.Build = w.build()
			c.insert, c.claimed.Row = &run, run.Row
		}
	}
	t.Insert(&run)
	return &run
}

// claimWoken takes a run that a transaction of this process woke, if the worker has room and need not adopt it.
func (w *Worker) claimWoken(t *transition.Txn, r *transition.Run) {
	if w.wouldAdopt(&r.Row) || slices.Contains(r.StalledOn, w.build()) {
		return
	}
	slot := w.spareSlot(&r.Row, t.Fleet, NeverWait)
	if slot == nil {
		return
	}
	if c := w.claim(t, r, slot); c != nil {
		c.ownsSlot = true
	} else {
		slot.Drop()
	}
}

// ClaimJob claims the run of a job that was fetched, or offers it to other workers if slot is nil. It reports whether
// it did claim it, and then returns only when the run has given up the slot. A stale or repeated job does nothing.
func (w *Worker) ClaimJob(id store.ID, slot Slot) bool {
	var c *claim
	// If this fails the job stays fetched, and a sweep replaces it.
	ctx, cancel := context.WithTimeout(w.working, w.engine.CallTimeout)
	err := w.engine.Do(ctx, 0, transition.WithRun(store.Ref{ID: id}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		c = nil
		decide := func(t *transition.Txn) (transition.Stage, error) {
			switch {
			case r.Status != durabletype.Queued || r.Route == "" || r.NeedsAdmission:
			case r.Was != durabletype.Queued:
				return nil, transition.ErrBusy // Its last owner's writes may be in this very transaction.
			case slot == nil || t.Fleet.Limits(r.Queue):
				t.Enqueue(r)
			default:
				c = w.claim(t, r, slot)
			}
			return nil, nil
		}
		if w.wouldAdopt(&r.Row) {
			t.ReadFleet()
			return decide, nil
		}
		return decide(t)
	}))
	cancel()
	if err != nil || c == nil {
		return false
	}
	<-c.done
	return true
}

func (w *Worker) wouldAdopt(run *store.Row) bool {
	return run.Version != "" && run.Version != w.options.Version
}

// Claim makes a locked, queued run this worker's once t commits, or else leaves it queued and returns false.
func (w *Worker) Claim(t *transition.Txn, r *transition.Run, slot Slot) bool {
	return w.claim(t, r, slot) != nil
}

func (w *Worker) claim(t *transition.Txn, r *transition.Run, slot Slot) *claim {
	if w.wouldAdopt(&r.Row) && t.Fleet.Keeps(&r.Row) {
		t.Enqueue(r)
		return nil
	}
	share, found := w.findRoom(t, r)
	if !found {
		return nil
	}
	leave, entered := w.options.Quarantine.Enter(&r.Row)
	if !entered {
		share.Release()
		t.Postpone(r, transition.PollInterval/2+rand.N(transition.PollInterval))
		return nil
	}
	c := w.newClaim(t, r.ID, slot)
	if c == nil {
		leave()
		share.Release()
		t.Enqueue(r)
		return nil
	}
	c.share, c.leaveQuarantine, c.waited = share, leave, t.Now.Sub(r.UpdatedAt)
	if w.wouldAdopt(&r.Row) {
		t.Retire(r, durabletype.Generation{Reason: "adopted"})
	}
	if r.Crashes > 0 && r.RecoveredAt.IsZero() {
		r.RecoveredAt = t.Now
	}
	hasJournal := r.HasPast()
	r.Repaired, r.LoadBytes, r.AwaitsRoom = false, 0, false
	t.Move(r, durabletype.Running)
	if r.Executor, r.Version = w.options.ID, w.options.Version; !hasJournal {
		r.Build = w.build()
	}

	// These reads follow the statement that took the lock, so they see all that the last owner wrote.
	cached := w.cache.Take(&r.Row)
	if cached != nil {
		c.execution = cached.Execution
		c.busy.Store(time.Since(cached.Since) < 2*w.options.Linger)
	}
	c.load = loadOf(&r.Row, cached, hasJournal)
	c.load.read(t, r, &c.claimed, store.LightBytes)
	return c
}

// conclude begins the execution if the claim committed, and otherwise gives back its slot and evicts its cached execution.
func (c *claim) conclude(committed bool) {
	if committed && (c.insert == nil || c.insert.Created) && c.slot.Take() {
		go c.drive()
		return
	}
	if c.ownsSlot {
		c.slot.Drop()
	}
	if c.execution != nil {
		c.execution.Evict()
	}
	close(c.done)
	c.close()
	if !committed || c.insert == nil || c.insert.Created {
		// The store may say that this worker owns the run.
		c.worker.engine.Notices.Publish(store.Notice{Kind: store.OwnershipInDoubt}, nil)
	}
}

func (c *claim) close() {
	w := c.worker
	c.leaveQuarantine()
	c.share.Release()
	w.engine.Notices.Unsubscribe(c.changed, c.changeNotice())
	w.mu.Lock()
	if w.claims[c.id] == c {
		delete(w.claims, c.id)
	}
	w.mu.Unlock()
	// A parked execution keeps its claim in memory, but has no use for these.
	c.seen.Store(nil)
	c.latest.Store(nil)
	w.openClaims.Done()
}

// show returns an update that is about to be given to the execution, and keeps its row for knows.
func (c *claim) show(update *host.Update) *host.Update {
	c.noteBusy(update)
	if seen := c.seen.Load(); seen == nil || !update.Now.Before(seen.Now) {
		c.seen.Store(&host.Update{Row: update.Row, Now: update.Now})
	}
	return update
}

// knows reports whether the execution has seen this state of its row.
func (c *claim) knows(run *store.Row) bool {
	seen := c.seen.Load()
	return seen != nil && seen.Row.Epoch == run.Epoch && seen.Row.Inbox >= run.Inbox &&
		seen.Row.Paused == run.Paused && (seen.Row.Cancel == nil) == (run.Cancel == nil)
}

// readUpdate has update filled in by the end of the transaction.
func readUpdate(t *transition.Txn, r *transition.Run, update *host.Update, afterRecord, afterMessage int) {
	if r.Inbox == afterMessage {
		afterMessage = store.Skip
	}
	*update = host.Update{Row: r.Row, Now: t.Now, History: store.History{Run: r.ID, AfterRecord: afterRecord, AfterMessage: afterMessage}}
	if afterRecord != store.Skip || afterMessage != store.Skip {
		t.Batch.Histories = append(t.Batch.Histories, &update.History)
	}
}
