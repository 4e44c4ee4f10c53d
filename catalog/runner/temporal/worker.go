package temporal

import (
	"context"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	restartDelay = time.Second
	// stopMargin lets a step that was stopped at the end of its grace say so.
	stopMargin = 5 * time.Second
)

// queueWorker keeps one Temporal worker polling one queue.
type queueWorker struct {
	*Engine
	queue   string
	current atomic.Pointer[workerState]
}

// workerState completes the sentence "the workers of this queue". Both are empty when all is well.
type workerState struct {
	fault       string
	unversioned string
}

func newQueueWorker(e *Engine, queue string) *queueWorker {
	w := &queueWorker{Engine: e, queue: queue}
	w.current.Store(&workerState{fault: "have not started yet"})
	return w
}

func (w *queueWorker) state() workerState { return *w.current.Load() }

// report logs a state that has changed, so that an outage is one line.
func (w *queueWorker) report(state workerState) {
	if previous := w.current.Swap(&state); *previous != state && state != (workerState{}) {
		w.config.Logger.Warn("the workers of a queue "+state.fault+state.unversioned, "queue", w.queue)
	}
}

// run polls until the engine drains, and starts again after any failure.
func (w *queueWorker) run() {
	for {
		w.poll()
		if !pause(w.draining, restartDelay) {
			return
		}
	}
}

func (w *queueWorker) reportFault(err error) {
	if w.draining.Err() == nil {
		w.report(workerState{fault: "cannot poll: " + w.explain(err).Error()})
	}
}

// poll returns when the worker has stopped, which is only after its steps have.
func (w *queueWorker) poll() {
	unversioned, err := w.prepare()
	if err != nil {
		w.reportFault(err)
		return
	}
	ctx, fail := context.WithCancelCause(w.draining)
	defer fail(nil)
	options := worker.Options{
		MaxConcurrentActivityExecutionSize: w.config.Queues[w.queue],
		WorkerStopTimeout:                  max(w.config.StepGrace, w.config.AtMostOnceGrace) + stopMargin,
		// A run that was on a lost worker goes to another this soon.
		StickyScheduleToStartTimeout: time.Second,
		// The default of a second is too short to encode megabytes on a busy machine.
		DeadlockDetectionTimeout:    10 * time.Second,
		DisableRegistrationAliasing: true,
		OnFatalError:                fail,
	}
	cleanUpOptions := workflow.RegisterOptions{Name: cleanUpWorkflow}
	if unversioned == "" {
		cleanUpOptions.VersioningBehavior = workflow.VersioningBehaviorAutoUpgrade // No sweep adopts it.
		options.DeploymentOptions = worker.DeploymentOptions{
			UseVersioning: true, Version: w.version(), DefaultVersioningBehavior: workflow.VersioningBehaviorPinned,
		}
	}
	polling := worker.New(w.client, w.queue, options)
	// A start may name any queue, so each worker knows every workflow.
	for name := range w.entries {
		polling.RegisterWorkflowWithOptions(w.walk, workflow.RegisterOptions{Name: name})
	}
	polling.RegisterActivityWithOptions(w.step, activity.RegisterOptions{Name: stepActivity})
	polling.RegisterWorkflowWithOptions(cleanUp, cleanUpOptions)
	polling.RegisterActivityWithOptions(w.reportTermination, activity.RegisterOptions{Name: reportActivity})
	w.bulk.Register(w.draining, polling, cleanUpOptions)
	w.lines().Register(polling, cleanUpOptions.VersioningBehavior)
	defer polling.Stop()
	if err := polling.Start(); err != nil {
		w.reportFault(err)
		return
	}
	w.report(workerState{unversioned: unversioned})

	if unversioned == "" {
		w.sweep(ctx)
	}
	<-ctx.Done()
	w.reportFault(context.Cause(ctx))
}

// prepare asks what a worker would not: it polls a missing namespace, or as a version that gets no work, in silence.
func (w *queueWorker) prepare() (unversioned string, err error) {
	ctx, cancel := context.WithTimeout(w.draining, w.config.CallTimeout)
	defer cancel()
	if err := w.checkNamespace(ctx); err != nil {
		return "", err
	}
	return w.declareVersion(ctx)
}
