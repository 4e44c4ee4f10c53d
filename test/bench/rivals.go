package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"time"
)

const (
	waiterTimeout = 24 * time.Hour
	// A trial of throughput starts runs for this long, so that a fast side is measured no more briefly than a slow one.
	startWindow = 4 * time.Second
)

type measurement = func(context.Context, system) (figures, error)

// versus sets us against DBOS, with its queue and without.
func versus(open opener, measure measurement) []side {
	return []side{{"ours", on(open, measure)}, {"DBOS unqueued", on(openPeer(0), measure)}, {"DBOS queued", on(openPeer(10*time.Millisecond), measure)}}
}

func eagerPeer(measure measurement) side {
	return side{"DBOS queued, 1 ms poll", on(openPeer(time.Millisecond), measure)}
}

func comparisons() []comparison {
	slowDisk := map[string]string{"commit_delay": "1000", "commit_siblings": "0"}
	return slices.Concat(workComparisons(), []comparison{
		{name: "runs", unit: "3-step runs a second", sides: append(versus(openOurs, measureRuns), eagerPeer(measureRuns))},
		{name: "runs-remote", unit: "3-step runs a second, ours started by a client with no worker", extra: true, sides: versus(openRemote, measureRuns)},
		{name: "steps", unit: "steps a second", sides: versus(openOurs, measureSteps(slots, 100))},
		{name: "serial", unit: "steps a second", sides: versus(openOurs, measureSteps(1, 3000))[:2]},
		{name: "latency", unit: "ms at p50", extra: true, lowerIsBetter: true, sides: append(versus(openOurs, measureLatency), eagerPeer(measureLatency))},
		{name: "signal", unit: "ms at p50", extra: true, lowerIsBetter: true, sides: versus(openOurs, measureSignal)[:2]},
		{name: "fanout", unit: "children a second", sides: versus(openOurs, measureFanOut(1000))},
		{name: "waiting", unit: "MB resident", lowerIsBetter: true, once: true, sides: versus(openOurs, measureWaiting)[:2]},
		{name: "runs-slow-disk", unit: "3-step runs a second", extra: true, settings: slowDisk, sides: versus(openOurs, measureRuns)},
		{name: "steps-slow-disk", unit: "steps a second", extra: true, settings: slowDisk, sides: versus(openOurs, measureSteps(slots, 100))},
		notebookComparison(),
	}, selfComparisons())
}

// awaitEndings returns once n more bodies than before have returned, and no run is open.
func awaitEndings(ctx context.Context, s system, before int64, n int) error {
	_, elsewhere := s.(*fleet)
	return until(ctx, func() (bool, error) {
		if elsewhere {
			time.Sleep(10 * time.Millisecond)
		} else if bodiesDone.Load() < before+int64(n) {
			return false, nil
		}
		open, err := s.anyOpen(ctx)
		return !open, err
	})
}

// timeRuns starts up to n runs, for no longer than window, and times them from the first start to
// the last ending. It then checks their results.
func timeRuns(ctx context.Context, s system, n, steps int, window time.Duration) (started int, took cost, err error) {
	batch, results := rand.Text()[:6], make(chan result, n)
	before, spent, began := bodiesDone.Load(), startMeter(), time.Now()
	err = inParallel(ctx, starters, n, func(ctx context.Context, i int) error {
		if time.Since(began) > window {
			return nil
		}
		r, err := s.startSteps(ctx, batch+"-"+strconv.Itoa(i), steps)
		results <- r
		return err
	})
	if started = len(results); err == nil {
		err = awaitEndings(ctx, s, before, started)
	}
	if took = spent(); err != nil {
		return 0, took, err
	}
	return started, took, inParallel(ctx, slots, started, func(ctx context.Context, _ int) error { return (<-results).check(ctx, sumTo(steps)) })
}

// warmUp opens connections and prepares statements.
func warmUp(ctx context.Context, s system) error {
	_, _, err := timeRuns(ctx, s, 300, 3, time.Minute)
	return err
}

func measureRuns(ctx context.Context, s system) (figures, error) {
	if err := warmUp(ctx, s); err != nil {
		return nil, err
	}
	runs, took, err := timeRuns(ctx, s, 200_000, 3, startWindow)
	return took.of(runs), err
}

func measureSteps(runs, steps int) measurement {
	return func(ctx context.Context, s system) (figures, error) {
		if err := warmUp(ctx, s); err != nil {
			return nil, err
		}
		total := cost{cpu: cpuTimes{}}
		batches := 0
		for ; total.took < startWindow/2; batches++ {
			_, took, err := timeRuns(ctx, s, runs, steps, time.Hour)
			if total.add(took); err != nil {
				return nil, err
			}
		}
		return total.of(batches * runs * steps), nil
	}
}

// sample repeats a timing, one at a time.
func sample(ctx context.Context, s system, n int, timing func(i int) (time.Duration, error)) (figures, error) {
	if err := warmUp(ctx, s); err != nil {
		return nil, err
	}
	times, spent := make([]float64, n), startMeter()
	for i := range times {
		took, err := timing(i)
		if times[i] = milliseconds(took); err != nil {
			return nil, err
		}
	}
	result := spent().of(n)
	result[""], result["p99"] = quantile(times, 0.5), quantile(times, 0.99)
	return result, nil
}

func measureLatency(ctx context.Context, s system) (figures, error) {
	return sample(ctx, s, 500, func(i int) (time.Duration, error) {
		began := time.Now()
		r, err := s.startSteps(ctx, "run-"+strconv.Itoa(i), 3)
		if err == nil {
			err = r.check(ctx, sumTo(3))
		}
		return time.Since(began), err
	})
}

func measureSignal(ctx context.Context, s system) (figures, error) {
	return sample(ctx, s, 300, func(i int) (time.Duration, error) {
		uid := "run-" + strconv.Itoa(i)
		r, err := s.startWaiter(ctx, uid)
		if err != nil {
			return 0, err
		}
		time.Sleep(15 * time.Millisecond) // For it to settle into its wait.
		began := time.Now()
		if err = s.signal(ctx, uid, i); err == nil {
			err = r.check(ctx, i)
		}
		return time.Since(began), err
	})
}

func measureFanOut(children int) measurement {
	return func(ctx context.Context, s system) (figures, error) {
		if err := warmUp(ctx, s); err != nil {
			return nil, err
		}
		spent := startMeter()
		r, err := s.startFanOut(ctx, "parent", children)
		if err == nil {
			err = r.check(ctx, children)
		}
		return spent().of(children), err
	}
}

func measureWaiting(ctx context.Context, s system) (figures, error) {
	const runs, checked = 100_000, 100
	results := make([]result, checked)
	err := inParallel(ctx, starters, runs, func(ctx context.Context, i int) error {
		r, err := s.startWaiter(ctx, "run-"+strconv.Itoa(i))
		if i%(runs/checked) == 0 {
			results[i/(runs/checked)] = r
		}
		return err
	})
	if err == nil {
		err = until(ctx, func() (bool, error) { return waitersBegun.Load() >= runs, nil })
	}
	if err != nil {
		return nil, err
	}
	time.Sleep(3 * time.Second)
	resident, err := residentMB()
	for i := 0; i < checked && err == nil; i++ {
		if err = s.signal(ctx, "run-"+strconv.Itoa(i*runs/checked), i); err == nil {
			err = results[i].check(ctx, i)
		}
	}
	return figures{"": resident}, err
}

// residentMB is the process's memory after a collection. It needs Linux.
func residentMB() (float64, error) {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	var size, pages int
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &pages)
	}
	return float64(pages*os.Getpagesize()) / 1e6, err
}
