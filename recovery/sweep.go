package recovery

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/engine/transition"
)

// sweep queues the runs of dead executors again, reroutes the queued runs that nothing would fetch,
// and has this worker try the stalled runs that its build has not. No part's failure stops the others.
func (m *Monitor) sweep(ctx context.Context) error {
	return errors.Join(
		m.removeSilent(ctx),
		m.inBatches(ctx, func(ctx context.Context) (int, int, error) { return RecoverOrphans(ctx, m.runner) }),
		m.inBatches(ctx, func(ctx context.Context) (int, int, error) {
			return RerouteStranded(ctx, m.runner, max(m.Interval, time.Second))
		}),
		m.offerStalled(ctx),
		m.compact(ctx),
	)
}

func (m *Monitor) removeSilent(ctx context.Context) error {
	if !m.mayJudge() {
		return nil
	}
	// If this call were slow, it could declare workers dead for an outage that began after mayJudge was asked.
	ctx, cancel := context.WithTimeout(ctx, m.deadAfter/3)
	defer cancel()
	names, err := m.runner.Store.RemoveSilent(ctx, m.Interval)
	for _, name := range names {
		m.Logger.WarnContext(ctx, "a worker has gone silent; recovering its runs", "executor", name)
	}
	return err
}

func (m *Monitor) compact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	return m.runner.Store.Compact(ctx)
}

// inBatches repeats a task until it finds nothing, or an interval has passed. What it found locked is
// most likely in another sweeper's hands, so it gives that a few more tries only.
func (m *Monitor) inBatches(ctx context.Context, task func(context.Context) (found, busy int, err error)) error {
	const maxBusyTries, busyPause = 5, 20 * time.Millisecond
	for began, busyTries := time.Now(), 0; busyTries < maxBusyTries; {
		batchCtx, cancel := context.WithTimeout(ctx, m.Timeout)
		found, busy, err := task(batchCtx)
		cancel()
		switch {
		case err != nil || found == 0:
			return err
		case time.Since(began) > m.Interval:
			return nil
		case busy == found:
			busyTries++
			time.Sleep(busyPause)
		}
	}
	return nil
}

// RecoverOrphans queues again a batch of the runs whose executor has no heartbeat.
// It counts those it found, and those of them that were locked.
func RecoverOrphans(ctx context.Context, runner *transition.Runner) (found, busy int, err error) {
	orphans, err := runner.Store.Orphans(ctx, transition.BatchSize)
	if err != nil || len(orphans) == 0 {
		return 0, 0, err
	}
	if _, err := runner.ReadFleet(ctx); err != nil {
		return 0, 0, err
	}
	busy, err = runner.ChangeUnmoved(ctx, orphans, transition.Change{Apply: recoverRun})
	return len(orphans), busy, err
}

// RerouteStranded gives new jobs to a batch of the queued runs that no worker would ever fetch.
// patience is how long a fetched job may go unclaimed. It counts like RecoverOrphans.
func RerouteStranded(ctx context.Context, runner *transition.Runner, patience time.Duration) (found, busy int, err error) {
	live, err := runner.ReadFleet(ctx)
	if err != nil {
		return 0, 0, err
	}
	stranded, err := runner.Store.Stranded(ctx, fleet(live.Executors).fetches(), patience, transition.BatchSize)
	if err != nil {
		return 0, 0, err
	}
	busy, err = runner.ChangeAll(ctx, stranded, transition.Change{Apply: func(t *transition.Txn, r *transition.Run) {
		if r.Route != "" {
			t.Enqueue(r)
		}
	}})
	return len(stranded), busy, err
}
