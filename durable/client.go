package durable

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/sql"
)

// stopCallTimeout bounds each of a stopping client's calls, none of which a run depends on.
const stopCallTimeout = 2 * time.Second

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

// Drain stops the worker, and leaves the client able to answer calls. Nothing more is claimed, and
// each run is handed over before its next step. Steps in flight get [Config.StepGrace] or
// [Config.AtMostOnceGrace] to finish, or until ctx ends. No run fails or spends a retry because of
// it, except one whose at-most-once step is cut short.
func (c *Client) Drain(ctx context.Context) {
	if c.worker == nil {
		return
	}
	tell := func(call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopCallTimeout)
		defer cancel()
		if err := call(ctx); err != nil {
			c.config.Logger.WarnContext(ctx, "could not tell the database of the stop; other workers will find out by heartbeat", "error", err)
		}
	}
	c.announceDrain.Do(func() {
		c.worker.StopClaiming()
		c.stopPolling()
		// Once the fleet shows this worker as draining, the runs that it hands over are no longer routed to it.
		tell(func(ctx context.Context) error {
			if err := c.monitor.Beat(ctx); err != nil {
				return err
			}
			_, err := c.engine.ReadFleet(ctx)
			return err
		})
	})
	c.worker.HandOver(ctx)
	c.leave.Do(func() { tell(c.monitor.Stop) })
}

// Stop drains the worker, and closes the client's connections. Call it before closing the pool.
func (c *Client) Stop(ctx context.Context) {
	c.Drain(ctx)
	if c.engine != nil {
		c.engine.Close()
	}
	if c.postgres != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopCallTimeout/4)
		defer cancel()
		c.postgres.Close(ctx)
	}
}

// Health says why each part of a client is not working. A nil field is a healthy part.
type Health struct {
	// Database is the error from reading the runs, or says why writes don't get through.
	Database error
	// Worker is set if the worker is draining, or failed to store its latest heartbeat.
	// It is nil in a client that has no worker.
	Worker error
	// HasWorker is false in a client with no workflows, or on hold.
	HasWorker bool
}

// Health checks the client, within ctx.
func (c *Client) Health(ctx context.Context) Health {
	health := Health{Database: c.engine.Inspector.Ping(ctx), HasWorker: c.worker != nil}
	if health.Database == nil {
		health.Database = c.engine.ProbeWrites(ctx)
	}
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
func (c *Client) join(tx pgx.Tx) (store.Tx, error) {
	switch {
	case c.postgres == nil:
		return nil, errNeedsPostgres
	case tx == nil:
		return nil, ErrInvalid.Withf("the transaction is nil")
	}
	return c.postgres.Join(tx), nil
}

var errNeedsPostgres = ErrMisuse.Withf("transactions need PostgreSQL, and this client is in memory")
