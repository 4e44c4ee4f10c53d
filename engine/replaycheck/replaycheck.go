// Package replaycheck rehearses the open runs of a store with a build that has yet to be deployed, and sums up the verdicts.
package replaycheck

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	runsPerPage = 1000
	// A snapshot holds at most snapshotBytes, unless one run is larger. Three are in memory at most.
	snapshotBytes = 16 << 20
	readAttempts  = 3
)

// Options configure [Check].
type Options struct {
	Store      store.Snapshots
	Codec      durabletype.Codec
	Bodies     map[string]exec.Body
	Executions host.Config
	// Timeout bounds each read.
	Timeout time.Duration
	// Progress, if set, is told how many runs have been rehearsed, about every thousand.
	Progress func(runs int)
}

// Check rehearses the runs that are open as it begins.
func Check(ctx context.Context, o Options) (*durabletype.ReplayReport, error) {
	o.Executions.Coder = payload.Coder{Codec: o.Codec}
	snapshots, sum := make(chan *store.Batch, 1), newSummary()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(snapshots)
		return o.readAll(ctx, snapshots)
	})
	group.Go(func() error {
		for snapshot := range snapshots {
			if o.rehearseAll(ctx, snapshot, sum); o.Progress != nil {
				o.Progress(sum.report.Runs)
			}
		}
		return ctx.Err()
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return sum.sorted(), nil
}

func (o *Options) readAll(ctx context.Context, snapshots chan<- *store.Batch) error {
	var start store.Batch
	if err := o.read(ctx, func(ctx context.Context) error { return o.Store.ReadSnapshot(ctx, &start) }); err != nil {
		return err
	}
	open := []durabletype.Status{durabletype.Queued, durabletype.Running, durabletype.Waiting, store.Stalled}
	query := store.ListQuery{Filter: durabletype.Filter{Statuses: open, Limit: runsPerPage}, OldestFirst: true}
	for {
		var ids []store.ID
		var sizes map[store.ID]int
		var last store.Run
		err := o.read(ctx, func(ctx context.Context) error {
			page, err := o.Store.List(ctx, query)
			ids = nil
			for _, run := range page {
				if !run.CreatedAt.After(start.Now) {
					ids, last = append(ids, run.ID), run
				}
			}
			if err == nil {
				sizes, err = o.Store.HistorySizes(ctx, ids)
			}
			return err
		})
		if err == nil {
			err = o.readRuns(ctx, ids, sizes, snapshots)
		}
		if err != nil || len(ids) < runsPerPage {
			return err
		}
		query.AfterTime, query.AfterID = last.CreatedAt, last.ID
	}
}

func (o *Options) readRuns(ctx context.Context, ids []store.ID, sizes map[store.ID]int, snapshots chan<- *store.Batch) error {
	for len(ids) > 0 {
		count, bytes := 1, sizes[ids[0]]
		for ; count < len(ids) && bytes+sizes[ids[count]] <= snapshotBytes; count++ {
			bytes += sizes[ids[count]]
		}
		var snapshot *store.Batch
		err := o.read(ctx, func(ctx context.Context) error {
			snapshot = &store.Batch{}
			for _, id := range ids[:count] {
				snapshot.Histories = append(snapshot.Histories, &store.History{Run: id})
				snapshot.Lookups = append(snapshot.Lookups, &store.Lookup{Ref: store.Ref{ID: id}, WithInput: true})
			}
			return o.Store.ReadSnapshot(ctx, snapshot)
		})
		if err != nil {
			return err
		}
		select {
		case snapshots <- snapshot:
			ids = ids[count:]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// read tries again, because a standby cancels the queries that hold up its replay.
func (o *Options) read(ctx context.Context, call func(context.Context) error) (err error) {
	for range readAttempts {
		_, err = transition.Ask(ctx, o.Timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (o *Options) rehearseAll(ctx context.Context, snapshot *store.Batch, sum *summary) {
	verdicts := make([]*durabletype.Verdict, len(snapshot.Lookups))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; int(i) < len(verdicts) && ctx.Err() == nil; i = next.Add(1) - 1 {
				verdicts[i] = o.rehearse(ctx, snapshot.Lookups[i].Run, snapshot.Histories[i], snapshot.Now)
			}
		})
	}
	workers.Wait()
	for i, verdict := range verdicts {
		if verdict != nil {
			sum.add(snapshot.Lookups[i].Run, verdict)
		}
	}
}

// rehearse returns nil for a run that has ended since it was listed.
func (o *Options) rehearse(ctx context.Context, run *store.Run, history *store.History, now time.Time) *durabletype.Verdict {
	switch {
	case run == nil || run.Status.Ended():
		return nil
	case o.Bodies[run.Workflow] == nil:
		return &durabletype.Verdict{Outlook: durabletype.NoWorkflow, Reason: "the build has no workflow of this name"}
	}
	rehearsal := exec.Rehearse(ctx, &o.Executions, o.Bodies[run.Workflow], run, &host.Update{Row: run.Row, Now: now, History: *history}, nil)
	if rehearsal == nil {
		return nil
	}
	return &rehearsal.Verdict.Verdict
}
