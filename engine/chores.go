package engine

import (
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

// doChore gives the answers that a run owes, and does all that must follow its ending. Any worker may do so at any time, and more than once.
// The run may have been retried since it was read.
func (e *Engine) doChore(ctx context.Context, run *store.Row) error {
	if err := messages.TellOwed(ctx, e.Runner, run); err != nil || !run.Status.Ended() {
		return err
	}
	if run.MayRestart {
		if err := e.Do(ctx, 0, messages.StartNext(run.ID)); err != nil {
			return err
		}
	}
	if run.HasCallers {
		if err := messages.TellCallersOfEnding(ctx, e.Runner, run.ID); err != nil {
			return err
		}
	}
	if run.OwesSchedule() {
		if err := e.Schedules().NoteEnding(ctx, run.Schedule); err != nil {
			return err
		}
	}
	return effects.EndChildren(ctx, e.Runner, run)
}

// choreTask returns the task that works through the runs that have left something to do.
// Each has a goroutine of its own, so that one which waits for a lock holds up no other.
func (w *Worker) choreTask() Task {
	e := w.engine
	var underWay sync.Map
	return func(ctx context.Context) (time.Duration, error) {
		runs, err := e.Store.WithChores(ctx, choresPerPass)
		for _, run := range runs {
			if _, begun := underWay.LoadOrStore(run.ID, true); begun {
				continue
			}
			w.loops.Go(func() {
				ctx, stop := context.WithTimeout(w.claiming, e.FlushTimeout)
				defer stop()
				err := e.doChore(ctx, &run)
				if err == nil {
					err = e.Do(ctx, 0, choreDone(&run))
				}
				if underWay.Delete(run.ID); err == nil {
					e.Notices.Publish(store.Notice{Kind: store.ChoresToDo}, nil) // The list may have more, or this run again.
				} else if ctx.Err() == nil && !errors.Is(err, durabletype.ErrNotFound) && !errors.Is(err, transition.ErrFenced) {
					e.Outages.Note(ctx, "chores", err)
				}
			})
		}
		return AtNextPoll, err
	}
}

// choreDone takes a run off the list, unless it owes another answer, or has ended anew since it was read.
func choreDone(read *store.Row) transition.Stage {
	return transition.WithRun(store.Ref{ID: read.ID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		sameEnding := r.Generation == read.Generation && r.Status == read.Status && r.Was == read.Status
		if len(r.Owed) == 0 && (sameEnding || !r.Status.Ended()) {
			t.Batch.ChoresDone = append(t.Batch.ChoresDone, r.ID)
		}
		return nil, nil
	})
}
