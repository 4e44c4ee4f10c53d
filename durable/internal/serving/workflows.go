package serving

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
)

// Workflow is one that a worker is to execute.
type Workflow struct {
	Name, Queue string
	Body        exec.Body
	// BadType is why its input or its result could not be stored, if so.
	BadType error
	// Signals has the shape of each message that it declares.
	Signals     map[string]string
	Declaration durabletype.Declaration
}

// WorkerOptions checks the workflows, and adds them to a worker's options.
func WorkerOptions(workflows []Workflow, o engine.WorkerOptions) (engine.WorkerOptions, error) {
	o.Bodies, o.Signals = map[string]exec.Body{}, map[string]map[string]string{}
	for _, w := range workflows {
		switch err := cmp.Or(durabletype.CheckName("a workflow's name", w.Name), durabletype.CheckQueue(w.Queue)); {
		case err != nil:
			return o, err
		case w.Body == nil:
			return o, durabletype.ErrInvalid.Withf("workflow %q has no function; make its Handler with Workflow.Handle", w.Name)
		case w.BadType != nil:
			return o, durabletype.ErrInvalid.Withf("workflow %q: %v", w.Name, w.BadType)
		case o.Bodies[w.Name] != nil:
			return o, durabletype.ErrInvalid.Withf("workflow %q is in Config.Workflows twice", w.Name)
		}
		o.Bodies[w.Name], o.Declarations = w.Body, append(o.Declarations, w.Declaration)
		if len(w.Signals) > 0 {
			o.Signals[w.Name] = w.Signals
		}
	}
	return o, nil
}
