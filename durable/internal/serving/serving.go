// Package serving starts and stops the parts of a client that execute runs: its worker, its heartbeat and its polling of queues.
package serving

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/queue"
	"github.com/datalayer/datalayer-durable/recovery"
)

// StopCallTimeout bounds each of a stopping client's calls, none of which a run depends on.
const StopCallTimeout = 2 * time.Second

// Options say how to serve.
type Options struct {
	Worker engine.WorkerOptions
	Queues *queue.Queues
	// Jobs come from Memory if it is set, and otherwise through River.
	Memory *memory.Store
	Jobs   queue.Jobs
	River  queue.RiverOptions
	// RestartGrace is how long a worker may be away before others act on its absence.
	Heartbeat, RestartGrace time.Duration
}

// Worker executes runs. Its zero value executes none.
type Worker struct {
	worker      *engine.Worker
	monitor     *recovery.Monitor
	stopPolling context.CancelFunc
	logger      *slog.Logger

	announceDrain, leave sync.Once
}

// Start joins the fleet, and begins to claim runs. Call Drain even if it fails.
func (w *Worker) Start(ctx context.Context, e *engine.Engine, o Options) (err error) {
	for _, d := range o.Worker.Declarations {
		if !slices.Contains(o.Worker.Queues, d.Queue) {
			e.Logger.WarnContext(ctx, "Config.Queues leaves out a workflow's queue, so this worker takes no run from it", "workflow", d.Name, "queue", d.Queue)
		}
	}
	worker := e.NewWorker(o.Worker)
	w.monitor, err = recovery.Start(ctx, recovery.Options{Worker: worker, Interval: o.Heartbeat, Timeout: e.CallTimeout, Logger: e.Logger})
	if err != nil {
		return err
	}
	polling, stopPolling := context.WithCancel(context.WithoutCancel(ctx))
	w.worker, w.stopPolling, w.logger = worker, stopPolling, e.Logger
	if err := o.Queues.KeepLimits(ctx, worker, o.RestartGrace); err != nil {
		return err
	}
	if err := worker.Start(ctx); err != nil {
		return err
	}
	if o.Memory != nil {
		o.Memory.Poll(polling, o.Queues.Feed(worker))
		return nil
	}
	return queue.PollRiver(polling, o.Jobs, o.Queues.Feed(worker), o.River)
}

// Started reports whether there is a worker, though it may have been drained.
func (w *Worker) Started() bool { return w.worker != nil }

// Claims reports whether the worker takes runs.
func (w *Worker) Claims() bool { return w.Started() && !w.worker.Executor().Draining }

// Fault says why a worker that was started is not working.
func (w *Worker) Fault() error {
	switch {
	case !w.Started():
		return nil
	case !w.Claims():
		return errors.New("the worker is stopping")
	}
	return w.monitor.Err()
}

// Drain claims nothing more, hands each run over, and leaves the fleet.
func (w *Worker) Drain(ctx context.Context) {
	if !w.Started() {
		return
	}
	tell := func(call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), StopCallTimeout)
		defer cancel()
		if err := call(ctx); err != nil {
			w.logger.WarnContext(ctx, "could not tell the database of the stop; other workers will find out by heartbeat", "error", err)
		}
	}
	w.announceDrain.Do(func() {
		w.worker.StopClaiming()
		w.stopPolling()
		// Once the fleet shows this worker as draining, the runs that it hands over are no longer routed to it.
		tell(func(ctx context.Context) error {
			if err := w.monitor.Beat(ctx); err != nil {
				return err
			}
			_, err := w.worker.Engine().ReadFleet(ctx)
			return err
		})
	})
	w.worker.HandOver(ctx)
	w.leave.Do(func() { tell(w.monitor.Stop) })
}
