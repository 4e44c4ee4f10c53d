package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const recentRuns = 20

// Overview reads the state of the deployment.
func (e *Engine) Overview(ctx context.Context) (o durabletype.Overview, err error) {
	fleet, err := e.Fleet(ctx)
	if err != nil {
		return o, err
	}
	recent, err := e.list(ctx, ListQuery{Statuses: durabletype.Statuses(), Limit: recentRuns})
	if err != nil {
		return o, err
	}
	backlogs, err := ask(ctx, e.options.CallTimeout, e.store.Backlogs)
	if err != nil {
		return o, err
	}
	if o.Replicated, err = ask(ctx, e.options.CallTimeout, e.store.Replicated); err != nil {
		return o, err
	}

	o.Recent = e.summariseAll(recent)
	o.Executors = slices.DeleteFunc(slices.Clone(fleet.Executors), func(x durabletype.Executor) bool { return x.Silent })
	queues := map[string]durabletype.QueueInfo{}
	for _, backlog := range backlogs {
		queues[backlog.Queue] = durabletype.QueueInfo{Backlog: backlog.Runs, OldestWait: backlog.OldestWait}
	}
	for _, x := range o.Executors {
		for _, name := range x.Queues {
			queue := queues[name]
			if !x.Draining {
				queue.Pollers++
			}
			queues[name] = queue
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		queue := queues[name]
		queue.Name, queue.Limited = name, fleet.limits(name)
		o.Queues = append(o.Queues, queue)
	}
	return o, nil
}

// Ping reads from the table of runs.
func (e *Engine) Ping(ctx context.Context) error {
	_, err := ask(ctx, e.options.CallTimeout, func(ctx context.Context) ([]Run, error) {
		return e.store.List(ctx, ListQuery{Statuses: []durabletype.Status{durabletype.Running}, Limit: 1})
	})
	return err
}
