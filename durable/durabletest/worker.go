package durabletest

import (
	"context"
	"log/slog"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/faulty"
	"github.com/datalayer/datalayer-durable/internal/wiring"
)

// idlePoll spaces polls and heartbeats so that skipping a year is cheap. The memory store loses no
// notice, and a crash removes its worker's heartbeat, so nothing waits for either.
const idlePoll = 30 * 24 * time.Hour

// worker stands for one process.
type worker struct {
	client *durable.Client
	link   faulty.Link
	id     string
	bodies map[string]exec.Body
	// logLevel silences it once it has crashed.
	logLevel slog.LevelVar
}

func newClient(shared *memory.Store, config durable.Config, wrap func(store.Store) store.Store, adjust func(*engine.WorkerOptions)) (*durable.Client, error) {
	config.Heartbeat, config.DeadAfter = idlePoll, 0
	parts := wiring.Parts{Memory: shared, IdlePoll: idlePoll, Wrap: wrap, Worker: adjust}
	return durable.Assemble(context.Background(), config, parts)
}

// stop gives steps in flight no grace.
func stop(client *durable.Client) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	client.Stop(ctx)
}

// startWorker calls prepare, if it is given, before the worker can write anything.
func (e *Env) startWorker(prepare func(*worker)) (_ *worker, err error) {
	w, config := &worker{}, e.config
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(e.t.Output(), &slog.HandlerOptions{Level: &w.logLevel}))
	}
	if prepare != nil {
		prepare(w)
	}
	w.client, err = newClient(e.store, config, w.link.Wrap, func(options *engine.WorkerOptions) {
		w.bodies = options.Bodies
		w.id, options.CachedRuns, options.Executions.Intercept = options.ID, 0, e.intercept
	})
	return w, err
}

func (e *Env) stopWorker() {
	e.mu.Lock()
	stopped := e.over
	e.over = true
	e.mu.Unlock()
	if e.restart.Wait(); !stopped {
		stop(e.worker.client)
	}
}

// replace is kill -9, and a new process that takes over at once.
func (e *Env) replace(dead *worker) {
	dead.link.CutOff(true)
	dead.logLevel.Set(slog.LevelError + 1)
	e.restart.Go(func() {
		_ = dead.link.DeclareDead(context.Background(), dead.id) // The memory store can't fail.
		e.restart.Go(func() { stop(dead.client); e.store.ReturnFetchedJobs() })
		successor, err := e.startWorker(nil)
		if err != nil {
			e.t.Errorf("durabletest: replace the crashed worker: %v", err)
			return
		}
		e.worker = successor
	})
}
