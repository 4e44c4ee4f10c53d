package main

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	stepsFlow  = durable.Workflow[int, int]{Name: "Steps"}
	waiterFlow = durable.Workflow[int, int]{Name: "Waiter"}
	fanOutFlow = durable.Workflow[int, int]{Name: "FanOut"}
	wake       = durable.Signal[int]{Name: "wake"}
)

func handlers() []durable.Handler {
	return append(slices.Concat(featureHandlers(), crowdHandlers(), workHandlers()),
		stepsFlow.Handle(func(ctx durable.Context, n int) (sum int, err error) {
			defer bodiesDone.Add(1)
			for i := 1; i <= n && err == nil; i++ {
				sum, err = durable.Step(ctx, "add", func(context.Context) (int, error) { return sum + i, nil })
			}
			return sum, err
		}),
		waiterFlow.Handle(func(ctx durable.Context, _ int) (int, error) {
			waitersBegun.Add(1)
			return wake.Receive(ctx, waiterTimeout)
		}),
		fanOutFlow.Handle(fanOut),
	)
}

func fanOut(ctx durable.Context, n int) (sum int, _ error) {
	results, err := durable.Map(ctx, "children", make([]int, n), n, func(ctx durable.Context, _ int) (int, error) {
		return stepsFlow.Call(ctx, "", 1)
	})
	for _, result := range results {
		sum += result
	}
	return sum, err
}

// ours is the library. starter is the worker itself, unless the trial is about going through the queue.
type ours struct {
	pool            *pgxpool.Pool
	worker, starter *durable.Client
	options         []durable.Option
}

func workerConfig() durable.Config {
	return durable.Config{Workflows: handlers(), Queues: map[string]durable.Queue{"default": {Slots: slots}}}
}

func openWith(ctx context.Context, database string, config durable.Config) (*ours, error) {
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return nil, err
	}
	client, err := durable.New(ctx, pool, config)
	return &ours{pool: pool, worker: client, starter: client}, err
}

func openOurs(ctx context.Context, database string) (system, error) {
	return openWith(ctx, database, workerConfig())
}

// openRemote starts runs from a client that has no worker, so that each goes through River.
func openRemote(ctx context.Context, database string) (system, error) {
	o, err := openWith(ctx, database, workerConfig())
	if err == nil {
		o.starter, err = durable.New(ctx, o.pool, durable.Config{})
	}
	return o, err
}

func (o *ours) start(ctx context.Context, w durable.Workflow[int, int], uid string, n int) (result, error) {
	run, err := w.Start(ctx, o.starter, uid, n, o.options...)
	if err != nil {
		return nil, err
	}
	return run.Result, nil
}

func (o *ours) startSteps(ctx context.Context, uid string, n int) (result, error) {
	return o.start(ctx, stepsFlow, uid, n)
}

func (o *ours) startWaiter(ctx context.Context, uid string) (result, error) {
	return o.start(ctx, waiterFlow, uid, 0)
}

func (o *ours) startFanOut(ctx context.Context, uid string, n int) (result, error) {
	return o.start(ctx, fanOutFlow, uid, n)
}

func (o *ours) signal(ctx context.Context, uid string, value int) error {
	return wake.Send(ctx, o.starter, uid, value)
}

func (o *ours) anyOpen(ctx context.Context) (bool, error) {
	page, err := o.starter.List(ctx, durable.Filter{Statuses: []durable.Status{durable.Queued, durable.Running}, Limit: 1})
	return len(page.Runs) > 0, err
}

func (o *ours) close() {
	o.starter.Stop(context.Background())
	o.worker.Stop(context.Background())
	o.pool.Close()
}

const workerRole = "worker"

func serveAsWorker(ctx context.Context, database string, serve func(string) error) error {
	pool, err := openPool(ctx, database, *txPool)
	if err != nil {
		return err
	}
	defer pool.Close()
	worker, err := durable.New(ctx, pool, workerConfig())
	if err != nil {
		return err
	}
	defer worker.Stop(context.Background())
	return serve("")
}

// fleet is a client, and workers in other processes.
type fleet struct {
	*ours
	stops []func()
}

func openFleet(workers int) opener {
	return func(ctx context.Context, database string) (system, error) { return startFleet(ctx, database, workers) }
}

// startFleet has the first worker write a CPU profile, if this process does.
func startFleet(ctx context.Context, database string, workers int) (_ *fleet, err error) {
	f := &fleet{}
	if f.ours, err = openWith(ctx, database, durable.Config{}); err != nil {
		return nil, err
	}
	for i := range workers {
		var flags []string
		if *profile != "" && i == 0 {
			flags = []string{"-cpuprofile", *profile + ".worker"}
		}
		_, stop, err := startHelper(ctx, workerRole, database, flags...)
		if err != nil {
			return nil, err
		}
		f.stops = append(f.stops, stop)
	}
	return f, nil
}

func (f *fleet) close() {
	for _, stop := range f.stops {
		stop()
	}
	f.ours.close()
}
