package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// choresPerPass bounds the runs whose chores are under way at once. Their transitions share commits.
const choresPerPass = 256

// doChore does all that must follow a run's ending. Any worker may do so at any time, and more than once.
// The run may have been retried since it was read.
func (e *Engine) doChore(ctx context.Context, run *store.Row) error {
	if run.MayRestart {
		if err := e.Do(ctx, 0, messages.StartNext(run.ID)); err != nil {
			return err
		}
	}
	return effects.EndChildren(ctx, e.Runner, run)
}

// doChores works through the runs whose endings have left something to do.
func (w *Worker) doChores(ctx context.Context) (time.Duration, error) {
	e := w.engine
	runs, err := e.Store.WithChores(ctx, choresPerPass)
	if err != nil || len(runs) == 0 {
		return AtNextPoll, err
	}
	// One that waits for a lock is left for a later pass, so that it holds up no other.
	patience, stop := context.WithTimeout(ctx, e.FlushTimeout/4)
	defer stop()
	errs := make([]error, len(runs))
	var all sync.WaitGroup
	for i := range runs {
		all.Go(func() {
			if errs[i] = e.doChore(patience, &runs[i]); errs[i] == nil {
				errs[i] = e.Do(patience, 0, choreDone(&runs[i]))
			}
			if patience.Err() != nil || errors.Is(errs[i], durabletype.ErrNotFound) {
				errs[i] = nil
			}
		})
	}
	all.Wait()
	return 0, cmp.Or(errs...)
}

// choreDone takes a run off the list, unless it has moved on since it was read, and so may have ended again.
func choreDone(read *store.Row) transition.Stage {
	return transition.WithRun(store.Ref{ID: read.ID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if r.Generation == read.Generation && r.Status == read.Status && r.Was == read.Status {
			t.Batch.ChoresDone = append(t.Batch.ChoresDone, r.ID)
		}
		return nil, nil
	})
}
