package engine

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const maxWaitingOn = 32

// execution is a run's body in memory: its branches, and what they replay from. It outlives a claim
// when it parks in the cache. Its branches change it, and so does its claim's driver (drive.go).
type execution struct {
	worker            *Worker
	id                ID
	identity          durabletype.Identity
	round, generation int
	inputBytes        int

	mu      sync.Mutex
	claim   *claim
	epoch   int64
	journal journal
	// issuedSeq is ahead of the journal while records are in flight.
	issuedSeq int
	inbox     inbox
	posts     int
	// posting is set while a post is on its way, which keeps them in order. posted signals its end.
	posting bool
	posted  sync.Cond
	// now is a time on the store's clock before which no message can still turn up.
	now time.Time
	// clock estimates the store's clock between writes.
	clock struct{ store, local time.Time }

	cancel           *durabletype.Error
	settled          bool
	paused, draining bool
	// cancelShown is set once the body has been given the cancel as an error.
	cancelShown bool
	// crashed is set from a recovery until the run makes progress.
	crashed bool

	root *Branch
	// active counts the branches that are not blocked. The run parks when it is zero.
	active  int
	blocked map[*Branch]struct{}
	// listeners holds the blocked branches by the topics that they wait on.
	listeners map[string]map[*Branch]struct{}
	// alarm is no later than the earliest deadline of a blocked branch.
	alarm time.Time
	// onceInFlight counts the at-most-once steps between their two records.
	onceInFlight int
	newOnceWaits bool
	finished     int

	// fate is set, once, when the execution is over.
	fate *fate
	// nudge tells the driver to look again.
	nudge chan struct{}
}

// fate is what the driver must record of an execution that is over. The zero fate is nothing.
type fate struct {
	outcome *Outcome
	// cancelled ends the run as cancelled though nobody asked.
	cancelled *durabletype.Cancellation
	// nextInput continues the run as new.
	nextInput Payload
	// release queues the run again, after a pause if postpone is set.
	release, postpone bool
	// blamed counts the release as a crash, so that a step that always loses its connection can't loop for ever.
	blamed bool
}

// execution returns the claim's execution, running and up to date.
func (c *claim) execution() *execution {
	x := c.parked
	var run *Run
	if x == nil {
		if run = c.insertedRun(); run == nil {
			run = c.lookup.Run
		}
		x = &execution{
			worker: c.worker, id: run.ID, round: c.news.row.Round, generation: c.news.row.Generation, inputBytes: len(run.Input),
			identity: durabletype.Identity{UID: run.UID, Workflow: run.Workflow, Queue: run.Queue, StartedBy: run.StartedBy, StartedAt: run.CreatedAt, Labels: run.Labels},
			journal:  newJournal(), blocked: map[*Branch]struct{}{},
		}
		x.posted.L = &x.mu
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	row := &c.news.row
	x.claim, x.epoch, x.posts, x.nudge = c, row.Epoch, row.Posts, make(chan struct{}, 1)
	x.crashed, x.issuedSeq = row.Crashes > 0, 0
	x.learn(&c.news)
	c.news.history = History{}
	if run != nil {
		x.startRoot(run.Input)
	}
	return x
}

func (c *claim) insertedRun() *Run {
	if c.insert == nil {
		return nil
	}
	c.news.now = c.insert.CreatedAt
	return &c.insert.Run
}

// learn takes in news of the run, and wakes the branches that it concerns.
func (x *execution) learn(n *news) {
	onlyMessages := len(n.history.Records) == 0 && (n.row.Cancel != nil) == (x.cancel != nil) && n.row.Paused == x.paused &&
		(x.alarm.IsZero() || n.now.Before(x.alarm))
	for _, message := range n.history.Messages {
		x.inbox.add(message)
	}
	x.inbox.lastSeq = max(x.inbox.lastSeq, n.row.Inbox)
	for _, record := range n.history.Records {
		x.journal.apply(&record)
		x.inbox.take(record.Message)
	}
	if n.row.Cancel != nil && x.cancel == nil {
		x.cancel = n.row.Cancel.Failure()
		x.root.interrupt(x.cancel)
	}
	x.settled = x.settled || n.row.Settled
	if !n.now.Before(x.now) { // Two branches may ask for news at once.
		x.now, x.paused = n.now, n.row.Paused
		x.claim.seen.Store(new(n.row))
	}
	x.readClock(n.now)
	if !onlyMessages {
		x.wakeReady()
		return
	}
	// A parent of thousands hears of a few at a time, and must not ask all its branches each time.
	asked := ""
	for _, message := range n.history.Messages {
		if message.Topic != asked {
			asked = message.Topic
			x.wakeAmong(x.listeners[asked])
		}
	}
}

func (x *execution) wakeAmong(branches map[*Branch]struct{}) {
	for b := range branches {
		if b.blocker.ready() {
			b.unblock()
		}
	}
}

func (x *execution) readClock(store time.Time) {
	if store.After(x.clock.store) {
		x.clock.store, x.clock.local = store, time.Now()
	}
}

// wakeReady unblocks the branches whose reason to wait has gone.
func (x *execution) wakeReady() {
	x.wakeAmong(x.blocked)
	x.alarm = time.Time{}
	for b := range x.blocked {
		x.alarm = earliest(x.alarm, b.blocker.deadline)
	}
	offer(x.nudge, struct{}{})
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// blockers is what the blocked branches, together, wait for.
type blockers struct {
	topics []string
	more   bool
	wakeAt time.Time
	// yielded is set if a branch stands before a step that it may not begin here.
	yielded bool
	// newOnce names an at-most-once step that waits for replay to match the recorded ones.
	newOnce string
}

func (x *execution) blockers() (on blockers) {
	for b := range x.blocked {
		on.wakeAt = earliest(on.wakeAt, b.blocker.deadline)
		on.yielded = on.yielded || b.blocker.yielded
		on.newOnce = max(on.newOnce, b.blocker.newOnce)
		for _, topic := range b.blocker.topics {
			if len(on.topics) == maxWaitingOn {
				on.more = true
			} else if !slices.Contains(on.topics, topic) {
				on.topics = append(on.topics, topic)
			}
		}
	}
	slices.Sort(on.topics)
	return on
}

func (x *execution) position() (afterRecord, afterMessage int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.journal.lastSeq, x.inbox.lastSeq
}

// footprint estimates the memory that the execution holds while parked. Whatever it has replayed or
// recorded may still be in its variables.
func (x *execution) footprint() int {
	return len(x.blocked)*branchBytes + (len(x.inbox.bySeq)+len(x.journal.operations))*entryBytes +
		x.inputBytes + x.journal.bytes + x.inbox.bytes
}

// finish ends the execution. Its branches unwind, and can record nothing more.
func (x *execution) finish(f fate) {
	if x.fate == nil {
		x.fate = &f
		x.root.kill()
		offer(x.nudge, struct{}{})
	}
}

// halt ends the run with a failure that its code can't catch.
func (x *execution) halt(failure *durabletype.Error) {
	x.finish(fate{outcome: &Outcome{Failure: x.worker.engine.payloads.encodeFailure(failure)}})
}

// evict drops the execution from memory. The run itself is not affected.
func (x *execution) evict() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(fate{})
}

// unlocked calls fn without mu, and takes it again even if fn's goroutine exits.
func (x *execution) unlocked(fn func()) {
	x.mu.Unlock()
	defer x.mu.Lock()
	fn()
}

// fenced goes on with the run only if it is still this execution's.
func (x *execution) fenced(next rowStage) stage {
	epoch := x.epoch
	return withRun(Ref{ID: x.id}, func(t *txn, r *row) (stage, error) {
		if r.Epoch != epoch {
			return nil, errFenced
		}
		return next(t, r)
	})
}

// write commits a transition, for as long as that takes. It is called with mu, and releases it
// meanwhile. If it returns false, the execution is over.
func (x *execution) write(size int, first stage) bool {
	return x.commit(x.worker.engine.writes, newTransition(size, first))
}

func (x *execution) commit(lane *committer, tr *transition) bool {
	ctx := x.claim.ctx
	var err error
	x.unlocked(func() { err = lane.await(ctx, tr) })
	if err != nil {
		x.finish(fate{release: !errors.Is(err, errFenced)})
	}
	return err == nil
}

// refresh reads the run's row and its new messages, after making a change to it if one is given.
func (x *execution) refresh(change func(t *txn, r *row)) {
	var n news
	seen := x.inbox.lastSeq
	if x.write(0, x.fenced(func(t *txn, r *row) (stage, error) {
		if change != nil {
			change(t, r)
		}
		t.readNews(r, &n, Skip, seen)
		return nil, nil
	})) {
		x.learn(&n)
	}
}
