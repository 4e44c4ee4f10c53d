package temporal

import (
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Replayer replays histories on this engine's workflows.
func (e *Engine) Replayer() (worker.WorkflowReplayer, error) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: payloads})
	if err != nil {
		return nil, err
	}
	for name := range e.entries {
		replayer.RegisterWorkflowWithOptions(e.walk, workflow.RegisterOptions{Name: name})
	}
	return replayer, nil
}
