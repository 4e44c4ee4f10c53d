package exec

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/sections"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// Body is a workflow's code. decode fills in its input, or stalls the run.
type Body func(root *Branch, decode func(input any)) (result any, err error)

// Execution is a run's body in memory: its branches, and what they replay from. It can park, and be
// resumed by a later claim of the same worker.
type Execution struct {
	config     *host.Config
	body       Body
	id         store.ID
	identity   durabletype.Identity
	round      int
	input      store.Payload // Dropped once the body has it.
	inputBytes int
	// carried has the run's values, unless carriedErr says why they can't be read.
	carried    carry.Values
	carriedErr error

	mu      sync.Mutex
	ctx     context.Context
	host    host.Host
	journal journal.Journal
	// issuedSeq is ahead of the journal while records are in flight.
	issuedSeq int
	inbox     journal.Inbox
	sources   failure.Sources
	// now is a time on the store's clock before which no message can still turn up.
	now time.Time
	// clock estimates the store's clock between writes.
	clock struct{ store, local time.Time }

	cancel           *durabletype.Error
	settled          bool
	paused, draining bool
	// cancelShown is set once the body has been given the cancel as an error.
	cancelShown bool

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
	finished     int
	// brief is the branch, if any, that the next update unblocks whatever it brings. The host waits as long as linger for one.
	brief  *Branch
	linger time.Duration
	// starting holds the branches, other than the root, whose start of a child is in flight.
	starting map[*Branch]durabletype.Key

	replay
	locks sections.Book
	// rehearsal is set if the execution is only a rehearsal. It then has no host.
	rehearsal *rehearsal
	// changedDigests has the Seq of each operation that a rehearsal matched despite its digest.
	changedDigests map[int]string
	// passedPatches holds the new calls of Patched that the run has gone past, as a rehearsal found.
	passedPatches map[durabletype.Key]bool
	// stall is set from when a branch can't go on, until the others have stopped.
	stall *host.Stall

	// ending is set, once, when the execution is over.
	ending *host.Ending
	// recheck tells Resume to look at the execution again.
	recheck chan struct{}
}

// New returns an execution of a run. Its body is not called until Resume.
func New(config *host.Config, body Body, run *store.Run) *Execution {
	carried, carriedErr := carry.Open(config.Coder, run.Carried)
	return &Execution{
		carried: carried, carriedErr: carriedErr,
		config: config, body: body, id: run.ID, round: run.Round, input: run.Input, inputBytes: len(run.Input),
		identity: durabletype.Identity{
			UID: run.UID, Workflow: run.Workflow, Queue: run.Queue, StartedBy: run.StartedBy, StartedAt: run.CreatedAt, Labels: run.RoundLabels(),
		},
		journal: journal.New(config.Coder, run.UID, config.Build), blocked: map[*Branch]struct{}{},
	}
}

// Follow has an execution that has yet to be resumed go on as a rehearsal has found that it may.
func (x *Execution) Follow(r *host.Rehearsal) {
	if x.changedDigests, x.passedPatches = r.Amendment.Digests, r.Passed; !r.SameBuild {
		x.plan = r.Plan
	}
}

// Identity describes the run.
func (x *Execution) Identity() *durabletype.Identity { return &x.identity }

// LastRead returns the Seq of the last record and of the last message that the execution has read.
func (x *Execution) LastRead() (lastRecord, lastMessage int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.journal.LastSeq, x.inbox.LastSeq
}

// begin takes in the update that comes with a claim, which alone may have records.
func (x *Execution) begin(u *host.Update) {
	x.inbox.Defer(u.Unread, func(page *store.SignalPage) {
		if x.host.ReadSignals(page) != nil {
			x.finish(host.Ending{Release: true})
		}
	})
	x.beginReplay(u)
	x.learn(u)
}

// learn takes in an update, and wakes the branches that it concerns.
func (x *Execution) learn(u *host.Update) {
	if x.brief != nil {
		x.brief.unblock()
		x.brief = nil
	}
	onlyMessages := len(u.History.Records) == 0 && (u.Row.Cancel != nil) == (x.cancel != nil) && u.Row.Paused == x.paused &&
		(x.alarm.IsZero() || u.Now.Before(x.alarm))
	for _, message := range u.History.Messages {
		x.inbox.Add(message)
	}
	x.inbox.LastSeq = max(x.inbox.LastSeq, u.Row.Inbox)
	for i := range u.History.Records {
		x.inbox.Apply(&u.History.Records[i])
	}
	if u.Row.Cancel != nil && x.cancel == nil {
		x.cancel = u.Row.Cancel.Failure()
		x.root.interrupt(x.cancel)
	}
	x.settled, x.linger = x.settled || u.Row.Settled, u.Linger
	if !u.Now.Before(x.now) { // Two branches may ask for an update at once.
		x.now, x.paused = u.Now, u.Row.Paused
	}
	x.readClock(u.Now)
	if x.locks.Learn(&u.Row) || !onlyMessages {
		x.wakeReady()
		return
	}
	// A parent of thousands hears of a few at a time, and must not ask all its branches each time.
	asked := ""
	for _, message := range u.History.Messages {
		if message.Topic != asked {
			asked = message.Topic
			x.wakeAmong(x.listeners[asked])
		}
	}
}

func (x *Execution) wakeAmong(branches map[*Branch]struct{}) {
	for b := range branches {
		if b.blocker.ready() {
			b.unblock()
		}
	}
}

func (x *Execution) readClock(at time.Time) {
	if at.After(x.clock.store) {
		x.clock.store, x.clock.local = at, time.Now()
	}
}

// storeTime is the store's clock as it was last read, and the time that has passed here since. It is never ahead.
func (x *Execution) storeTime() time.Time { return x.clock.store.Add(time.Since(x.clock.local)) }

// wakeReady unblocks the branches whose reason to wait has gone.
func (x *Execution) wakeReady() {
	x.wakeAmong(x.blocked)
	x.alarm = time.Time{}
	for b := range x.blocked {
		x.alarm = journal.Earliest(x.alarm, b.blocker.Deadline)
	}
	async.Offer(x.recheck, struct{}{})
}

// unlocked calls fn without mu, and takes it again even if fn's goroutine exits.
func (x *Execution) unlocked(fn func()) {
	x.mu.Unlock()
	defer x.mu.Lock()
	fn()
}

// ask calls the host without mu, and ends the execution if the host says so.
func (x *Execution) ask(call func(host.Host) error) (err error) {
	h := x.host
	x.unlocked(func() { err = call(h) })
	if ending, over := errors.AsType[*host.Ending](err); over {
		x.finish(*ending)
	}
	return err
}

// refresh reads the run's row and its new messages, after making a change to it.
func (x *Execution) refresh(change host.Change) {
	var update *host.Update
	seen := x.inbox.LastSeq
	change.LastRecord = x.journal.LastSeq
	if x.ask(func(h host.Host) (err error) { update, err = h.Refresh(change, seen); return err }) == nil {
		x.learn(update)
	}
}
