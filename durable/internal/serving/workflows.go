package serving

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
)

// Workflow is one that a worker is to execute.
type Workflow struct {
	Name, Queue string
	Body        exec.Body
	// BadType is why its input or its result could not be stored, if so.
	BadType error
}

// Bodies checks the workflows, and returns their functions by name.
func Bodies(workflows []Workflow) (map[string]exec.Body, error) {
	bodies := map[string]exec.Body{}
	for _, w := range workflows {
		switch err := cmp.Or(durabletype.CheckName("a workflow's name", w.Name), durabletype.CheckQueue(w.Queue)); {
		case err != nil:
			return nil, err
		case w.Body == nil:
			return nil, durabletype.ErrInvalid.Withf("workflow %q has no function; make its Handler with Workflow.Handle", w.Name)
		case w.BadType != nil:
			return nil, durabletype.ErrInvalid.Withf("workflow %q: %v", w.Name, w.BadType)
		case bodies[w.Name] != nil:
			return nil, durabletype.ErrInvalid.Withf("workflow %q is in Config.Workflows twice", w.Name)
		}
		bodies[w.Name] = w.Body
	}
	return bodies, nil
}
