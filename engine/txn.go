package engine

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// stage is one step of a transition. It reads the answers to what it asked for last, asks for more
// through t.batch, and returns the stage that needs those answers, or nil. A stage that returns an
// error must have changed nothing. A transition starts over whenever its transaction fails, which
// may happen after the commit, so it must recognise its own work.
type stage func(t *txn) (next stage, err error)

var (
	// errBusy asks for the transition to be tried again in a later transaction.
	errBusy = errors.New("another transaction holds a lock that it needs")
	// errFenced tells an execution that the run is no longer its own.
	errFenced = errors.New("the run's epoch has moved on")
)

// txn is one transaction, shared by many transitions.
type txn struct {
	engine *Engine
	// worker is nil unless this transaction may claim runs.
	worker *Worker
	// joined transactions belong to a caller, who commits them later or never.
	joined bool
	fleet  *Fleet
	batch  *Batch
	now    time.Time

	locks   map[Ref]*Lock
	rows    map[ID]*row
	changed []*row
	notices map[Topic]*Outcome
	// sent holds the message keys used in this transaction, which no receipt shows yet.
	sent map[Receipt]bool

	current   *transition
	callbacks []callback
	claims    []*claim
}

type callback struct {
	owner *transition
	call  func() error
}

// row is a locked run. The transitions of a transaction share it, and it is saved once.
type row struct {
	Save
	// was is its status when it was locked.
	was   durabletype.Status
	dirty bool
	// reset goes in the last batch, after any record that the old round adds in this transaction.
	reset *Reset
}

// execute takes the transitions through their stages in step, one round trip for all of them at a
// time, and commits. Its error is the transaction's; each transition's own is left in its err.
func (t *txn) execute(ctx context.Context, tx Tx, transitions []*transition) (err error) {
	t.batch = &Batch{}
	if t.fleet = t.engine.fleet.Load(); time.Since(t.fleet.readAt) > pollInterval {
		t.readFleet()
	}
	defer func() { t.conclude(transitions, err == nil) }()
	for _, tr := range transitions {
		if tr.next, tr.err = tr.first, nil; tr.entry != nil {
			t.batch.Appends = append(t.batch.Appends, tr.entry)
		}
	}
	for last := false; !last; {
		last = true
		for _, tr := range transitions {
			if tr.next != nil {
				t.current = tr
				tr.next, tr.err = tr.next(t)
				last = last && tr.next == nil
			}
		}
		if last {
			t.seal()
		}
		if err := tx.Exchange(ctx, t.batch, last); err != nil {
			return err
		}
		t.absorb()
	}
	return nil
}

// absorb takes in a batch's answers and begins the next.
func (t *txn) absorb() {
	if t.batch.Now.After(t.now) {
		t.now = t.batch.Now
	}
	if t.batch.Fleet != nil {
		t.fleet = t.batch.Fleet
		t.engine.fleet.Store(t.fleet)
	}
	for _, lock := range t.batch.Locks {
		if lock.Row != nil && t.rows[lock.Row.ID] == nil {
			t.rows[lock.Row.ID] = &row{Save: Save{Row: *lock.Row}, was: lock.Row.Status}
		}
	}
	t.batch = &Batch{}
}

// seal adds the changed rows, and the notices that they call for, to the last batch.
func (t *txn) seal() {
	for _, r := range t.changed {
		if r.was == durabletype.Waiting && r.Ring {
			t.claimIfIdle(r)
		}
		if r.Held || r.was == durabletype.Running && r.Status != durabletype.Running && t.fleet.limits(r.Queue) {
			t.notify(gateTopic(r.Queue))
		}
		if r.Cascade {
			t.notify(Topic{Kind: topicCascades})
		}
		if !r.WakeAt.IsZero() && t.soon(r.WakeAt.Sub(t.now)) {
			t.notify(Topic{Kind: topicTimers})
		}
		if r.reset != nil {
			t.batch.Resets = append(t.batch.Resets, *r.reset)
		}
		t.batch.Saves = append(t.batch.Saves, &r.Save)
	}
	for topic := range t.notices {
		t.batch.Notices = append(t.batch.Notices, topic)
	}
}

// conclude acts on the transaction's end.
func (t *txn) conclude(transitions []*transition, committed bool) {
	for _, tr := range transitions {
		if tr.entry != nil {
			tr.err, tr.entry.Repeated = tr.entry.err(), tr.entry.Repeated || !committed
		}
	}
	if committed {
		for _, c := range t.callbacks {
			if err := c.call(); err != nil {
				c.owner.err = err
			}
		}
	}
	for _, c := range t.claims {
		c.conclude(committed)
	}
	for topic, outcome := range t.notices {
		if !committed || t.joined {
			outcome = nil // Whether it committed is unknown, so listeners should look.
		}
		t.engine.hub.publish(topic, outcome)
	}
}

// then calls fn once the transaction has committed, when every answer is in.
func (t *txn) then(fn func() error) { t.callbacks = append(t.callbacks, callback{t.current, fn}) }

func (t *txn) notify(topic Topic) { t.announce(topic, nil) }

func (t *txn) announce(topic Topic, outcome *Outcome) {
	if t.notices == nil {
		t.notices = map[Topic]*Outcome{}
	}
	t.notices[topic] = outcome
}

// readFleet has t.fleet brought up to date for the next stage.
func (t *txn) readFleet() { t.batch.Fleet = &Fleet{readAt: time.Now()} }

// lock asks for a run. It reports whether the answer is still to come.
func (t *txn) lock(ref Ref) (pending bool) {
	if t.locks == nil {
		t.locks, t.rows = map[Ref]*Lock{}, map[ID]*row{}
	}
	if t.rows[ref.ID] != nil {
		return false
	}
	if t.locks[ref] == nil {
		t.locks[ref] = &Lock{Ref: ref}
		t.batch.Locks = append(t.batch.Locks, t.locks[ref])
	}
	return true
}

// row returns a run that an earlier stage asked for.
func (t *txn) row(ref Ref) (*row, error) {
	if r := t.rows[ref.ID]; r != nil {
		return r, nil
	}
	switch lock := t.locks[ref]; {
	case lock.Row != nil:
		return t.rows[lock.Row.ID], nil
	case lock.Exists:
		return nil, errBusy
	}
	return nil, durabletype.ErrNotFound
}

// touch has the row saved.
func (t *txn) touch(r *row) {
	if !r.dirty {
		r.dirty = true
		t.changed = append(t.changed, r)
	}
}

type rowStage func(t *txn, r *row) (stage, error)

// withRun locks a run and goes on with it.
func withRun(ref Ref, next rowStage) stage {
	return func(t *txn) (stage, error) {
		resume := func(t *txn) (stage, error) {
			r, err := t.row(ref)
			if err != nil {
				return nil, err
			}
			return next(t, r)
		}
		if t.lock(ref) {
			return resume, nil
		}
		return resume(t)
	}
}

// withParent also locks the run's parent, which ending the run needs.
func withParent(next rowStage) rowStage {
	return func(t *txn, r *row) (stage, error) {
		resume := func(t *txn) (stage, error) {
			if t.parentBusy(r) {
				return nil, errBusy
			}
			return next(t, r)
		}
		if r.Parent != (ID{}) && t.lock(Ref{ID: r.Parent}) {
			return resume, nil
		}
		return resume(t)
	}
}

func (t *txn) parentBusy(r *row) bool {
	if r.Parent == (ID{}) {
		return false
	}
	_, err := t.row(Ref{ID: r.Parent})
	return errors.Is(err, errBusy)
}

// change is something done to many runs at once.
type change struct {
	apply func(t *txn, r *row)
	// mayEnd, if set, says whether apply could end the run, and so needs its parent's lock.
	mayEnd func(t *txn, r *row) bool
}

// withEach applies a change to those of the runs whose locks are free. It lists the others in busy,
// so that one held lock delays nothing else.
func withEach(ids []ID, busy *[]ID, c change) stage {
	return func(t *txn) (stage, error) {
		*busy = nil
		for _, id := range ids {
			t.lock(Ref{ID: id})
		}
		return func(t *txn) (stage, error) {
			var ending []*row
			for _, id := range ids {
				switch r, err := t.row(Ref{ID: id}); {
				case errors.Is(err, errBusy):
					*busy = append(*busy, id)
				case err != nil:
				case r.Parent != ID{} && c.mayEnd != nil && c.mayEnd(t, r):
					t.lock(Ref{ID: r.Parent})
					ending = append(ending, r)
				default:
					c.apply(t, r)
				}
			}
			if len(ending) == 0 {
				return nil, nil
			}
			return func(t *txn) (stage, error) {
				for _, r := range ending {
					if t.parentBusy(r) {
						*busy = append(*busy, r.ID)
					} else {
						c.apply(t, r)
					}
				}
				return nil, nil
			}, nil
		}, nil
	}
}
