package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// shapes are workflows that make about ten records and then wait, with what a deploy of their edited code finds.
var shapes = []struct {
	name    string
	outlook durable.Outlook
	body    func(ctx durable.Context, edited bool) error
}{
	{"Unchanged", durable.Fits, func(ctx durable.Context, _ bool) error {
		_, err := durable.Map(ctx, "items", make([]int, 5), 5, func(ctx durable.Context, _ int) (int, error) {
			return 0, doSteps(ctx, "pick", "pack")
		})
		return awaitWake(ctx, err)
	}},
	{"Extended", durable.GoesOn, func(ctx durable.Context, edited bool) error {
		err := doSteps(ctx, "a", "b", "c", "d", "e")
		if edited {
			err = errors.Join(err, doSteps(ctx, "added"))
		}
		return awaitWake(ctx, errors.Join(err, doSteps(ctx, "f", "g", "h", "i", "j")))
	}},
	{"Renamed", durable.Stalls, func(ctx durable.Context, edited bool) error {
		name := "e"
		if edited {
			name = "renamed"
		}
		return awaitWake(ctx, doSteps(ctx, "a", "b", "c", "d", name, "f", "g", "h", "i", "j"))
	}},
	{"Endless", durable.Fits, func(ctx durable.Context, _ bool) error {
		for turn := 1; ; turn++ {
			pause := time.Millisecond
			if turn > 3 {
				pause = 24 * time.Hour
			}
			if err := errors.Join(doSteps(ctx, "poll"), durable.Sleep(ctx, pause)); err != nil {
				return err
			}
		}
	}},
}

func doSteps(ctx durable.Context, names ...string) error {
	for _, name := range names {
		if _, err := durable.Step(ctx, name, func(context.Context) (string, error) { return name, nil }); err != nil {
			return err
		}
	}
	return nil
}

func awaitWake(ctx durable.Context, err error) error {
	if err == nil {
		_, err = wake.Receive(ctx, durable.Forever)
	}
	return err
}

func shapeFlow(name string) durable.Workflow[int, int] { return durable.Workflow[int, int]{Name: name} }

func shapesConfig(edited bool) durable.Config {
	config := workerConfig()
	config.Version, config.Workflows = "edited-"+strconv.FormatBool(edited), nil
	for _, shape := range shapes {
		config.Workflows = append(config.Workflows,
			shapeFlow(shape.name).Handle(func(ctx durable.Context, _ int) (int, error) { return 0, shape.body(ctx, edited) }))
	}
	return config
}

// measureReplayCheck checks a tenth of the runs and then all, to show whether memory grows with them.
func measureReplayCheck(ctx context.Context, database string) (figures, error) {
	result, stored := figures{}, 0
	for _, runs := range []int{*openRuns / 10, *openRuns} {
		o, err := openWith(ctx, database, shapesConfig(false))
		if err != nil {
			return nil, err
		}
		defer o.close()
		if err := o.storeShapes(ctx, stored, runs); err != nil {
			return nil, err
		}
		o.worker.Stop(ctx)
		stored = runs

		stopWatching, began := watchHeap(), time.Now()
		report, err := durable.CheckReplay(ctx, o.pool, shapesConfig(true), nil)
		result[""] = time.Since(began).Seconds()
		result[fmt.Sprintf("at %d runs, seconds", runs)], result[fmt.Sprintf("at %d runs, peak heap MB", runs)] = result[""], stopWatching()
		if err == nil {
			err = checkOutlooks(report, runs)
		}
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

// storeShapes starts the runs of a range of numbers, and returns when none will do more today.
func (o *ours) storeShapes(ctx context.Context, from, to int) error {
	err := inParallel(ctx, starters, to-from, func(ctx context.Context, i int) error {
		_, err := shapeFlow(shapes[(from+i)%len(shapes)].name).Start(ctx, o.worker, "", 0)
		return err
	})
	if err == nil {
		err = until(ctx, func() (settled bool, err error) {
			time.Sleep(200 * time.Millisecond)
			err = o.pool.QueryRow(ctx,
				"SELECT NOT EXISTS (SELECT FROM durable.run WHERE status <> 'waiting' OR wake_at < now() + '1 hour')").Scan(&settled)
			return settled, err
		})
	}
	if err == nil {
		_, err = o.pool.Exec(ctx, "VACUUM ANALYZE")
	}
	return err
}

func checkOutlooks(report *durable.ReplayReport, runs int) error {
	if report.Runs != runs {
		return fmt.Errorf("the check covered %d runs of %d", report.Runs, runs)
	}
	for _, group := range report.Groups {
		for _, shape := range shapes {
			if shape.name == group.Workflow && shape.outlook != group.Outlook {
				return fmt.Errorf("%d runs of %s have the outlook %q, not %q: %s", group.Runs, shape.name, group.Outlook, shape.outlook, group.Reason)
			}
		}
	}
	return nil
}

// watchHeap samples the heap, garbage included, until stop is called, which returns its peak in MB.
func watchHeap() (stop func() float64) {
	runtime.GC()
	result := make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for peak, tick := uint64(0), time.Tick(5*time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case result <- peak:
				return
			case <-tick:
			}
		}
	}()
	return func() float64 { return float64(<-result) / 1e6 }
}
