package durable

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/internal/seam"
	"github.com/datalayer/datalayer-durable/queue"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/sql"
)

// farewellTimeout bounds each of a stopping client's calls, none of which a run depends on.
const farewellTimeout = 2 * time.Second

// Client starts, signals and reads runs, and executes them if it has workflows. It is safe for
// concurrent use, and one is enough for a process: its callers' writes share commits.
type Client struct {
	config Config
	engine *engine.Engine
	// postgres and pool are nil in memory.
	postgres *sql.Store
	pool     *pgxpool.Pool

	// These are nil without a worker.
	worker      *engine.Worker
	monitor     *recovery.Monitor
	stopPolling context.CancelFunc

	announceDrain, leave sync.Once
}

// New migrates the schema if it is behind, and returns a client that is already working if
// config has workflows. ctx bounds only this call; [Client.Stop] ends the client.
func New(ctx context.Context, pool *pgxpool.Pool, config Config) (*Client, error) {
	c, worker, err := newClient(config)
	if err != nil {
		return nil, err
	}
	if err := Migrate(ctx, pool, c.config.Schema); err != nil {
		return nil, err
	}
	c.pool = pool
	c.postgres, err = sql.Open(ctx, pool.Config(), sql.Options{
		Schema: c.config.Schema, Executor: worker.ID, Connections: c.config.Connections, Logger: c.config.Logger,
		Timeout: c.config.flushTimeout(), IdleTimeout: c.config.DeadAfter / 2, PollOnly: c.config.PollOnly,
	})
	if err != nil {
		return nil, err
	}
	return c.start(ctx, c.postgres, worker, func(ctx context.Context, poller engine.Poller) error {
		return queue.Poll(ctx, c.postgres.Pool(), poller, queue.Options{Schema: c.config.Schema, PollOnly: c.config.idlePoll(), Logger: c.config.Logger})
	})
}

// NewInMemory returns a client whose runs are lost with the process. It is for tests and laptops.
func NewInMemory(ctx context.Context, config Config) (*Client, error) {
	c, worker, err := newClient(config)
	if err != nil {
		return nil, err
	}
	store := cmp.Or(seam.From(ctx).Memory, memory.New())
	return c.start(ctx, store, worker, func(ctx context.Context, poller engine.Poller) error {
		store.Poll(ctx, poller)
		return nil
	})
}

// Migrate brings a schema up to date, as [New] does. It is for deployments whose workers lack the
// privilege. An empty schema is the default one.
func Migrate(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	if pool == nil {
		return ErrInvalid.Withf("the pool is nil")
	}
	return sql.Migrate(ctx, pool.Config(), cmp.Or(schema, defaultSchema))
}

func newClient(config Config) (*Client, engine.WorkerOptions, error) {
	config, err := config.complete()
	if err != nil {
		return nil, engine.WorkerOptions{}, err
	}
	var id string
	if config.hasWorker() {
		id = rand.Text()[:16]
	}
	worker, err := config.workerOptions(id)
	return &Client{config: config}, worker, err
}

type clientKey struct{}

func (c *Client) start(ctx context.Context, store seam.Store, worker engine.WorkerOptions, poll func(context.Context, engine.Poller) error) (_ *Client, err error) {
	defer func() {
		if err != nil {
			c.Stop(ctx)
		}
	}()
	hooks := seam.From(ctx)
	if hooks.Wrap != nil {
		store = hooks.Wrap(store)
	}
	if hooks.Worker != nil {
		hooks.Worker(&worker)
	}
	c.engine, err = engine.New(context.WithValue(ctx, clientKey{}, c), store, engine.Options{
		Codec: c.config.Codec, Observer: c.config.Observer, Logger: c.config.Logger,
		CallTimeout: c.config.CallTimeout, FlushTimeout: c.config.flushTimeout(), IdlePoll: cmp.Or(hooks.IdlePoll, c.config.idlePoll()),
	})
	if err != nil {
		return nil, err
	}
	if hooks.Engine != nil {
		hooks.Engine(c.engine)
	}
	if !c.config.hasWorker() {
		return c, nil
	}

	w := c.engine.NewWorker(worker)
	c.monitor, err = recovery.Start(ctx, recovery.Options{
		Registry: store, Engine: c.engine, Worker: w, Interval: c.config.Heartbeat, Timeout: c.config.CallTimeout, Logger: c.config.Logger,
	})
	if err != nil {
		return nil, err
	}
	polling, stopPolling := context.WithCancel(context.WithoutCancel(ctx))
	c.worker, c.stopPolling = w, stopPolling
	if err := w.Start(ctx); err != nil {
		return nil, err
	}
	if err := poll(polling, w.Poller()); err != nil {
		return nil, err
	}
	return c, nil
}

// Drain stops the worker, and leaves the client able to answer calls. Nothing more is claimed, and
// each run is handed over before its next step. Steps in flight get [Config.StepGrace] or
// [Config.AtMostOnceGrace] to finish, or until ctx ends. No run fails or spends a retry because of
// it, except one whose at-most-once step is cut short.
func (c *Client) Drain(ctx context.Context) {
	if c.worker == nil {
		return
	}
	farewell := func(call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
		defer cancel()
		if err := call(ctx); err != nil {
			c.config.Logger.WarnContext(ctx, "could not tell the database of the stop; other workers will find out by heartbeat", "error", err)
		}
	}
	c.announceDrain.Do(func() {
		c.worker.StopClaiming()
		c.stopPolling()
		// Runs that are handed over must not be addressed to this worker's version on its account.
		farewell(func(ctx context.Context) error {
			if err := c.monitor.Beat(ctx); err != nil {
				return err
			}
			_, err := c.engine.Fleet(ctx)
			return err
		})
	})
	c.worker.HandOver(ctx)
	c.leave.Do(func() { farewell(c.monitor.Stop) })
}

// Stop drains the worker, and closes the client's connections. Call it before closing the pool.
func (c *Client) Stop(ctx context.Context) {
	c.Drain(ctx)
	if c.engine != nil {
		c.engine.Close()
	}
	if c.postgres != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout/4)
		defer cancel()
		c.postgres.Close(ctx)
	}
}

// Health says why each part of a client is not working. A nil field is a healthy part.
type Health struct {
	// Database is the error from reading the runs.
	Database error
	// Worker is set if the worker is draining, or failed to store its latest heartbeat.
	// It is nil in a client that has no worker.
	Worker error
	// HasWorker is false in a client with no workflows, or on hold.
	HasWorker bool
}

// Health checks the client, within ctx.
func (c *Client) Health(ctx context.Context) Health {
	health := Health{Database: c.engine.Ping(ctx), HasWorker: c.worker != nil}
	switch {
	case c.worker == nil:
	case c.worker.Executor().Draining:
		health.Worker = errors.New("the worker is stopping")
	default:
		health.Worker = c.monitor.Err()
	}
	return health
}

// join returns the engine's view of a caller's transaction.
func (c *Client) join(tx pgx.Tx) (engine.Tx, error) {
	switch {
	case c.postgres == nil:
		return nil, errNeedsPostgres
	case tx == nil:
		return nil, ErrInvalid.Withf("the transaction is nil")
	}
	return c.postgres.Join(tx), nil
}

var errNeedsPostgres = ErrMisuse.Withf("transactions need PostgreSQL, and this client is in memory")
