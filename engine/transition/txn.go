package transition

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/commit"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Stage is one step of a transition. It reads the answers to what it asked for last, asks for more
// through t.Batch, and returns the stage that needs those answers, or nil. A stage that returns an
// error must have changed nothing. A transition starts over whenever its transaction fails, which
// may happen after the commit, so it must recognise its own work.
type Stage func(t *Txn) (next Stage, err error)

var (
	// ErrBusy asks for the transition to be tried again in a later transaction.
	ErrBusy = commit.ErrBusy
	// ErrFenced tells an execution that the run is no longer its own.
	ErrFenced = errors.New("the run's epoch has moved on")
)

// Txn is one transaction, shared by many transitions.
type Txn struct {
	Fleet *Fleet
	// Batch is the next round trip.
	Batch *store.Batch
	// Now is the store's clock after the latest lock was taken.
	Now time.Time
	// Sent holds the message keys used in this transaction, which no receipt shows yet.
	Sent map[store.Receipt]bool

	runner *Runner
	// joined transactions belong to a caller, who commits them later or never.
	joined       bool
	fleetAskedAt time.Time

	locks   map[store.Ref]*store.Lock
	rows    map[store.ID]*Run
	changed []*Run
	lines   lineState
	notices map[store.Notice]*store.Outcome

	onCommit []func()
	onEnd    []func(committed bool)
}

// Run is a locked run. The transitions of a transaction share it, and it is saved once.
type Run struct {
	store.Save
	// Was is its status when it was locked.
	Was durabletype.Status
	// NewRound goes in the last batch, after any record that the old round adds in this transaction.
	NewRound *store.NewRound
	dirty    bool
}

// execute takes the transitions through their stages in step, one round trip for all of them at a
// time, and commits. Its error is the transaction's; each transition's own is left in its Err.
func (t *Txn) execute(ctx context.Context, tx store.Tx, group []*request) (err error) {
	t.Batch = &store.Batch{Unhurried: group[0].Alone}
	if t.Fleet = t.runner.LastFleet(); t.Fleet.stale() {
		t.ReadFleet()
	}
	defer func() { t.conclude(group, err == nil) }()
	for _, r := range group {
		if r.Work.next, r.Err = r.Work.first, nil; r.Work.entry != nil {
			t.Batch.Appends = append(t.Batch.Appends, r.Work.entry)
		}
	}
	for last := false; !last; {
		last = true
		for _, r := range group {
			if r.Work.next != nil {
				r.Work.next, r.Err = r.Work.next(t)
				last = last && r.Work.next == nil
			}
		}
		if last {
			t.addSaves()
		}
		if err := tx.Exchange(ctx, t.Batch, last); err != nil {
			return err
		}
		t.takeAnswers()
	}
	return nil
}

// takeAnswers takes in a batch's answers and begins the next.
func (t *Txn) takeAnswers() {
	if t.Batch.Now.After(t.Now) {
		t.Now = t.Batch.Now
	}
	if t.Batch.Fleet != nil {
		t.Fleet = t.runner.keepFleet(t.Batch.Fleet, t.fleetAskedAt)
	}
	for _, lock := range t.Batch.Locks {
		if lock.Row != nil && t.rows[lock.Row.ID] == nil {
			t.rows[lock.Row.ID] = &Run{Save: store.Save{Row: *lock.Row}, Was: lock.Row.Status}
		}
	}
	t.Batch = &store.Batch{}
}

// addSaves adds the changed rows, and the notices that they call for, to the last batch.
func (t *Txn) addSaves() {
	claim := t.runner.onWoken.Load()
	for _, r := range t.changed {
		if (r.Was == durabletype.Waiting || r.Was == store.Stalled) && r.NewJob && claim != nil && !t.joined {
			(*claim)(t, r)
		}
		if r.NeedsAdmission {
			t.Notify(store.AdmitNotice(r.Queue))
		} else if r.Was == durabletype.Running && r.Status != durabletype.Running {
			t.offerPlace(&r.Row)
		}
		if r.Cascade {
			t.Notify(store.Notice{Kind: store.CancelToPassOn})
		}
		if !r.WakeAt.IsZero() && t.soon(r.WakeAt.Sub(t.Now)) {
			t.Notify(store.Notice{Kind: store.DueSoon})
		}
		if r.NewRound != nil {
			t.Batch.NewRounds = append(t.Batch.NewRounds, *r.NewRound)
		}
		t.Batch.Saves = append(t.Batch.Saves, &r.Save)
	}
	if len(t.lines.writes) > 0 {
		t.addTickets()
	}
	for notice := range t.notices {
		t.Batch.Notices = append(t.Batch.Notices, notice)
	}
}

// offerPlace tells the queue of a run that stops running, if it has limits, that there is room.
func (t *Txn) offerPlace(run *store.Row) {
	if t.Fleet.Limits(run.Queue) {
		t.Notify(store.AdmitNotice(run.Queue))
	}
}

// conclude acts on the transaction's end.
func (t *Txn) conclude(group []*request, committed bool) {
	for _, r := range group {
		if entry := r.Work.entry; entry != nil {
			r.Err, entry.Repeated = AppendError(entry.Result), entry.Repeated || !committed
		}
	}
	if committed {
		for _, call := range t.onCommit {
			call()
		}
	}
	for _, call := range t.onEnd {
		call(committed)
	}
	for notice, outcome := range t.notices {
		if !committed || t.joined {
			outcome = nil // Whether it committed is unknown, so listeners should look.
		}
		t.runner.Notices.Publish(notice, outcome)
	}
}

// Then calls fn once the transaction has committed, when every answer is in.
func (t *Txn) Then(fn func()) { t.onCommit = append(t.onCommit, fn) }

// Finally calls fn when the transaction has ended, after the functions given to Then.
func (t *Txn) Finally(fn func(committed bool)) { t.onEnd = append(t.onEnd, fn) }

// Notify sends a notice when the transaction ends.
func (t *Txn) Notify(notice store.Notice) { t.announce(notice, nil) }

func (t *Txn) announce(notice store.Notice, outcome *store.Outcome) {
	if t.notices == nil {
		t.notices = map[store.Notice]*store.Outcome{}
	}
	t.notices[notice] = outcome
}

// ReadFleet has t.Fleet brought up to date for the next stage.
func (t *Txn) ReadFleet() { t.Batch.Fleet, t.fleetAskedAt = &store.Fleet{}, time.Now() }

// NoteSent adds a key to t.Sent.
func (t *Txn) NoteSent(key store.Receipt) {
	if t.Sent == nil {
		t.Sent = map[store.Receipt]bool{}
	}
	t.Sent[key] = true
}

// Touch has the row saved.
func (t *Txn) Touch(r *Run) {
	if !r.dirty {
		r.dirty = true
		t.changed = append(t.changed, r)
	}
}
