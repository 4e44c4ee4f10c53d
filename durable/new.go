package durable

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable/internal/serving"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/bulk"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/buildid"
	"github.com/datalayer/datalayer-durable/internal/wiring"
	"github.com/datalayer/datalayer-durable/queue"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/sql"
)

// New migrates the schema if it is behind, and returns a client that is already working if
// config has workflows. ctx bounds only this call; [Client.Stop] ends the client.
func New(ctx context.Context, pool *pgxpool.Pool, config Config) (*Client, error) {
	return Assemble(ctx, config, wiring.Parts{Pool: pool})
}

// NewInMemory returns a client whose runs are lost with the process. It is for tests and laptops.
func NewInMemory(ctx context.Context, config Config) (*Client, error) {
	return Assemble(ctx, config, wiring.Parts{Memory: memory.New()})
}

// Migrate brings a schema up to date, as [New] does. It is for deployments whose workers lack the
// privilege. An empty schema is the default one.
func Migrate(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	return migrate(ctx, pool, schema, slog.Default())
}

func migrate(ctx context.Context, pool *pgxpool.Pool, schema string, logger *slog.Logger) error {
	if pool == nil {
		return errNoPool
	}
	return sql.Migrate(ctx, pool.Config(), cmp.Or(schema, defaultSchema), logger)
}

var errNoPool = ErrInvalid.Withf("the pool is nil")

// clientKey finds the client in a step's context.
type clientKey struct{}

// Assemble is how package durabletest makes a client, from parts that are internal to this module.
// Programs call [New] or [NewInMemory].
func Assemble(ctx context.Context, config Config, parts wiring.Parts) (_ *Client, err error) {
	if config, err = config.complete(); err != nil {
		return nil, err
	}
	worker, queues, err := config.workerOptions()
	if err != nil {
		return nil, err
	}
	if config.hasWorker() {
		worker.ID, worker.Executions.Build = rand.Text()[:16], buildid.Of(config.Version)
	}
	worker.ChildrenWait = parts.Memory == nil
	if parts.Memory == nil && !config.PollOnly {
		worker.Linger = linger
	}
	if parts.Worker != nil {
		parts.Worker(&worker)
	}
	c := &Client{config: config, pool: parts.Pool}
	defer func() {
		if err != nil {
			c.Stop(ctx)
		}
	}()
	s, err := c.openStore(ctx, parts, worker.ID)
	if err != nil {
		return nil, err
	}
	if parts.Wrap != nil {
		s = parts.Wrap(s)
	}
	ctx = carry.Sender.With(carry.Own.With(ctx, nil), nil) // What the caller carries is no run's.
	c.engine, err = engine.New(context.WithValue(ctx, clientKey{}, c), s, transition.Options{
		Codec: config.Codec, Observer: config.Observer, Logger: config.Logger, NewRouter: recovery.NewRouter,
		CallTimeout: config.CallTimeout, FlushTimeout: config.flushTimeout(), IdlePoll: cmp.Or(parts.IdlePoll, config.idlePoll()),
	})
	if err != nil {
		return nil, err
	}
	c.engine.Dialogues.Linger = worker.Linger
	c.bulk = bulk.New(c.engine, bulk.RoleOf(len(config.Workflows) > 0, config.Hold, parts.IsConsole), config.restartGrace(), config.ActInBulk, c.bulkSender)
	c.engine.Interceptors = config.chains()
	c.bulk.Drive()
	if config.hasWorker() {
		err = c.startWorker(ctx, worker, queues, parts.Memory)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) openStore(ctx context.Context, parts wiring.Parts, executor string) (_ store.Store, err error) {
	if parts.Memory != nil {
		return parts.Memory, nil
	}
	if !parts.NeverMigrate {
		if err := migrate(ctx, parts.Pool, c.config.Schema, c.config.Logger); err != nil {
			return nil, err
		}
	}
	if c.postgres, err = sql.Open(ctx, parts.Pool.Config(), c.config.storeOptions(executor)); err == nil && parts.NeverMigrate {
		err = c.postgres.CheckUpToDate(ctx)
	}
	return c.postgres, err
}

func (c *Client) startWorker(ctx context.Context, options engine.WorkerOptions, queues *queue.Queues, inMemory *memory.Store) error {
	return c.worker.Start(ctx, c.engine, serving.Options{Worker: options, Queues: queues, Heartbeat: c.config.Heartbeat, RestartGrace: c.config.restartGrace(),
		Memory: inMemory, Jobs: c.postgres, River: queue.RiverOptions{Schema: c.config.Schema, PollOnly: c.config.idlePoll(), Logger: c.config.Logger}})
}
