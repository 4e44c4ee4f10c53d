package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/test/chaos/features"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// maxOpenRuns holds the load back on a machine that can't keep up.
	maxOpenRuns = 3000
	// overloadPause then stretches the gap between faults, which would otherwise leave too little time to work off the backlog.
	overloadPause  = 4
	progressEvery  = 30 * time.Second
	examplesOfRule = 5
)

// round is one load, under one schedule of faults.
type round struct {
	options
	*site
	out            io.Writer
	started, ended atomic.Int64
	injected       atomic.Int64
	// migratedAt is when an upgrade had replaced its first worker.
	migratedAt time.Time
}

// play runs a round and prints its figures. If it fails, the logs are kept.
func play(ctx context.Context, o options, out io.Writer) (report workload.Report, err error) {
	fmt.Fprintf(out, "seed %d: %d runs on %d workers, under at least %d faults\n", o.seed, o.runs, o.workers, o.faults)
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("the round took over %s", o.timeout))
	defer cancel()
	dir, err := os.MkdirTemp("", "chaos-")
	if err != nil {
		return report, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("seed %d, logs in %s: %w", o.seed, dir, err)
		} else {
			err = os.RemoveAll(dir)
		}
	}()
	r := &round{options: o, out: out}
	if r.site, err = openSite(ctx, dir, o); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	return r.play(ctx)
}

func (r *round) play(ctx context.Context) (workload.Report, error) {
	began := time.Now()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var faults map[string]int
	var injecting sync.WaitGroup
	injecting.Go(func() { faults = r.injectFaults(ctx, abort) })
	if r.from != "" {
		injecting.Go(func() {
			if err := r.upgrade(ctx); err != nil {
				abort(fmt.Errorf("upgrade: %w", err))
			}
		})
	}
	go r.driver.LiftQuarantines(ctx)
	scenes := make(chan []features.Scene, 1)
	go func() { scenes <- r.playScenes(ctx) }()
	accounts := r.load(ctx)
	injecting.Wait()
	restEnded := time.Now()
	played := <-scenes
	overran := time.Since(restEnded).Round(time.Second)
	if ctx.Err() != nil {
		return workload.Report{}, context.Cause(ctx)
	}
	fmt.Fprintf(r.out, "%d faults in %s: %v\n", r.injected.Load(), time.Since(began).Round(time.Second), faults)

	// The role's sessions may be read-only, or have been ended.
	pool, err := pgxpool.New(ctx, r.database.URL())
	if err != nil {
		return workload.Report{}, err
	}
	defer pool.Close()
	evidence, err := r.driver.Gather(ctx, pool, worker.EffectsFile(r.dir), append(accounts, r.witnesses...))
	if err != nil {
		return workload.Report{}, err
	}
	report := workload.Check(evidence)
	violations, err := features.Check(ctx, pool, played)
	if err != nil {
		return report, err
	}
	report.Violations = append(report.Violations, violations...)
	fmt.Fprintf(r.out, "features: %d scenes, which made the round %s longer\n", len(played), overran)
	if r.from != "" {
		r.printUpgrade(evidence.Effects)
	}
	r.print(report)
	if err = r.stopWorkers(ctx); len(report.Violations) > 0 {
		err = errors.Join(fmt.Errorf("%d violations", len(report.Violations)), err)
	}
	return report, err
}

// load spreads the runs over the faults, so that none strikes an idle system.
func (r *round) load(ctx context.Context) []*workload.Account {
	accounts := make([]*workload.Account, r.runs)
	var open errgroup.Group
	open.SetLimit(maxOpenRuns)
	interval := r.gap * time.Duration(r.faults) / time.Duration(r.runs)
	due, reported := time.Now(), time.Now()
	for n := 0; n < r.runs && ctx.Err() == nil; n++ {
		plan, needs := workload.Mixed, upgraded
		if n < r.oldRuns() {
			plan, needs = workload.Portable, allOld
		}
		for (int(r.injected.Load()) < (n+1)*r.faults/r.runs || !r.reached(needs)) && workload.Idle(ctx, 10*time.Millisecond) == nil {
			due = time.Now()
		}
		due = due.Add(interval)
		_ = workload.Idle(ctx, time.Until(due))
		open.Go(func() error {
			accounts[n] = r.driver.Finish(ctx, r.driver.Begin(ctx, plan(r.seed, n)))
			r.ended.Add(1)
			return nil
		})
		if r.started.Add(1); time.Since(reported) > progressEvery {
			reported = time.Now()
			fmt.Fprintf(r.out, "  %d started, %d ended, %d faults\n", n+1, r.ended.Load(), r.injected.Load())
		}
	}
	_ = open.Wait()
	return accounts
}

func (r *round) print(report workload.Report) {
	failures := maps.Clone(report.Endings)
	delete(failures, "")
	fmt.Fprintf(r.out, "runs: %d completed, others %v; %d started by workers, the rest by a client; %d children planned; %d retries, %d forks\n",
		report.Endings[""], failures, report.StartsByWorkers, report.Children, report.Retries, report.Forks)
	fmt.Fprintf(r.out, "steps: %d calls, %d repeats, %d by a worker that had lost the run, %d at-most-once in doubt\n",
		report.Calls, report.Repeats, report.Stale, report.MayHaveRun)
	fmt.Fprintf(r.out, "%d recoveries, %d quarantines, %d signals consumed, %d sleeps timed, %d commit replies dropped, %d cancels sent to statements\n",
		report.Recoveries, report.Quarantines, report.Signals, report.Sleeps, r.repliesDropped.Load(), r.cancelsSent.Load())
	fmt.Fprintf(r.out, "limited queue: peaked at %d of %d at once, and %d of %d in a period\n",
		report.PeakLimited, workload.Limits.Concurrency, report.PeakRate, workload.Limits.Rate)
	for _, build := range []workload.Build{workload.Safe, workload.Unsafe, workload.Panicking, workload.Plain} {
		fmt.Fprintf(r.out, "%s builds: %d runs stalled, %d went on by rehearsal\n", build, report.Stalled[build], report.WentOn[build])
	}
	fmt.Fprintf(r.out, "%d runs had a stall accepted after a rollback\n", report.Accepted)
	byRule := map[workload.Rule][]string{}
	for _, v := range report.Violations {
		byRule[v.Rule] = append(byRule[v.Rule], v.Detail)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		details := byRule[rule]
		fmt.Fprintf(r.out, "VIOLATED %d times: %s\n", len(details), rule)
		for _, detail := range details[:min(len(details), examplesOfRule)] {
			fmt.Fprintln(r.out, "  ", detail)
		}
	}
}
