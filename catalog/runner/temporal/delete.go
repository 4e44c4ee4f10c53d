package temporal

import (
	"context"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
)

var _ api.Deleter = backend{}

// Delete implements api.Deleter. Temporal accepts the deletion of each round, and carries it out in the background.
func (b backend) Delete(ctx context.Context, req api.RunRequest) error {
	_, err := ask(ctx, b.Engine, func(ctx context.Context) (none struct{}, _ error) {
		live, run, err := b.lookUp(ctx, req.UID)
		if err == nil {
			err = b.checkDeletable(ctx, run)
		}
		if err != nil {
			return none, err
		}
		rounds, err := b.rounds(ctx, req.UID, live.GetWorkflowExecutionInfo().GetExecution().GetRunId())
		// The last round goes last, so that a repeat finds whatever is left.
		for _, round := range slices.Backward(rounds) {
			if err == nil || is[*serviceerror.NotFound](err) {
				_, err = b.client.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
					Namespace: b.config.Settings.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: req.UID, RunId: round},
				})
			}
		}
		return none, err
	})
	return err
}

func (e *Engine) checkDeletable(ctx context.Context, run wire.Run) error {
	if !run.Status.Ended() {
		return wire.ErrConflict.Withf("the run is %s; cancel or terminate it first", run.Status)
	}
	if run.Cancel == nil || !run.Cancel.Terminated || time.Since(run.EndedAt) > service.TerminationsLookBack {
		return nil
	}
	cleanUp, err := e.client.DescribeWorkflow(ctx, cleanUpID(run), "")
	if is[*serviceerror.NotFound](err) || err == nil && cleanUp.RawResponse.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return service.ErrCleaningUp
	}
	return err
}

// rounds lists the ids of a round and of those before it that Temporal still has, latest first.
func (e *Engine) rounds(ctx context.Context, uid, round string) (rounds []string, _ error) {
	for round != "" {
		history, err := e.client.WorkflowService().GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{
			Namespace: e.config.Settings.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: uid, RunId: round}, MaximumPageSize: 1, SkipArchival: true,
		})
		if is[*serviceerror.NotFound](err) {
			break
		} else if err != nil {
			return nil, err
		}
		rounds, round = append(rounds, round), ""
		if events := history.GetHistory().GetEvents(); len(events) > 0 {
			round = events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
		}
	}
	return rounds, nil
}
