package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/dbos"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
	"github.com/datalayer/datalayer-durable/durable"
)

// connect returns a pool that has reached the database.
func connect(ctx context.Context, d settings.Database) (*pgxpool.Pool, error) {
	config, err := d.PoolConfig()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		variable, _ := d.Source()
		return nil, fmt.Errorf("the database of %s cannot be reached: %w", variable, err)
	}
	return pool, nil
}

// openDatabase connects and brings the schema up to date.
func openDatabase(ctx context.Context, d settings.Database) (*pgxpool.Pool, error) {
	pool, err := connect(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := durable.Migrate(ctx, pool, d.Schema); err != nil {
		pool.Close()
		return nil, fmt.Errorf("migrate the schema %q (DATALAYER_DURABLE_SCHEMA): %w", d.Schema, err)
	}
	return pool, nil
}

// openClient closes its pool at once: only transactional steps would use it, and the catalog has none.
func openClient(ctx context.Context, d settings.Database, config durable.Config) (*durable.Client, error) {
	pool, err := openDatabase(ctx, d)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	if err := dbos.CheckDrained(ctx, pool.Config().ConnConfig); err != nil {
		if !d.DBOSDraining {
			return nil, fmt.Errorf("%w; let the Python service finish or cancel its runs, or set %s=true while its workers go on draining them",
				err, settings.DBOSDrainingVariable)
		}
		config.Logger.Warn("starting all the same, since "+settings.DBOSDrainingVariable+" is set", "found", err)
	}
	return durable.New(ctx, pool, config)
}

type migrateCommand struct{}

func (migrateCommand) Run(life lifetime) error {
	database, err := settings.Parse[settings.Database](settings.ReadEnvironment())
	if err != nil {
		return err
	}
	pool, err := openDatabase(life.running, database)
	if err != nil {
		return err
	}
	pool.Close()
	_, err = fmt.Printf("The schema %q is up to date.\n", database.Schema)
	return err
}
