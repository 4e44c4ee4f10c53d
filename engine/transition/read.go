package transition

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/commit"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Router knows which workers can take a run. Package recovery supplies it.
type Router interface {
	// Keeps reports whether a worker of the run's own version can take it.
	Keeps(run *store.Row) bool
	// Serves reports whether any worker can take the run.
	Serves(run *store.Row) bool
	// Untried returns a worker that should try a stalled run, or nil.
	Untried(run *store.Row) *durabletype.Executor
	// Route names the workers that may take a run which has become due.
	Route(run *store.Row) string
}

// Fleet is who works, and which queues have limits. Transitions use a copy up to a second old:
// a run that it sends the wrong way is put right by its claim, or by the sweep.
type Fleet struct {
	*store.Fleet
	Router
	readAt time.Time
}

func (f *Fleet) stale() bool { return time.Since(f.readAt) > PollInterval }

func (r *Runner) keepFleet(read *store.Fleet, at time.Time) *Fleet {
	fleet := &Fleet{Fleet: read, Router: r.NewRouter(read.Executors), readAt: at}
	r.fleet.Store(fleet)
	return fleet
}

// LastFleet returns the fleet as it was last read.
func (r *Runner) LastFleet() *Fleet { return r.fleet.Load() }

// RecentFleet reads the fleet, unless it was read within the last poll.
func (r *Runner) RecentFleet(ctx context.Context) (*Fleet, error) {
	if fleet := r.LastFleet(); !fleet.stale() {
		return fleet, nil
	}
	return r.ReadFleet(ctx)
}

// ReadFleet reads who works now.
func (r *Runner) ReadFleet(ctx context.Context) (*Fleet, error) {
	var fleet *Fleet
	err := r.Read(ctx, func(t *Txn) {
		t.ReadFleet()
		t.Then(func() { fleet = t.Fleet })
	})
	if err != nil {
		return nil, err
	}
	return fleet, nil
}

// Read sends the questions that ask adds to a batch, under the call timeout.
func (r *Runner) Read(ctx context.Context, ask func(t *Txn)) error {
	return r.call(ctx, r.reads, &request{Work: work{first: func(t *Txn) (Stage, error) { ask(t); return nil, nil }}})
}

// ReadThrough is Read, through tx if there is one.
func (r *Runner) ReadThrough(ctx context.Context, tx store.Tx, ask func(*store.Batch)) error {
	if tx == nil {
		return r.Read(ctx, func(t *Txn) { ask(t.Batch) })
	}
	var batch store.Batch
	ask(&batch)
	return tx.Exchange(ctx, &batch, true)
}

// Lookup reads one run, through tx if there is one.
func (r *Runner) Lookup(ctx context.Context, tx store.Tx, query store.Lookup) (_ *store.Run, err error) {
	if query.ID == (store.ID{}) {
		query.UID, err = r.StoredUID(ctx, tx, query.UID)
		if err := cmp.Or(err, CheckUID(query.UID)); err != nil {
			return nil, err
		}
	}
	if err := r.ReadThrough(ctx, tx, func(batch *store.Batch) { batch.Lookups = append(batch.Lookups, &query) }); err != nil {
		return nil, err
	}
	if query.Run == nil {
		return nil, durabletype.ErrNotFound
	}
	return query.Run, nil
}

// Ask makes a plain call to the store, under a timeout.
func Ask[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := call(ctx)
	if _, coded := errors.AsType[*durabletype.Error](err); err != nil && !coded {
		err = commit.Unavailable(ctx, err)
	}
	return answer, err
}

// Watch calls look now, and again on each of the notices and each poll, until look is done.
// The store being away is no reason to give up.
func (r *Runner) Watch(ctx context.Context, look func(*store.Outcome) (done bool, err error), notices ...store.Notice) error {
	r.Listen()
	sub := r.Notices.Subscribe(notices...)
	defer r.Notices.Unsubscribe(sub, notices...)
	for outcome := (*store.Outcome)(nil); ; {
		done, err := look(outcome)
		if done || err != nil && !errors.Is(err, durabletype.ErrUnavailable) {
			return err
		}
		if outcome, err = r.AwaitNotice(ctx, sub); err != nil {
			return err
		}
	}
}

// AwaitNotice returns on a notice, or at the next poll.
func (r *Runner) AwaitNotice(ctx context.Context, sub <-chan *store.Outcome) (*store.Outcome, error) {
	select {
	case outcome := <-sub:
		return outcome, nil
	// All watchers poll at the same moment, so that their reads share a query.
	case <-time.After(r.IdlePoll - time.Since(r.began)%r.IdlePoll):
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.Life.Done():
		return nil, commit.ErrClosed
	}
}
