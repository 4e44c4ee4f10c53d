// Package durabletest runs workflows with no database and no waiting.
//
//	func TestRefundExpires(t *testing.T) {
//		config := durable.Config{Workflows: []durable.Handler{Refund.Handle(billing.Refund)}}
//		durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
//			env.Stub("pay", Receipt{ID: "r1"}, nil)
//			run, err := Refund.Start(env.Ctx, env.Client, "refund-42", order)
//			...
//			_, err = run.Result(env.Ctx) // 72 hours pass at once.
//			...
//		})
//	}
//
// The test runs the real engine on its memory store, inside a [testing/synctest] bubble: the clock
// starts at 2000-01-01 UTC, and jumps ahead whenever every goroutine is blocked. It stands still
// while one reads from the network, so stub the steps that do.
//
// Every wait unwinds the workflow's function and replays it, as if another worker took over.
// [RunWithCrashes] also kills the worker at each step boundary, and [Env.Replay] tries a history from
// production against today's code.
package durabletest

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/memory"
)

const (
	// horizon ends the wait for a run that will never end.
	horizon = 100 * 365 * 24 * time.Hour
	// replayLag changes every part of the time, for a function that wrongly reads the clock.
	replayLag = 25*time.Hour + time.Minute + 1001*time.Millisecond
)

// Env is an empty store with one worker.
type Env struct {
	// Client starts, signals, cancels and reads runs, as in production.
	Client *durable.Client
	// Ctx ends after a hundred years on the test's clock, so waiting for a stuck run fails at once.
	Ctx context.Context

	t      *testing.T
	config durable.Config
	store  *memory.Store
	bodies map[string]exec.Body
	// crash is nil in a pass without one.
	crash *boundary
	// restart covers the replacing of a crashed worker.
	restart sync.WaitGroup

	mu     sync.Mutex
	worker *worker
	stubs  map[string]stepFunc
	calls  map[string]int
	// passed lists the boundaries that the first worker came to.
	passed     []boundary
	mayHaveRun []string
	over       bool
}

// Run calls test with a worker for config's workflows. Afterwards it replays each run's history, and
// fails the test if a workflow's function does something else the second time.
// As in any bubble, test may not call t.Run or t.Parallel.
func Run(t *testing.T, config durable.Config, test func(t *testing.T, env *Env)) {
	t.Helper()
	pass(t, config, nil, test)
}

// pass runs a test once, and returns the boundaries that it came to.
func pass(t *testing.T, config durable.Config, crash *boundary, test func(*testing.T, *Env)) (passed []boundary) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Helper()
		e := &Env{t: t, config: config, store: memory.New(), crash: crash, stubs: map[string]stepFunc{}, calls: map[string]int{}}
		ctx, cancel := context.WithTimeout(context.Background(), horizon)
		defer cancel()
		e.Ctx = ctx

		var err error
		if e.worker, err = e.startWorker(e.watch); err != nil {
			t.Fatalf("durabletest: %v", err)
		}
		defer e.stopWorker()
		e.bodies = e.worker.bodies
		// It outlives the worker's crashes.
		if e.Client, err = newClient(e.store, durable.Config{Codec: config.Codec, Logger: config.Logger, Interceptors: config.Interceptors}, nil, nil); err != nil {
			t.Fatalf("durabletest: %v", err)
		}
		defer stop(e.Client)

		test(t, e)
		synctest.Wait()
		e.stopWorker()
		time.Sleep(replayLag)
		if err := e.replayAll(); err != nil {
			t.Errorf("durabletest: a workflow is not deterministic; between steps it must do the same thing every time\n%v", err)
		}
		if crash == nil {
			e.checkStubs()
		}
		passed = e.passed
	})
	return passed
}

// Advance moves the clock on, and returns when every run has done all that it can by then.
// Advance(0) only lets the runs catch up.
func (e *Env) Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
