package engine

import (
	"context"
	"maps"
	"slices"
	"time"
)

const recentRuns = 20

// Overview is the state of a whole deployment.
type Overview struct {
	// Executors are the live workers.
	Executors []Executor
	// Queues holds, by name, each queue that is polled or has a backlog.
	Queues []QueueInfo
	// Recent holds the twenty runs whose status changed last.
	Recent []Summary
	// Replicated is set if each commit waits for a standby.
	Replicated bool
}

// QueueInfo describes a queue.
type QueueInfo struct {
	Name string
	// Backlog counts the runs that are due and unclaimed. OldestWait is the longest that one has waited.
	Backlog    int
	OldestWait time.Duration
	// Pollers counts the live workers that take runs from it.
	Pollers int
	Limited bool
}

// Overview reads the state of the deployment.
func (e *Engine) Overview(ctx context.Context) (o Overview, err error) {
	fleet, err := e.Fleet(ctx)
	if err != nil {
		return o, err
	}
	recent, err := e.list(ctx, ListQuery{Statuses: Statuses(), Limit: recentRuns})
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
	o.Executors = slices.DeleteFunc(slices.Clone(fleet.Executors), func(x Executor) bool { return x.Silent })
	queues := map[string]QueueInfo{}
	for _, backlog := range backlogs {
		queues[backlog.Queue] = QueueInfo{Backlog: backlog.Runs, OldestWait: backlog.OldestWait}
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
		return e.store.List(ctx, ListQuery{Statuses: []Status{Running}, Limit: 1})
	})
	return err
}
