package temporal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
)

// deploymentPrefix and a queue's name make a Worker Deployment's. Each queue has its own, because each is rolled
// out on its own.
const deploymentPrefix = "datalayer-durable-"

func (w *queueWorker) version() worker.WorkerDeploymentVersion {
	return worker.WorkerDeploymentVersion{DeploymentName: deploymentPrefix + w.queue, BuildID: w.config.Version}
}

func (w *queueWorker) deployment() client.WorkerDeploymentHandle {
	return w.client.WorkerDeploymentClient().GetHandle(w.version().DeploymentName)
}

// declareVersion has new runs come to this version. If the workers must do without versioning, it says why.
func (w *queueWorker) declareVersion(ctx context.Context) (unversioned string, err error) {
	if w.config.Version == "" {
		return "are unversioned, because no application version is set", nil
	}
	err = w.becomeCurrent(ctx, nil)
	if is[*serviceerror.Unimplemented](err) || is[*serviceerror.PermissionDenied](err) || is[*serviceerror.InvalidArgument](err) {
		return fmt.Sprintf("are unversioned, because Temporal refused the version: %v", err), nil
	}
	return "", err
}

func (w *queueWorker) becomeCurrent(ctx context.Context, conflictToken []byte) error {
	_, err := w.deployment().SetCurrentVersion(ctx, client.WorkerDeploymentSetCurrentVersionOptions{
		BuildID: w.config.Version, ConflictToken: conflictToken, AllowNoPollers: true, IgnoreMissingTaskQueues: true,
	})
	return err
}

// sweep keeps runs from being stranded on a version that has no worker left, until ctx ends.
func (w *queueWorker) sweep(ctx context.Context) {
	inTouchSince := time.Now()
	for pause(ctx, w.silence()/6) {
		call, cancel := context.WithTimeout(ctx, w.config.CallTimeout)
		state, err := w.queueState(call, w.queue, false)
		switch live := state.versions(); {
		case err != nil || !slices.Contains(live, w.config.Version):
			// After an outage Temporal has forgotten its pollers, and they need time to come back.
			inTouchSince = time.Now()
		case time.Since(inTouchSince) >= w.silence()/2:
			if err := w.takeOver(call, live); err != nil && call.Err() == nil {
				w.config.Logger.Warn("cannot take over from versions that have gone", "queue", w.queue, "error", err)
			}
		}
		cancel()
	}
}

// takeOver becomes the current version if that has gone, and as the current version adopts the runs of any that has.
func (w *queueWorker) takeOver(ctx context.Context, live []string) error {
	described, err := w.deployment().Describe(ctx, client.WorkerDeploymentDescribeOptions{})
	if err != nil {
		return err
	}
	routing := described.Info.RoutingConfig
	if current := routing.CurrentVersion; current == nil || current.BuildID != w.config.Version {
		// A version is declared just before its workers poll.
		if current != nil && slices.Contains(live, current.BuildID) || time.Since(routing.CurrentVersionChangedTime) < w.silence() {
			return nil
		}
		if err := w.becomeCurrent(ctx, described.ConflictToken); err != nil {
			return err
		}
	}

	deployment := w.version().DeploymentName
	served := make([]string, len(live))
	for i, version := range live {
		served[i] = deployment + ":" + version
	}
	stranded := fmt.Sprintf("%s AND TemporalWorkerDeployment = %s AND TemporalWorkerDeploymentVersion NOT IN %s",
		visibility.IsOpen, visibility.Literal(deployment), visibility.List(served))
	for run, err := range w.visible(ctx, stranded, maxVisibilityPage) {
		if err != nil {
			return err
		}
		if err := w.adopt(ctx, run.UID); err != nil && !is[*serviceerror.NotFound](err) {
			return err
		}
	}
	return nil
}

func (w *queueWorker) adopt(ctx context.Context, uid string) error {
	_, err := w.client.UpdateWorkflowExecutionOptions(ctx, client.UpdateWorkflowExecutionOptionsRequest{
		WorkflowId: uid,
		WorkflowExecutionOptionsChanges: client.WorkflowExecutionOptionsChanges{
			VersioningOverride: &client.VersioningOverrideChange{Value: &client.PinnedVersioningOverride{Version: w.version()}},
		},
	})
	return err
}
