// Package rig runs clients of the library on either store, and lets a test crash them or come
// between them and the store.
package rig

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/faulty"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/internal/wiring"
	"github.com/datalayer/datalayer-durable/recovery"
)

// Patience bounds every wait. It is far more than any needs, so that a loaded machine fails no test.
const Patience = 90 * time.Second

// Rig is one empty store.
type Rig struct {
	T *testing.T
	// Ctx ends after Patience.
	Ctx context.Context
	// Pool and Schema are empty for the memory store.
	Pool   *pgxpool.Pool
	Schema string

	memory   *memory.Store
	observer func() *Node
}

// Each runs a test on both stores.
func Each(t *testing.T, test func(t *testing.T, r *Rig)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { t.Parallel(); test(t, Memory(t)) })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, Postgres(t)) })
}

// Memory returns a rig on a memory store.
func Memory(t *testing.T) *Rig { return newRig(&Rig{T: t, memory: memory.New()}) }

// Postgres returns a rig on a schema of its own.
func Postgres(t *testing.T) *Rig {
	return newRig(&Rig{T: t, Schema: pgtest.Schema(t), Pool: pgtest.Pool(t)})
}

func newRig(r *Rig) *Rig {
	var cancel context.CancelFunc
	r.Ctx, cancel = context.WithTimeout(context.Background(), Patience)
	r.T.Cleanup(cancel)
	r.observer = sync.OnceValue(func() *Node { return r.Node(durable.Config{}) })
	return r
}

// Client returns the rig's client that has no worker. What it starts goes through a queue.
func (r *Rig) Client() *durable.Client { return r.observer().Client }

// Observer returns the node of [Rig.Client].
func (r *Rig) Observer() *Node { return r.observer() }

// Worker starts a node that executes the workflows.
func (r *Rig) Worker(workflows ...durable.Handler) *Node {
	return r.Node(durable.Config{Workflows: workflows})
}

// Option changes how a node is made.
type Option func(*nodeSetup)

type nodeSetup struct {
	node   *Node
	pool   *pgxpool.Pool
	worker func(*engine.WorkerOptions)
}

// NoCache has the node replay a run after every wait.
func NoCache(s *nodeSetup) { s.worker = func(o *engine.WorkerOptions) { o.CachedRuns = 0 } }

// Probation sets how long the node executes a run before it forgets the workers that were lost under it.
func Probation(d time.Duration) Option {
	return func(s *nodeSetup) { s.worker = func(o *engine.WorkerOptions) { o.Probation = d } }
}

// Linger sets how long the node keeps a busy run claimed in wait for its next message.
func Linger(d time.Duration) Option {
	return func(s *nodeSetup) { s.worker = func(o *engine.WorkerOptions) { o.Linger = d } }
}

// Prepare sets the node's hooks before it makes any transaction.
func Prepare(prepare func(*Node)) Option { return func(s *nodeSetup) { prepare(s.node) } }

// Through has the node use another pool, such as one behind a proxy.
func Through(pool *pgxpool.Pool) Option { return func(s *nodeSetup) { s.pool = pool } }

// Node starts a client, which is stopped when the test ends. It beats and sweeps often, but by default
// is never taken for dead: [Node.Crash] removes its heartbeat instead.
func (r *Rig) Node(config durable.Config, options ...Option) *Node {
	r.T.Helper()
	n := &Node{Link: &faulty.Link{}}
	setup := nodeSetup{node: n, pool: r.Pool}
	for _, option := range options {
		option(&setup)
	}
	config.Schema, config.Logger = r.Schema, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Heartbeat, config.DeadAfter = cmp.Or(config.Heartbeat, 200*time.Millisecond), cmp.Or(config.DeadAfter, Patience)
	var linked store.Store
	n.Runner = sync.OnceValue(func() *transition.Runner { return r.Runner(linked) })
	var err error
	n.Client, err = durable.Assemble(r.Ctx, config, wiring.Parts{
		Pool: setup.pool, Memory: r.memory,
		Wrap: func(s store.Store) store.Store { linked = n.Wrap(s); return linked },
		Worker: func(o *engine.WorkerOptions) {
			if n.ID = o.ID; setup.worker != nil {
				setup.worker(o)
			}
		},
	})
	require.NoError(r.T, err)
	r.T.Cleanup(n.stopNow)
	return n
}

// Runner returns a runner of transitions on a store, which is closed when the test ends.
func (r *Rig) Runner(s store.Store) *transition.Runner {
	runner, err := transition.NewRunner(r.Ctx, s, transition.Options{
		Logger: slog.New(slog.DiscardHandler), NewRouter: recovery.NewRouter, CallTimeout: Patience, FlushTimeout: Patience / 6,
	})
	require.NoError(r.T, err)
	r.T.Cleanup(runner.Close)
	return runner
}

// Eventually waits until a condition holds.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.T.Helper()
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		require.NoError(r.T, r.Ctx.Err(), "waiting until %s", what)
		time.Sleep(pause)
	}
}

// Describe reads a run that must exist.
func (r *Rig) Describe(uid string) *durable.Description {
	r.T.Helper()
	run, err := r.Client().Describe(r.Ctx, uid)
	require.NoError(r.T, err)
	return run
}

// Until waits for a run to have a status, and describes it.
func (r *Rig) Until(uid string, status durable.Status) (run *durable.Description) {
	r.T.Helper()
	r.Eventually(uid+" is "+string(status), func() bool {
		run, _ = r.Client().Describe(r.Ctx, uid)
		if run != nil && run.Status != status && run.Status.Ended() && status != durable.Queued {
			require.Failf(r.T, "the run ended otherwise", "%s is %s, not %s: %v", uid, run.Status, status, run.Error)
		}
		return run != nil && run.Status == status
	})
	return run
}

// Start starts a run from the client that has no worker.
func Start[In, Out any](r *Rig, w durable.Workflow[In, Out], uid string, input In, options ...durable.Option) *durable.Run[Out] {
	r.T.Helper()
	run, err := w.Start(r.Ctx, r.Client(), uid, input, options...)
	require.NoError(r.T, err)
	return run
}

// Result waits for a run that must succeed.
func Result[Out any](r *Rig, run *durable.Run[Out]) Out {
	r.T.Helper()
	result, err := run.Result(r.Ctx)
	require.NoError(r.T, err)
	return result
}

// Failure waits for a run that must end with an error of a code.
func Failure[Out any](r *Rig, run *durable.Run[Out], code error) *durable.Error {
	r.T.Helper()
	_, err := run.Result(r.Ctx)
	require.NotErrorIs(r.T, err, durable.ErrStalled)
	return coded(r, err, code)
}

// Stall waits for a run that must stall with an error of a code.
func Stall[Out any](r *Rig, run *durable.Run[Out], code error) *durable.Error {
	r.T.Helper()
	_, err := run.Result(r.Ctx)
	require.ErrorIs(r.T, err, durable.ErrStalled)
	return coded(r, err, code)
}

func coded(r *Rig, err, code error) *durable.Error {
	r.T.Helper()
	require.ErrorIs(r.T, err, code)
	var failure *durable.Error
	require.ErrorAs(r.T, err, &failure)
	return failure
}

// Await receives from a channel.
func Await[T any](r *Rig, channel <-chan T) (value T) {
	r.T.Helper()
	select {
	case value = <-channel:
	case <-r.Ctx.Done():
		require.Fail(r.T, "nothing came on the channel")
	}
	return value
}
