// Command chaos runs a mixed load on real worker processes and a real PostgreSQL, breaks them on a seeded
// schedule, and checks that nothing was lost, stuck or doubled. docs/guarantees.md says what it checks.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/datalayer/datalayer-durable/test/chaos/worker"
)

// options size a round.
type options struct {
	seed                   uint64
	runs, faults, workers  int
	gap, patience, timeout time.Duration
	deck                   []fault
	// share sizes the second workload: its runs, as a part of runs.
	share float64
	// from is the commit to upgrade from, if any.
	from string
}

func main() {
	worker.ServeIfAsked()
	o := options{deck: deck}
	flag.Uint64Var(&o.seed, "seed", rand.Uint64(), "decides the runs and the faults, though not how they interleave")
	flag.IntVar(&o.runs, "runs", 100_000, "runs to start, not counting their children")
	flag.Float64Var(&o.share, "share", 0.03, "runs to add for the scenes of features, as a part of -runs")
	flag.IntVar(&o.faults, "faults", 200, "the least number of faults; they go on until every run has started")
	flag.IntVar(&o.workers, "workers", 4, "worker processes")
	flag.DurationVar(&o.gap, "gap", 1200*time.Millisecond, "the mean time between faults")
	flag.DurationVar(&o.patience, "patience", 5*time.Minute, "how long a run, or a graceful stop, may take before it counts as stuck")
	flag.DurationVar(&o.timeout, "timeout", time.Hour, "bounds the whole round")
	flag.StringVar(&o.from, "from", "", "begin with the workers of this `commit`, and upgrade them one by one")
	flag.Func("only", "deal only these `faults`, as in kill,read-only", func(names string) (err error) {
		o.deck, err = pickFaults(names)
		return err
	})
	flag.Parse()
	if flag.NArg() > 0 || min(o.runs, o.faults, o.workers) < 1 || !(o.share >= 0 && o.share <= 1) || min(o.gap, o.patience, o.timeout) <= 0 {
		fmt.Fprintln(os.Stderr, "chaos takes only flags, its counts and durations must be positive, and its share from 0 to 1")
		os.Exit(2)
	}
	if o.from != "" && !slices.ContainsFunc(o.deck, func(f fault) bool { return f.needs == allOld }) {
		fmt.Fprintln(os.Stderr, "with -from, -only must name a fault that old workers can be dealt, such as kill")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	_, err := play(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	fmt.Println("ok: nothing lost, stuck or doubled")
}
