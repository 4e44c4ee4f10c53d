package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
)

// Operations implements Backend.
func (l *Library) Operations(ctx context.Context) (wire.Operations, error) {
	state, err := l.client.Operations(ctx)
	if err != nil {
		return wire.Operations{}, err
	}
	handlers, err := l.workflows(ctx)
	if err != nil {
		return wire.Operations{}, err
	}
	o := wire.Operations{
		Engine: "postgres", Durable: state.Durable, Serving: state.Serving, Versioned: state.Durable,
		ApplicationVersion: state.Version, SynchronousReplication: state.Replicated, Stalled: state.Stalled,
		Queues: l.wireQueues(state.Queues, state.Unserved), RecentRuns: towire.Each(state.Recent, towire.Summary), CheckedAt: time.Now().UTC(),
		Encrypted: slices.ContainsFunc(handlers, durable.Handler.Encrypted),
		Catalog: towire.Each(handlers, func(h durable.Handler) wire.Workflow {
			schemas := h.Schemas()
			return wire.Workflow{Name: h.Name, Queue: h.Queue, Signals: h.Signals, Updates: h.Updates, Arguments: schemas.Input, SignalPayloads: schemas.Signals, UpdatePayloads: schemas.Updates}
		}),
		Executors: towire.Each(state.Executors, func(x durable.Executor) wire.Executor {
			return wire.Executor{ID: x.ID, Name: x.Name, ApplicationVersion: x.Version, Queues: x.Queues, Draining: x.Draining, LastSeen: x.LastSeen.UTC()}
		}),
		WorkerVersions: distinct(towire.Each(state.Executors, func(x durable.Executor) string { return x.Version })),
	}

	found := backendrule.Findings{TakesWork: o.Serving, Stalled: o.Stalled, Unserved: state.Unserved}
	if !o.Durable {
		o.Engine, found.Notes = "none", []string{"runs are kept in memory, and are lost with this process"}
	}
	o.Healthy, o.Detail = found.Verdict(o.Queues)
	return o, nil
}

// wireQueues adds the workflows' queues that are idle and unpolled, of which the store knows nothing.
func (l *Library) wireQueues(active []durable.QueueInfo, unserved []durabletype.Backlog) []wire.Queue {
	queues := towire.Each(active, func(q durable.QueueInfo) wire.Queue {
		queue := wire.Queue{
			Name: q.Name, Backlog: int64(q.Backlog), OldestWaitSeconds: q.OldestWait.Seconds(), Polled: q.Pollers > 0, Unserved: map[string]int{},
			Limits: wire.Limits{Concurrency: q.Limits.Concurrency, PerKey: q.Limits.PerKey, Rate: q.Limits.Rate, PeriodSeconds: q.Limits.Period.Seconds()},
		}
		for _, backlog := range unserved {
			if backlog.Queue == q.Name {
				queue.Unserved[backlog.Workflow] = backlog.Runs
			}
		}
		return queue
	})
	for _, name := range l.queues() {
		if !slices.ContainsFunc(queues, func(q wire.Queue) bool { return q.Name == name }) {
			queues = append(queues, wire.Queue{Name: name})
		}
	}
	slices.SortFunc(queues, func(a, b wire.Queue) int { return cmp.Compare(a.Name, b.Name) })
	return queues
}

// Health implements Backend.
func (l *Library) Health(ctx context.Context) Health {
	health := l.client.Health(ctx)
	workers := "polling"
	if !health.HasWorker {
		// It is ready all the same: what it accepts is stored, for other processes to execute.
		workers = "this process is held, or is only a client: it executes no run"
	}
	return Health{Database: part(health.Database, "the runs can be read and written"), Workers: part(health.Worker, workers)}
}

func part(fault error, otherwise string) wire.Part {
	if fault != nil {
		return wire.Part{Detail: fault.Error()}
	}
	return wire.Part{Ready: true, Detail: otherwise}
}
