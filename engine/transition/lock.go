package transition

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Lock asks for a run. It reports whether the answer is still to come.
func (t *Txn) Lock(ref store.Ref) (pending bool) {
	if t.locks == nil {
		t.locks, t.rows = map[store.Ref]*store.Lock{}, map[store.ID]*Run{}
	}
	if t.rows[ref.ID] != nil {
		return false
	}
	if t.locks[ref] == nil {
		t.locks[ref] = &store.Lock{Ref: ref}
		t.Batch.Locks = append(t.Batch.Locks, t.locks[ref])
	}
	return true
}

// Locked returns a run that an earlier stage asked for.
func (t *Txn) Locked(ref store.Ref) (*Run, error) {
	if r := t.rows[ref.ID]; r != nil {
		return r, nil
	}
	switch lock := t.locks[ref]; {
	case lock.Row != nil:
		return t.rows[lock.Row.ID], nil
	case lock.Exists:
		return nil, ErrBusy
	}
	return nil, durabletype.ErrNotFound
}

// RunStage is a stage that has a locked run.
type RunStage func(t *Txn, r *Run) (Stage, error)

// WithRun locks a run and goes on with it.
func WithRun(ref store.Ref, next RunStage) Stage {
	if ref.UID != names.Tidy(ref.UID) {
		return withUntidyUID(ref.UID, next)
	}
	return withRun(ref, next)
}

func withRun(ref store.Ref, next RunStage) Stage {
	return func(t *Txn) (Stage, error) {
		resume := func(t *Txn) (Stage, error) {
			r, err := t.Locked(ref)
			if err != nil {
				return nil, err
			}
			return next(t, r)
		}
		if t.Lock(ref) {
			return resume, nil
		}
		return resume(t)
	}
}

// WithParent also locks the run's parent, which ending the run needs.
func WithParent(next RunStage) RunStage {
	return func(t *Txn, r *Run) (Stage, error) {
		resume := func(t *Txn) (Stage, error) {
			if t.parentBusy(r) {
				return nil, ErrBusy
			}
			return next(t, r)
		}
		if r.Parent != (store.ID{}) && t.Lock(store.Ref{ID: r.Parent}) {
			return resume, nil
		}
		return resume(t)
	}
}

func (t *Txn) parentBusy(r *Run) bool {
	if r.Parent == (store.ID{}) {
		return false
	}
	_, err := t.Locked(store.Ref{ID: r.Parent})
	return errors.Is(err, ErrBusy)
}

// Change is something done to many runs at once.
type Change struct {
	Apply func(t *Txn, r *Run)
	// MayEnd, if set, says whether Apply could end the run, and so needs its parent's lock.
	MayEnd func(t *Txn, r *Run) bool
}

// WithEach applies a change to those of the runs whose locks are free. It lists the others in busy,
// so that one held lock delays nothing else.
func WithEach(ids []store.ID, busy *[]store.ID, c Change) Stage {
	return func(t *Txn) (Stage, error) {
		*busy = nil
		for _, id := range ids {
			t.Lock(store.Ref{ID: id})
		}
		return func(t *Txn) (Stage, error) {
			var ending []*Run
			for _, id := range ids {
				switch r, err := t.Locked(store.Ref{ID: id}); {
				case errors.Is(err, ErrBusy):
					*busy = append(*busy, id)
				case err != nil:
				case r.Parent != store.ID{} && c.MayEnd != nil && c.MayEnd(t, r):
					t.Lock(store.Ref{ID: r.Parent})
					ending = append(ending, r)
				default:
					c.Apply(t, r)
				}
			}
			if len(ending) == 0 {
				return nil, nil
			}
			return func(t *Txn) (Stage, error) {
				for _, r := range ending {
					if t.parentBusy(r) {
						*busy = append(*busy, r.ID)
					} else {
						c.Apply(t, r)
					}
				}
				return nil, nil
			}, nil
		}, nil
	}
}

// BatchSize bounds the runs in one housekeeping transition.
const BatchSize = 1000

// ChangeAll applies a change to the runs whose locks are free, and counts the others.
func (r *Runner) ChangeAll(ctx context.Context, ids []store.ID, c Change) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	var busy []store.ID
	err := r.Do(ctx, 0, WithEach(ids, &busy, c))
	return len(busy), err
}

// ChangeUnmoved is ChangeAll for those of the runs that are still at the epoch at which they were read.
// Of several callers exactly one wins, and a run that has ended since is left alone.
func (r *Runner) ChangeUnmoved(ctx context.Context, runs []store.Row, c Change) (busy int, err error) {
	ids, epochs := make([]store.ID, len(runs)), make(map[store.ID]int64, len(runs))
	for i, run := range runs {
		ids[i], epochs[run.ID] = run.ID, run.Epoch
	}
	return r.ChangeAll(ctx, ids, Change{MayEnd: c.MayEnd, Apply: func(t *Txn, r *Run) {
		if r.Epoch == epochs[r.ID] {
			c.Apply(t, r)
		}
	}})
}
