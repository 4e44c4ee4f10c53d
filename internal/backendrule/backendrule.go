// Package backendrule holds the rules that every api.Backend applies, so that all engines answer alike.
package backendrule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// CheckQueue refuses a queue that is not known, in which a run would wait for ever. An empty name
// stands for the workflow's own queue.
func CheckQueue(queue string, known []string) error {
	if queue == "" || slices.Contains(known, queue) {
		return nil
	}
	return wire.ErrInvalid.Withf("queue %q is not one of %s; leave it empty for the workflow's own", queue, strings.Join(known, ", "))
}

// Workflow finds the workflow that a name means, or refuses the name.
func Workflow[T any](name string, all []T, nameOf func(T) string) (found T, _ error) {
	switch index, err := names.Find(name, all, nameOf); {
	case err != nil:
		return found, wire.ErrInvalid.Withf("workflow: %v", err)
	case index >= 0:
		return all[index], nil
	}
	var known []string
	for _, workflow := range all {
		known = append(known, nameOf(workflow))
	}
	return found, wire.ErrInvalid.Withf("workflow %q is not one of %s", name, strings.Join(known, ", "))
}

// Findings are what an engine has found out about itself.
type Findings struct {
	// Faulty is set if the engine or its workers are failing.
	Faulty bool
	// TakesWork is false for a process that has no worker, or is draining.
	TakesWork bool
	// Stalled counts the stalled runs of each workflow that has any.
	Stalled map[string]int
	// Unserved holds the backlogs that no worker can take, for an engine that knows its workers' workflows.
	Unserved []durabletype.Backlog
	// Notes explain a fault, and anything else that an operator should know.
	Notes []string
}

// Verdict gives [wire.Operations] its Healthy and Detail. Healthy means no fault, no backlog without a worker,
// and no stalled run.
func (f Findings) Verdict(queues []wire.Queue) (healthy bool, detail string) {
	healthy, notes := !f.Faulty, slices.Clone(f.Notes)
	if !f.TakesWork {
		notes = append(notes, takesNoWork)
	}
	for _, queue := range queues {
		if queue.Backlog > 0 && !queue.Polled {
			healthy, notes = false, append(notes, fmt.Sprintf("no worker polls the queue %s, which has a backlog of %d", queue.Name, queue.Backlog))
			continue
		}
		for _, b := range f.Unserved {
			if b.Queue == queue.Name {
				healthy, notes = false, append(notes, fmt.Sprintf("no worker takes %s from the queue %s, where it has a backlog of %d", b.Workflow, b.Queue, b.Runs))
			}
		}
	}
	for _, workflow := range slices.Sorted(maps.Keys(f.Stalled)) {
		healthy, notes = false, append(notes, fmt.Sprintf("stalled runs of %s: %d", workflow, f.Stalled[workflow]))
	}
	return healthy, strings.Join(notes, betweenNotes)
}

const takesNoWork, betweenNotes = "this process takes no work", "; "

// WithoutOwnState drops what a verdict's detail says of this process, for one that is never meant to take work.
func WithoutOwnState(detail string) string {
	notes := slices.DeleteFunc(strings.Split(detail, betweenNotes), func(note string) bool { return note == takesNoWork })
	return strings.Join(notes, betweenNotes)
}
