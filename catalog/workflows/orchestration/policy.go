package orchestration

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// overdueError says which limit of time an overdue execution has passed.
func overdueError(e execution.Execution) *execution.Error {
	if e.Deadline() == e.Policy.Deadline {
		return execution.Errorf(execution.DeadlineExceeded, "The deadline, %s, has passed.", e.Policy.Deadline.Format(time.RFC3339))
	}
	return execution.Errorf(execution.BudgetExhausted, "The budget of %d seconds is spent.", *e.Policy.Budget.WallClockSeconds).
		With(execution.Data{"budget": execution.ModelBudget, "limit": "wallClockSeconds"})
}

// checkTools refuses a seat that would be registered with a tool that the execution may not use.
func (a *attempt) checkTools() error {
	seat, err := a.seat()
	allowed := a.execution().Policy.Permissions.Tools
	if err != nil || seat == nil || allowed == nil {
		return err
	}
	for _, tool := range seat.Registration().Tools {
		if !slices.Contains(allowed, tool) {
			return execution.Errorf(execution.PermissionDenied, "%s has the tool %s, which permissions.tools does not allow.", a.execution().Agent.ID, tool)
		}
	}
	return nil
}

// accepted returns the worker's ending, after the person has accepted a result that needs it. The ending is zero if
// the execution was stopped meanwhile.
func (o *observer) accepted(ctx context.Context, ending worker.Ending) (worker.Ending, error) {
	e := o.execution()
	if ending.Move != execution.Complete || !e.Policy.ApprovalRequired || e.Status.Terminal() {
		return ending, nil
	}
	// Only a running execution can wait. One that already does is being asked again, after a lost process.
	if e.Status != execution.Waiting {
		if err := o.Working(ctx); err != nil {
			return worker.Ending{}, err
		}
	}
	var request worker.PermissionRequest
	raw, err := json.Marshal(execution.Data{
		"toolCall": execution.Data{
			"toolCallId": "result", "title": "The result of " + e.Agent.ID,
			"rawInput": execution.Data{"execution_id": e.ID, "attempt": o.number, "goal": worker.Summary(e.Objective.Goal)},
		},
		"options": []execution.Data{{"optionId": "accept", "kind": "allow_once"}, {"optionId": "refuse", "kind": "reject_once"}},
	})
	if err == nil {
		err = json.Unmarshal(raw, &request)
	}
	if err != nil {
		return worker.Ending{}, err
	}
	request.Raw = raw
	switch option, err := o.Permission(ctx, request); option {
	case request.Option(true):
		return ending, nil
	case request.Option(false):
		refused := worker.Failure(execution.Errorf(execution.ApprovalDenied, "The result needed a person's approval, and did not get it."))
		refused.Usage = ending.Usage
		return refused, nil
	default:
		return worker.Ending{}, err
	}
}
