package bulkflow

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/bulkjob"
)

const (
	workflowName = "datalayer.Bulk"
	planActivity = "datalayer.bulk_plan"
	actActivity  = "datalayer.bulk_act"
	stopSignal   = "stop"
	// progressField is where the memo has the action, so that it can be read with no worker.
	progressField = "datalayer.bulk"

	pageTime = 30 * time.Second
)

// Register has a worker take bulk actions forward. A page is given up when draining ends.
func (a *Actions) Register(draining context.Context, w worker.Registry, options workflow.RegisterOptions) {
	options.Name = workflowName
	w.RegisterWorkflowWithOptions(drive, options)
	w.RegisterActivityWithOptions(func(ctx context.Context, job bulkjob.Job) (bulkjob.Job, error) {
		err := job.Plan(ctx, runs{a.Catalog})
		return job, err
	}, activity.RegisterOptions{Name: planActivity})
	w.RegisterActivityWithOptions(func(task context.Context, job bulkjob.Job, fresh bool) (bulkjob.Job, error) {
		ctx, stop := context.WithCancel(task)
		defer stop()
		defer context.AfterFunc(draining, stop)()
		job.Act(ctx, runs{a.Catalog}, fresh && activity.GetInfo(task).Attempt == 1, pageTime*2/3)
		return job, nil
	}, activity.RegisterOptions{Name: actActivity})
}

func drive(ctx workflow.Context, job bulkjob.Job) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: pageTime, RetryPolicy: &temporal.RetryPolicy{MaximumInterval: pageTime}})
	publish := func() error {
		for by := ""; workflow.GetSignalChannel(ctx, stopSignal).ReceiveAsync(&by); {
			job.Stop(by)
		}
		job.UpdatedAt = workflow.Now(ctx)
		return workflow.UpsertMemo(ctx, map[string]any{progressField: job.Bulk})
	}
	call := func(name string, more ...any) error {
		var next bulkjob.Job
		if err := workflow.ExecuteActivity(ctx, name, append([]any{job}, more...)...).Get(ctx, &next); err != nil {
			return err
		}
		job = next
		return publish()
	}
	for {
		if err := publish(); err != nil || job.Over() {
			return err
		}
		if workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return workflow.NewContinueAsNewError(ctx, workflowName, job)
		}
		fresh := len(job.Page) == 0
		if err := call(planActivity); err != nil || job.Over() {
			return err
		}
		began := workflow.Now(ctx)
		if err := call(actActivity, fresh && job.State == durabletype.BulkRunning); err != nil || job.Over() {
			return err
		}
		if err := workflow.Sleep(ctx, max(bulkjob.Pace-workflow.Now(ctx).Sub(began), 0)); err != nil {
			return err
		}
	}
}

// runs implements [bulkjob.Runs].
type runs struct{ Catalog }

func (r runs) Count(ctx context.Context, filter durabletype.Filter) (int, error) {
	counts, err := r.Catalog.Count(ctx, wire.FilterOf(filter), "")
	return counts.Total, err
}

func (r runs) List(ctx context.Context, filter durabletype.Filter) (page []bulkjob.Turn, next string, _ error) {
	listed, err := r.Catalog.List(ctx, wire.FilterOf(filter))
	for _, run := range listed.Items {
		page = append(page, bulkjob.Turn{UID: run.UID, Workflow: run.Workflow})
	}
	return page, listed.NextCursor, err
}

// UID never changes on Temporal.
func (r runs) UID(_ context.Context, turn bulkjob.Turn) (string, error) { return turn.UID, nil }

func (r runs) Act(ctx context.Context, _ bulkjob.Turn, call durabletype.BulkCall) error {
	return r.ActInBulk(ctx, call)
}

func (r runs) ActedOn(ctx context.Context, uid, by string) (bool, error) {
	run, err := r.Describe(ctx, uid)
	return slices.ContainsFunc(run.Interventions, func(noted wire.Intervention) bool { return noted.RequestedBy == by }), err
}
