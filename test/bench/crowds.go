package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// This file has many callers or runs meet at one run or one key.

const crowdCallers = 32

var (
	counterFlow = durable.Workflow[int, int]{Name: "Counter"}
	batcherFlow = durable.Workflow[int, int]{Name: "Batcher"}
	holderFlow  = durable.Workflow[int, int]{Name: "Holder"}
	heirFlow    = durable.Workflow[int, int]{Name: "Heir"}
	brittleFlow = durable.Workflow[int, int]{Name: "Brittle"}
	count       = durable.Update[int, int]{Name: "count"}
	crowdLock   = durable.Lock{Name: "crowd"}
	// gathered and mended reach only a worker in the same process.
	gathered, mended = make(chan int, 1<<16), make(chan struct{})
)

func crowdHandlers() []durable.Handler {
	return []durable.Handler{
		counterFlow.Handle(func(ctx durable.Context, n int) (int, error) {
			return repeat(func(ctx durable.Context) error {
				call, err := count.Receive(ctx, waiterTimeout)
				if err != nil {
					return err
				}
				return call.Reply(ctx, call.Request)
			})(ctx, n)
		}),
		batcherFlow.Handle(func(ctx durable.Context, size int) (int, error) {
			batch, err := wake.Batch(ctx, size, 20*time.Millisecond)
			if err != nil {
				return 0, err
			}
			return 0, durable.Do(ctx, "report", func(context.Context) error { gathered <- len(batch); return nil })
		}),
		holderFlow.Handle(func(ctx durable.Context, n int) (int, error) {
			return n, crowdLock.Hold(ctx, "key", durable.Forever, idleStep)
		}),
		heirFlow.Handle(func(ctx durable.Context, _ int) (int, error) {
			last, _, err := heirFlow.LastResult(ctx)
			return last + 1, err
		}),
		brittleFlow.Handle(func(ctx durable.Context, n int) (int, error) {
			if _, err := repeat(idleStep)(ctx, n); err != nil {
				return 0, err
			}
			return n, durable.Do(ctx, "last", func(context.Context) error {
				select {
				case <-mended:
					return nil
				default:
					return errors.New("not yet mended")
				}
			})
		}),
	}
}

// crowds do n of something, with the smaller n to try.
var crowds = []struct {
	name string
	n    int
	do   func(ctx context.Context, o *ours, n int) error
}{
	{"updates", 500, func(ctx context.Context, o *ours, n int) error {
		return inParallel(ctx, crowdCallers, n, func(ctx context.Context, i int) error {
			return result(func(ctx context.Context) (int, error) {
				return count.Call(ctx, o.starter, "counter", i, counterFlow.OrStart(n))
			}).check(ctx, i)
		})
	}},
	{"batches", 1000, func(ctx context.Context, o *ours, n int) error {
		err := inParallel(ctx, crowdCallers, n, func(ctx context.Context, i int) error {
			return wake.Send(ctx, o.starter, "batcher", i, batcherFlow.OrStart(50))
		})
		for err == nil && n > 0 {
			select {
			case size := <-gathered:
				n -= size
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if n < 0 {
			return fmt.Errorf("%d signals were gathered twice", -n)
		}
		return err
	}},
	{"lock", 300, runsOf(holderFlow)},
	{"turns", 300, runsOf(stepsFlow, durable.OneAtATime("key", durable.OverlapWait))},
	{"throttle", 500, runsOf(stepsFlow, durable.Throttle("key", 1000, time.Millisecond))},
	{"restarts", 200, func(ctx context.Context, o *ours, n int) error {
		for i := range n {
			run, err := heirFlow.Start(ctx, o.starter, "heir", 0, durable.StartAgain())
			if err == nil {
				err = result(run.Result).check(ctx, i+1)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}},
	{"repair", 2000, func(ctx context.Context, o *ours, n int) error {
		run, err := brittleFlow.Start(ctx, o.starter, "brittle", n)
		if err == nil {
			err = o.starter.Wait(ctx, run.UID)
		}
		close(mended)
		if err != nil {
			return err
		}
		return errors.Join(errOf(o.starter.Fork(ctx, run.UID, "last", "fork")), o.starter.Retry(ctx, run.UID),
			result(run.Result).check(ctx, n), result(brittleFlow.Run(o.starter, "fork").Result).check(ctx, n))
	}},
}

// runsOf starts all the runs, of a workflow that gives 1 for 1, and then waits for them.
func runsOf(flow durable.Workflow[int, int], options ...durable.Option) func(context.Context, *ours, int) error {
	return func(ctx context.Context, o *ours, n int) error {
		o.options = options
		results := make([]result, n)
		err := inParallel(ctx, crowdCallers, n, func(ctx context.Context, i int) (err error) {
			results[i], err = o.start(ctx, flow, "crowd-"+strconv.Itoa(i), 1)
			return err
		})
		if err != nil {
			return err
		}
		return inParallel(ctx, crowdCallers, n, func(ctx context.Context, i int) error { return results[i].check(ctx, 1) })
	}
}
