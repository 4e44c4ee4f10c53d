package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"
)

// Executor is one start of one worker process, as its heartbeat describes it.
type Executor struct {
	// ID is unique to this start. Name is what people call it, and may be shared.
	ID, Name  string
	Version   string
	Queues    []string
	Workflows []string
	// Draining executors finish what they must, and claim nothing.
	Draining bool
	// DeadAfter is how long it may be silent.
	DeadAfter time.Duration
	StartedAt time.Time
	LastSeen  time.Time
	// Silent is set if it has been silent for too long, and only awaits a sweep.
	Silent bool
}

func (x *Executor) serves(queue, workflow string) bool {
	return !x.Draining && slices.Contains(x.Queues, queue) && slices.Contains(x.Workflows, workflow)
}

// Routes lists the routes that the executor takes runs from, on each of its queues.
func (x *Executor) Routes() []string {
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
	Executors []Executor
	Limited   []string

	readAt time.Time
}

func (f *Fleet) limits(queue string) bool { return slices.Contains(f.Limited, queue) }

// keeps reports whether a worker of the run's own version can take it.
func (f *Fleet) keeps(run *Row) bool {
	return slices.ContainsFunc(f.Executors, func(x Executor) bool {
		return x.Version == run.Version && x.serves(run.Queue, run.Workflow)
	})
}

// serves reports whether any worker can take the run.
func (f *Fleet) serves(run *Row) bool {
	return slices.ContainsFunc(f.Executors, func(x Executor) bool {
		return !x.Silent && x.serves(run.Queue, run.Workflow)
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
		for _, route := range x.Routes() {
			for _, queue := range x.Queues {
				lanes[Lane{queue, route}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(lanes))
}
