package durable

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable/internal/serving"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/bulk"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql"
)

// Client starts, signals and reads runs, and executes them if it has workflows. It is safe for
// concurrent use, and one is enough for a process: its callers' writes share commits.
type Client struct {
	config Config
	engine *engine.Engine
	// postgres and pool are nil in memory.
	postgres *sql.Store
	pool     *pgxpool.Pool

	worker serving.Worker
	bulk   *bulk.Actions
}

// Drain stops the worker, and leaves the client able to answer calls. Nothing more is claimed, and
// each run is handed over before its next step. Steps in flight get [Config.StepGrace] or
// [Config.AtMostOnceGrace] to finish, or until ctx ends. No run fails or spends a retry because of
// it, except one whose at-most-once step is cut short.
func (c *Client) Drain(ctx context.Context) { c.worker.Drain(ctx) }

// Stop drains the worker, and closes the client's connections. Call it before closing the pool.
func (c *Client) Stop(ctx context.Context) {
	c.Drain(ctx)
	if c.engine != nil {
		c.bulk.Close()
		c.engine.Close()
	}
	if c.postgres != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serving.StopCallTimeout/4)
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
	health := Health{Database: c.engine.Inspector.Ping(ctx), Worker: c.worker.Fault(), HasWorker: c.worker.Started()}
	if health.Database == nil {
		health.Database = c.engine.ProbeWrites(ctx)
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
