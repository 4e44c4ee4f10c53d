// Package bulkflow runs each action on many runs as a workflow of Temporal's.
package bulkflow

import (
	"context"
	"errors"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/compressed"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/bulkjob"
)

// idPrefix keeps the workflows' ids apart from the runs' uids.
const idPrefix = "datalayer.bulk:"

// Catalog is the runs that are acted on.
type Catalog interface {
	api.Backend
	api.Counter
	ActInBulk(ctx context.Context, call durabletype.BulkCall) error
}

// Actions implements api.Bulker.
type Actions struct {
	Client  client.Client
	Catalog Catalog
	// Queue returns one that a worker polls, if there is any.
	Queue func(context.Context) string
	// Explain translates Temporal's errors.
	Explain func(error) error
}

// StartBulk implements api.Bulker.
func (a *Actions) StartBulk(ctx context.Context, origin api.Origin, filter wire.Filter, req wire.BulkRequest) (none wire.Bulk, _ error) {
	if slices.Contains([]durabletype.BulkAction{durabletype.BulkRetry, durabletype.BulkPause, durabletype.BulkResume}, req.Action) {
		return none, wire.ErrUnsupported.Withf("this engine cannot %s runs", req.Action)
	}
	job, err := bulkjob.New(filter.Library(), req.Library(origin.Caller))
	if err != nil {
		return none, err
	}
	if req.Confirm == nil {
		err := job.Count(ctx, runs{a.Catalog})
		return wire.BulkOf(job.Bulk), err
	}
	found, err := a.read(ctx, job.ID)
	if errors.Is(err, durabletype.ErrNotFound) {
		if err = a.start(ctx, job, *req.Confirm); err == nil {
			found, err = a.read(ctx, job.ID)
		}
	}
	if err == nil {
		found, err = job.Repeats(found)
	}
	return wire.BulkOf(found), err
}

func (a *Actions) start(ctx context.Context, job bulkjob.Job, shown int) error {
	if err := job.Confirm(ctx, runs{a.Catalog}, shown); err != nil {
		return err
	}
	job.CreatedAt, job.UpdatedAt = time.Now(), time.Now()
	_, err := a.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: idPrefix + job.ID, TaskQueue: a.Queue(ctx), Memo: map[string]any{progressField: job.Bulk},
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, workflowName, job)
	if temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		return nil
	}
	return a.Explain(err)
}

func (a *Actions) read(ctx context.Context, id string) (durabletype.Bulk, error) {
	described, err := a.Client.DescribeWorkflow(ctx, idPrefix+id, "")
	if err == nil {
		if bulk, ours := progressOf(described.RawResponse.GetWorkflowExecutionInfo()); ours {
			return bulk, nil
		}
	} else if err = a.Explain(err); !errors.Is(err, durabletype.ErrNotFound) {
		return durabletype.Bulk{}, err
	}
	return durabletype.Bulk{}, bulkjob.ErrNotFound
}

func progressOf(info *workflowpb.WorkflowExecutionInfo) (bulk durabletype.Bulk, ours bool) {
	field, ours := info.GetMemo().GetFields()[progressField]
	ours = ours && compressed.JSON.FromPayload(field, &bulk) == nil
	if bulk.State == durabletype.BulkRunning && info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		bulk.State, bulk.StoppedBy = durabletype.BulkStopped, "temporal" // It was ended with Temporal's own tools.
	}
	return bulk, ours
}

// Bulk implements api.Bulker.
func (a *Actions) Bulk(ctx context.Context, id string) (wire.Bulk, error) {
	bulk, err := a.read(ctx, id)
	return wire.BulkOf(bulk), err
}

// Bulks implements api.Bulker.
func (a *Actions) Bulks(ctx context.Context) (bulks []wire.Bulk, _ error) {
	page, err := a.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType = '" + workflowName + "' AND ExecutionStatus != 'ContinuedAsNew'", PageSize: durabletype.MaxBulks,
	})
	for _, info := range page.GetExecutions() {
		bulk, ours := progressOf(info)
		if ours && bulk.State == durabletype.BulkRunning && err == nil {
			bulk, err = a.read(ctx, bulk.ID) // A list's memo lags.
		}
		if ours {
			bulks = append(bulks, wire.BulkOf(bulk))
		}
	}
	slices.SortFunc(bulks, func(a, b wire.Bulk) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return bulks, a.Explain(err)
}

// StopBulk implements api.Bulker. The stop shows in later reads once a worker has taken it.
func (a *Actions) StopBulk(ctx context.Context, origin api.Origin, id string) (wire.Bulk, error) {
	bulk, err := a.read(ctx, id)
	if err != nil || bulk.State != durabletype.BulkRunning {
		return wire.BulkOf(bulk), err
	}
	err = a.Client.SignalWorkflow(ctx, idPrefix+id, "", stopSignal, origin.Caller)
	if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
		return a.Bulk(ctx, id)
	}
	bulk.State, bulk.StoppedBy = durabletype.BulkStopped, origin.Caller
	return wire.BulkOf(bulk), a.Explain(err)
}
