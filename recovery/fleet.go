package recovery

import (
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

// fetches returns a test of whether some worker fetches from a lane. To list the lanes would take one for each pair of a queue and a workflow.
func (f fleet) fetches() func(store.Lane) bool {
	routes := make([][]string, len(f))
	return func(lane store.Lane) bool {
		for i, x := range f {
			if x.Draining || !slices.Contains(x.Queues, lane.Queue) {
				continue
			}
			if routes[i] == nil {
				routes[i] = store.Routes(x)
			}
			if slices.Contains(routes[i], lane.Route) {
				return true
			}
		}
		return false
	}
}
