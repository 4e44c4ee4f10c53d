package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Routes lists the routes that an executor takes runs from, on each of its queues.
func Routes(x durabletype.Executor) []string {
	routes := make([]string, 0, 2*len(x.Workflows))
	for _, workflow := range x.Workflows {
		routes = append(routes, route(workflow, ""), route(workflow, x.Version))
	}
	return routes
}

// PinnedPrefix starts every route that only one version takes. It sorts after all other routes.
const PinnedPrefix = "pinned:"

// route hashes its parts because it serves as a River job kind, which allows few characters.
func route(workflow, version string) string {
	sum := sha256.Sum256([]byte(workflow + "\x00" + version))
	if version == "" {
		return "any:" + hex.EncodeToString(sum[:8])
	}
	return PinnedPrefix + hex.EncodeToString(sum[:8])
}

// Lane is a route on a queue.
type Lane struct{ Queue, Route string }

// Fleet is who works, and which queues have limits. Transitions use a copy up to a second old:
// a run that it sends the wrong way is put right by its claim, or by the sweep.
type Fleet struct {
	Executors []durabletype.Executor
	Limited   []string

	readAt time.Time
}

func (f *Fleet) limits(queue string) bool { return slices.Contains(f.Limited, queue) }

// keeps reports whether a worker of the run's own version can take it.
func (f *Fleet) keeps(run *Row) bool {
	return slices.ContainsFunc(f.Executors, func(x durabletype.Executor) bool {
		return x.Version == run.Version && x.Serves(run.Queue, run.Workflow)
	})
}

// serves reports whether any worker can take the run.
func (f *Fleet) serves(run *Row) bool {
	return slices.ContainsFunc(f.Executors, func(x durabletype.Executor) bool {
		return !x.Silent && x.Serves(run.Queue, run.Workflow)
	})
}

// address says who may take a run that has become due.
func (f *Fleet) address(run *Row) {
	run.Held = f.limits(run.Queue)
	if run.Version != "" && f.keeps(run) {
		run.Route = route(run.Workflow, run.Version)
	} else {
		run.Route = route(run.Workflow, "")
	}
}

func (f *Fleet) lanes() []Lane {
	lanes := map[Lane]bool{}
	for _, x := range f.Executors {
		if x.Draining {
			continue
		}
		for _, route := range Routes(x) {
			for _, queue := range x.Queues {
				lanes[Lane{queue, route}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(lanes))
}
