package library

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/durable"
)

const (
	// commitDelay is more than the time between the date of an ending and its commit.
	commitDelay = time.Minute
	// quietSweeps is how many sweeps skip the list of notices while nothing is stalled. That list reads every open run.
	quietSweeps = 24
)

// Watch acts for the runs whose steps the engine has stopped calling, until ctx ends. It starts a StallNotice for each
// stall, and a CleanUp for each run that was terminated, or is stalled despite a cancel. Their uids derive from what
// they are for, so any number of processes may watch, and a crash loses nothing.
func (h *Host) Watch(ctx context.Context, client *durable.Client) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { h.followRetention(ctx, client) })
	w := watcher{Host: h, client: client, endedSince: time.Now().Add(-service.TerminationsLookBack)}
	for failing := false; ctx.Err() == nil; {
		began := time.Now()
		err := errors.Join(w.sweepStalled(ctx), w.sweepTerminated(ctx))
		if err != nil && !failing && ctx.Err() == nil {
			h.log.Warn("stalled and terminated runs can't be looked after yet", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		// However many runs are stalled, sweeping keeps a connection busy for no more than half of the time.
		case <-time.After(max(h.SweepEvery, time.Since(began))):
		}
	}
}

type watcher struct {
	*Host
	client *durable.Client
	// endedSince is the time before which every terminated run has its CleanUp.
	endedSince time.Time
	// skipNotices counts down the quietSweeps.
	skipNotices int
}

// openNotices returns the uids of the open StallNotice runs, or none in a quiet sweep.
func (w *watcher) openNotices(ctx context.Context) (map[string]bool, error) {
	open := map[string]bool{}
	if w.skipNotices > 0 {
		w.skipNotices--
		return open, nil
	}
	filter := durable.Filter{Workflow: stallNotice.Name, Statuses: []durable.Status{durable.Queued, durable.Running, durable.Waiting}}
	for notice, err := range allRuns(ctx, w.client, filter) {
		if err != nil {
			return nil, err
		}
		open[notice.UID] = true
	}
	if len(open) == 0 {
		w.skipNotices = quietSweeps
	}
	return open, nil
}

func (w *watcher) sweepStalled(ctx context.Context) error {
	// Read first, so that a notice whose stall is missing from the next list is certainly out of date.
	open, err := w.openNotices(ctx)
	if err != nil {
		return err
	}
	over := maps.Clone(open)
	var failed error // One run's trouble must not keep the others waiting.
	for run, err := range allRuns(ctx, w.client, durable.Filter{Stalled: true}) {
		if err != nil {
			return err
		}
		if run.Stalled != nil && w.entry(run.Workflow) != nil {
			uid := derivedUID(noticePrefix, run.UID, run.Stalled.Since)
			delete(over, uid)
			w.skipNotices = 0
			failed = cmp.Or(failed, w.stalled(ctx, run, uid, open[uid]))
		}
	}
	for uid := range over {
		failed = cmp.Or(failed, unlessOver(stallOver.Send(ctx, w.client, uid, struct{}{})))
	}
	return failed
}

func (w *watcher) stalled(ctx context.Context, run durable.Summary, noticeUID string, noticed bool) error {
	entry := w.entry(run.Workflow)
	if !noticed && entry.Halts != nil {
		if _, err := stallNotice.Start(ctx, w.client, noticeUID, subject{UID: run.UID, Workflow: run.Workflow}, durable.OnQueue(run.Queue)); err != nil {
			return err
		}
	}
	if run.Cancel != nil {
		return w.startCleanUp(ctx, run)
	}
	parentUID := catalog.Run{StartedBy: run.StartedBy}.ParentUID()
	if !entry.CancelledWithParent || parentUID == "" {
		return nil
	}
	parent, err := summaryOf(ctx, w.client, parentUID)
	if err == nil && parent.Cancel != nil {
		err = w.client.Cancel(ctx, run.UID, parent.Cancel.Reason, durable.By(run.StartedBy))
	}
	return unlessOver(err)
}

func (w *watcher) sweepTerminated(ctx context.Context) (failed error) {
	seenUntil := w.endedSince
	for run, err := range allRuns(ctx, w.client, durable.Filter{Statuses: []durable.Status{durable.Cancelled}, Limit: 100}) {
		if err != nil {
			return err
		}
		if run.UpdatedAt.Before(w.endedSince) {
			break
		}
		if settled := run.UpdatedAt.Add(-commitDelay); settled.After(seenUntil) {
			seenUntil = settled
		}
		if terminated(run) && w.entry(run.Workflow) != nil {
			failed = cmp.Or(failed, w.startCleanUp(ctx, run))
		}
	}
	if failed == nil {
		w.endedSince = seenUntil
	}
	return failed
}

func (w *watcher) startCleanUp(ctx context.Context, run durable.Summary) error {
	uid := derivedUID(cleanUpPrefix, run.UID, run.CreatedAt)
	// Most sweeps find it started, and a read costs less than a start.
	if _, err := summaryOf(ctx, w.client, uid); !errors.Is(err, durable.ErrNotFound) {
		return err
	}
	request := cleanUpRequest{UID: run.UID, Workflow: run.Workflow, Cancel: *run.Cancel}
	_, err := cleanUp.Start(ctx, w.client, uid, request, durable.OnQueue(run.Queue))
	return err
}

// allRuns reads a list through all its pages.
func allRuns(ctx context.Context, client *durable.Client, filter durable.Filter) iter.Seq2[durable.Summary, error] {
	return func(yield func(durable.Summary, error) bool) {
		for {
			page, err := client.List(ctx, filter)
			if err != nil {
				yield(durable.Summary{}, err)
				return
			}
			for _, run := range page.Runs {
				if !yield(run, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			filter.Cursor, filter.Limit = page.Next, 1000
		}
	}
}

// derivedUID has a fixed length, since the run's own uid may be as long as one can be.
func derivedUID(prefix, uid string, at time.Time) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", at.UnixMicro(), uid))
	return fmt.Sprintf("%s%x", prefix, sum[:12])
}

// summaryOf reads a run without its values, which may be what can't be read.
func summaryOf(ctx context.Context, client *durable.Client, uid string) (durable.Summary, error) {
	page, err := client.List(ctx, durable.Filter{UID: uid, Limit: 1})
	if err != nil || len(page.Runs) == 0 {
		return durable.Summary{}, cmp.Or(err, error(durable.ErrNotFound))
	}
	return page.Runs[0], nil
}

func terminated(run durable.Summary) bool { return run.Cancel != nil && run.Cancel.Terminated }

// unlessOver drops the errors that say that there is nothing left to do.
func unlessOver(err error) error {
	if errors.Is(err, durable.ErrEnded) || errors.Is(err, durable.ErrNotFound) || errors.Is(err, durable.ErrSignalClosed) {
		return nil
	}
	return err
}
