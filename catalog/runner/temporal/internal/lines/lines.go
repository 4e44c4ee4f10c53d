// Package lines has runs on Temporal take turns. A line is a workflow that lives while any run is in it, and signals
// the first. It has no origin in its memo, so the API doesn't show it.
package lines

import (
	"context"
	"errors"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	lineWorkflow = "datalayer.Line"
	openActivity = "datalayer.is_open"
	// moveSignal carries a move to a line, and grantSignal the line's key to its first run.
	moveSignal  = "datalayer.move"
	grantSignal = "datalayer.turn"

	// recheckEvery bounds how long others wait behind a run that ended without leaving, as a terminated one does.
	recheckEvery = 10 * time.Second
	historyLimit = 2000
	callTimeout  = 5 * time.Second
)

var untilDone = &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second}

type move struct {
	UID   string `json:"uid"`
	Leave bool   `json:"leave,omitempty"`
}

// Lines are those of one namespace.
type Lines struct {
	Client client.Client
	// TaskTimeout is how long a line is held up by a worker that is lost.
	TaskTimeout time.Duration
}

// Register has a worker serve the lines that are started on its queue.
func (l Lines) Register(w worker.Registry, versioning workflow.VersioningBehavior) {
	w.RegisterWorkflowWithOptions(line, workflow.RegisterOptions{Name: lineWorkflow, VersioningBehavior: versioning})
	w.RegisterActivityWithOptions(l.isOpen, activity.RegisterOptions{Name: openActivity})
}

func workflowID(key string) string { return "line:" + key }

// Join puts an open run at the end of a line, unless it is in it.
func (l Lines) Join(ctx context.Context, queue, key, uid string) error {
	options := client.StartWorkflowOptions{TaskQueue: queue, WorkflowTaskTimeout: l.TaskTimeout}
	_, err := l.Client.SignalWithStartWorkflow(ctx, workflowID(key), moveSignal, move{UID: uid}, options, lineWorkflow, key, []string{})
	return err
}

func (l Lines) isOpen(ctx context.Context, uid string) (bool, error) {
	described, err := l.Client.DescribeWorkflow(ctx, uid, "")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return false, nil
	}
	return err == nil && described.Status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, err
}

func line(ctx workflow.Context, key string, uids []string) error {
	moves, granted := workflow.GetSignalChannel(ctx, moveSignal), ""
	for {
		for m := (move{}); moves.ReceiveAsync(&m); m = (move{}) {
			if uids = m.apply(uids); m.UID == granted {
				granted = "" // A run that continues as new forgets its grant, and joins again to get another.
			}
		}
		switch {
		case len(uids) == 0:
			return nil
		case granted != uids[0]:
			granted = uids[0]
			if workflow.SignalExternalWorkflow(ctx, granted, "", grantSignal, key).Get(ctx, nil) != nil {
				uids = uids[1:] // It has ended.
			}
		case workflow.GetInfo(ctx).GetCurrentHistoryLength() > historyLimit:
			return workflow.NewContinueAsNewError(ctx, lineWorkflow, key, uids)
		default:
			open, err := awaitMove(ctx, moves, uids)
			if err != nil {
				return err
			} else if !open {
				uids = uids[1:]
			}
		}
	}
}

func (m move) apply(uids []string) []string {
	switch at := slices.Index(uids, m.UID); {
	case m.Leave && at >= 0:
		return slices.Delete(uids, at, at+1)
	case !m.Leave && at < 0:
		return append(uids, m.UID)
	default:
		return uids
	}
}

// awaitMove waits for a while, and reports whether the first run is still open.
func awaitMove(ctx workflow.Context, moves workflow.ReceiveChannel, uids []string) (open bool, err error) {
	patience := recheckEvery
	if len(uids) == 1 {
		patience = time.Hour // Nobody is kept waiting.
	}
	if moved, err := workflow.AwaitWithTimeout(ctx, patience, func() bool { return moves.Len() > 0 }); moved || err != nil {
		return true, err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: callTimeout, RetryPolicy: untilDone})
	err = workflow.ExecuteActivity(ctx, openActivity, uids[0]).Get(ctx, &open)
	return open, err
}
