package engine

import (
	"context"
	"time"
)

// releaseAll applies release to those of the runs that are still at the epoch at which they were
// read. Of several callers exactly one wins, and a run that has ended since is left alone.
func (e *Engine) releaseAll(ctx context.Context, runs []Row, release change) (busy int, err error) {
	ids, epochs := make([]ID, len(runs)), make(map[ID]int64, len(runs))
	for i, run := range runs {
		ids[i], epochs[run.ID] = run.ID, run.Epoch
	}
	return e.changeAll(ctx, ids, change{func(t *txn, r *row) {
		if r.Epoch == epochs[r.ID] {
			release.apply(t, r)
		}
	}, release.mayEnd})
}

// RecoverOrphans queues again a batch of the runs whose executor has no heartbeat.
// It counts those it found, and those of them that were locked.
func (e *Engine) RecoverOrphans(ctx context.Context) (found, busy int, err error) {
	orphans, err := e.store.Orphans(ctx, sweepBatch)
	if err != nil || len(orphans) == 0 {
		return 0, 0, err
	}
	if _, err := e.Fleet(ctx); err != nil {
		return 0, 0, err
	}
	busy, err = e.releaseAll(ctx, orphans, change{(*txn).recover, (*txn).recoveryEnds})
	return len(orphans), busy, err
}

// RerouteStranded gives new jobs to a batch of the queued runs that no worker would ever fetch.
// patience is how long a fetched job may go unclaimed. It counts like RecoverOrphans.
func (e *Engine) RerouteStranded(ctx context.Context, patience time.Duration) (found, busy int, err error) {
	fleet, err := e.Fleet(ctx)
	if err != nil {
		return 0, 0, err
	}
	stranded, err := e.store.Stranded(ctx, fleet.lanes(), patience, sweepBatch)
	if err != nil {
		return 0, 0, err
	}
	busy, err = e.changeAll(ctx, stranded, change{apply: func(t *txn, r *row) {
		if r.Route != "" {
			t.enqueue(r)
		}
	}})
	return len(stranded), busy, err
}

// Compact has the store free the room of spent jobs.
func (e *Engine) Compact(ctx context.Context) error { return e.store.Compact(ctx) }

// purger returns the task that deletes runs which have outlived the retention, a batch at a time.
func (w *Worker) purger() func(context.Context) (time.Duration, error) {
	batch := sweepBatch
	return func(ctx context.Context) (time.Duration, error) {
		deleted, err := w.engine.store.Purge(ctx, w.options.Retention, batch)
		switch {
		case err != nil:
			batch = max(batch/4, 1) // Their histories may be too long for one transaction.
		case deleted == batch:
			batch = min(batch*2, sweepBatch)
			return 0, nil
		}
		return atNextPoll, err
	}
}
