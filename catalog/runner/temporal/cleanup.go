package temporal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// cleanUpWorkflow reports one termination. It has no origin in its memo, so the API doesn't show it.
	cleanUpWorkflow = "datalayer.CleanUp"
	reportActivity  = "datalayer.report_termination"
	// listDelay is more than the time that an ending takes to reach Temporal's lists.
	listDelay = time.Minute
)

// watchTerminations starts a clean-up for each terminated run of this process's queues, until it drains. Temporal calls
// no worker for a termination, and one made with its own tools passes no code of ours.
func (e *Engine) watchTerminations() {
	since, started := time.Now().Add(-service.TerminationsLookBack), map[string]time.Time{}
	for failing := false; pause(e.draining, e.config.SweepEvery); {
		began := time.Now()
		err := e.startCleanUps(since, started)
		if err == nil {
			since = began.Add(-listDelay)
			maps.DeleteFunc(started, func(_ string, ended time.Time) bool { return ended.Before(since) })
		} else if !failing && e.draining.Err() == nil {
			e.config.Logger.Warn("terminated runs can't be looked after yet", "error", e.explain(err))
		}
		failing = err != nil
	}
}

// startCleanUps skips the clean-ups that are in started, and adds the others with the times that their runs ended.
func (e *Engine) startCleanUps(since time.Time, started map[string]time.Time) error {
	ctx, cancel := context.WithTimeout(e.draining, e.config.CallTimeout)
	defer cancel()
	ours := visibility.All(slices.Sorted(maps.Keys(e.entries)), slices.Sorted(maps.Keys(e.config.Queues)))
	terminated := fmt.Sprintf("ExecutionStatus = 'Terminated' AND CloseTime >= '%s'", since.UTC().Format(time.RFC3339Nano))
	for run, err := range e.visible(ctx, ours.Query(terminated), maxVisibilityPage) {
		if err != nil {
			return err
		}
		id := cleanUpID(run)
		if _, done := started[id]; done {
			continue
		}
		_, err := e.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: id, TaskQueue: run.Queue, WorkflowTaskTimeout: e.workflowTaskTimeout(),
			WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		}, cleanUpWorkflow, run.UID)
		if err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return err
		}
		started[id] = run.EndedAt
	}
	return nil
}

// cleanUpID is the same in every process, and differs for a later run of the same uid.
func cleanUpID(run wire.Run) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", run.EndedAt.UnixMicro(), run.UID))
	return fmt.Sprintf("clean-up:%x", sum[:12])
}

func cleanUp(ctx workflow.Context, uid string) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 2 * time.Minute, RetryPolicy: &temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumInterval: 30 * time.Second},
	})
	return workflow.ExecuteActivity(ctx, reportActivity, uid).Get(ctx, nil)
}

func (e *Engine) reportTermination(task context.Context, uid string) error {
	// It is safe to repeat, so it holds up no worker that stops.
	ctx, stop := context.WithCancel(task)
	defer stop()
	defer context.AfterFunc(e.draining, stop)()
	r, err := e.read(ctx, uid)
	if errors.Is(e.explain(err), durabletype.ErrNotFound) || err == nil && (r.run.Cancel == nil || !r.run.Cancel.Terminated) {
		return nil // The namespace no longer keeps the run.
	} else if err != nil {
		return err
	}
	run := catalog.Run{UID: uid, Workflow: r.run.Workflow, Arguments: r.run.Arguments, StartedBy: r.run.StartedBy, StartedAt: r.run.CreatedAt, Labels: r.run.Labels}
	var last stepCall
	if last.Results = r.carried; r.lastCall != nil {
		if err := payloads.FromPayloads(r.lastCall, &last); err != nil {
			return err
		}
	}
	return e.service.ReportTermination(ctx, service.Termination{Run: run, Failure: r.run.Error, Results: last.Results, Attempt: int(activity.GetInfo(task).Attempt)})
}
