package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const recentRuns = 20

// Overview reads the state of the deployment.
func (in Inspector) Overview(ctx context.Context) (o durabletype.Overview, err error) {
	fleet, err := in.runner.ReadFleet(ctx)
	if err != nil {
		return o, err
	}
	recent, err := in.list(ctx, store.ListQuery{Filter: durabletype.Filter{Statuses: append(durabletype.Statuses(), store.Stalled), Limit: recentRuns}})
	if err != nil {
		return o, err
	}
	backlogs, err := transition.Ask(ctx, in.runner.CallTimeout, in.runner.Store.Backlogs)
	if err != nil {
		return o, err
	}
	if o.Stalled, err = transition.Ask(ctx, in.runner.CallTimeout, in.runner.Store.CountStalled); err != nil {
		return o, err
	}
	if o.Replicated, err = transition.Ask(ctx, in.runner.CallTimeout, in.runner.Store.Replicated); err != nil {
		return o, err
	}

	o.Recent, o.Unserved = in.summariseAll(recent), unserved(fleet, backlogs)
	o.Executors = slices.DeleteFunc(slices.Clone(fleet.Executors), func(x durabletype.Executor) bool { return x.Silent })
	queues := map[string]durabletype.QueueInfo{}
	for _, backlog := range backlogs {
		queue := queues[backlog.Queue]
		queues[backlog.Queue] = durabletype.QueueInfo{Backlog: queue.Backlog + backlog.Runs, OldestWait: max(queue.OldestWait, backlog.OldestWait)}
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
		queue.Name, queue.Limited, queue.Limits = name, fleet.Limits(name), fleet.Limited[name]
		o.Queues = append(o.Queues, queue)
	}
	return o, nil
}

// Unserved returns the backlogs that no live worker can take.
func (in Inspector) Unserved(ctx context.Context) ([]durabletype.Backlog, error) {
	backlogs, err := transition.Ask(ctx, in.runner.CallTimeout, in.runner.Store.Backlogs)
	if err != nil {
		return nil, err
	}
	fleet, err := in.runner.RecentFleet(ctx)
	if err != nil {
		return nil, err
	}
	return unserved(fleet, backlogs), nil
}

func unserved(fleet *transition.Fleet, backlogs []durabletype.Backlog) (found []durabletype.Backlog) {
	for _, backlog := range backlogs {
		if !fleet.Serves(&store.Row{Queue: backlog.Queue, Workflow: backlog.Workflow}) {
			found = append(found, backlog)
		}
	}
	slices.SortFunc(found, func(a, b durabletype.Backlog) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Workflow, b.Workflow))
	})
	return found
}

// Ping reads from the table of runs. It asks for one uid, so that it waits for no search.
func (in Inspector) Ping(ctx context.Context) error {
	_, err := transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]store.Run, error) {
		return in.runner.Store.List(ctx, store.ListQuery{Filter: durabletype.Filter{UID: "ping", Statuses: []durabletype.Status{durabletype.Running}, Limit: 1}})
	})
	return err
}
