package recovery

import (
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// fleet is the workers that have a heartbeat.
type fleet []durabletype.Executor

// NewRouter returns the router that sends runs to the executors.
func NewRouter(executors []durabletype.Executor) transition.Router { return fleet(executors) }

func (f fleet) Keeps(run *store.Row) bool {
	return slices.ContainsFunc(f, func(x durabletype.Executor) bool {
		return x.Version == run.Version && x.Serves(run.Queue, run.Workflow)
	})
}

func (f fleet) Serves(run *store.Row) bool {
	return slices.ContainsFunc(f, func(x durabletype.Executor) bool { return !x.Silent && x.Serves(run.Queue, run.Workflow) })
}

func (f fleet) Untried(run *store.Row) *durabletype.Executor {
	for i := range f {
		if run.MayTry(&f[i]) {
			return &f[i]
		}
	}
	return nil
}

func (f fleet) Route(run *store.Row) string {
	if run.Version != "" && f.Keeps(run) {
		return store.Route(run.Workflow, run.Version)
	}
	return store.Route(run.Workflow, "")
}

// lanes lists all that some worker fetches from.
func (f fleet) lanes() []store.Lane {
	lanes := map[store.Lane]bool{}
	for _, x := range f {
		if x.Draining {
			continue
		}
		for _, route := range store.Routes(x) {
			for _, queue := range x.Queues {
				lanes[store.Lane{Queue: queue, Route: route}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(lanes))
}
