package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/sql"
)

const (
	minPoolSize    = sql.MinConnections
	maxPoolSize    = 1000
	connectTimeout = 10 * time.Second
)

type databaseSettings struct {
	URL      string `env:"DATALAYER_DURABLE_DATABASE_URL"`
	DBOSURL  string `env:"DBOS_DATABASE_URL"`
	Schema   string `env:"DATALAYER_DURABLE_SCHEMA" envDefault:"durable"`
	PoolSize int    `env:"DATALAYER_DURABLE_POOL_SIZE" envDefault:"4"`
	PollOnly bool   `env:"DATALAYER_DURABLE_POLL_ONLY" envDefault:"false"`

	DBOSDraining bool `env:"DATALAYER_DURABLE_DBOS_DRAINING" envDefault:"false"`
}

func (d databaseSettings) url() (variable, url string) {
	if d.URL == "" && d.DBOSURL != "" {
		return "DBOS_DATABASE_URL", d.DBOSURL
	}
	return "DATALAYER_DURABLE_DATABASE_URL", d.URL
}

// poolConfig checks the settings. Its errors never quote the URL, which may hold a password.
func (d databaseSettings) poolConfig() (*pgxpool.Config, error) {
	const example = "postgres://user:password@host:5432/database"
	variable, url := d.url()
	if url == "" {
		return nil, fmt.Errorf("%s is not set: give it a URL such as %s", variable, example)
	}
	if strings.HasPrefix(fold(url), "sqlite") {
		return nil, fmt.Errorf("%s names SQLite, whose file would be lost with this worker: give it a PostgreSQL URL such as %s", variable, example)
	}
	if scheme, rest, ok := strings.Cut(url, "://"); ok {
		// The Python service's URLs name their driver: postgresql+psycopg://.
		scheme, _, _ = strings.Cut(fold(scheme), "+")
		url = scheme + "://" + rest
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("%s is not usable: write it like %s, with special characters percent-encoded, and check its options and the files they name", variable, example)
	}
	if d.PoolSize < minPoolSize || d.PoolSize > maxPoolSize {
		return nil, fmt.Errorf("DATALAYER_DURABLE_POOL_SIZE is %d, and must be from %d to %d", d.PoolSize, minPoolSize, maxPoolSize)
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return config, nil
}

// open connects and brings the schema up to date.
func (d databaseSettings) open(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := d.poolConfig()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		variable, _ := d.url()
		return nil, fmt.Errorf("the database of %s cannot be reached: %w", variable, err)
	}
	if err := durable.Migrate(ctx, pool, d.Schema); err != nil {
		pool.Close()
		return nil, fmt.Errorf("migrate the schema %q (DATALAYER_DURABLE_SCHEMA): %w", d.Schema, err)
	}
	return pool, nil
}

type migrateCommand struct{}

func (migrateCommand) Run(life lifetime) error {
	database, err := parse[databaseSettings](readEnvironment())
	if err != nil {
		return err
	}
	pool, err := database.open(life.running)
	if err != nil {
		return err
	}
	pool.Close()
	_, err = fmt.Printf("The schema %q is up to date.\n", database.Schema)
	return err
}
