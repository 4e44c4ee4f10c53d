package durable_test

import (
	"context"
	"crypto/rand"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/localpg"
)

// check and must stand for a real program's handling of errors.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// inMemory starts a worker that needs no database.
func inMemory(ctx context.Context, workflows ...durable.Handler) *durable.Client {
	return must(durable.NewInMemory(ctx, durable.Config{Workflows: workflows}))
}

// onPostgres starts a worker on an empty schema, which is also where the pool creates tables.
func onPostgres(ctx context.Context, workflows ...durable.Handler) (_ *durable.Client, _ *pgxpool.Pool, stop func()) {
	url, stopServer := strings.TrimSpace(os.Getenv("DURABLE_TEST_DATABASE_URL")), func() error { return nil }
	if url == "" {
		server := must(localpg.Start(ctx, localpg.Config{}))
		url, stopServer = server.URL(), server.Close
	}
	config, schema := must(pgxpool.ParseConfig(url)), "example_"+strings.ToLower(rand.Text())
	config.ConnConfig.RuntimeParams["search_path"] = schema
	pool := must(pgxpool.NewWithConfig(ctx, config))
	client := must(durable.New(ctx, pool, durable.Config{Schema: schema, Workflows: workflows}))
	return client, pool, func() {
		client.Stop(ctx)
		must(pool.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE"))
		pool.Close()
		check(stopServer())
	}
}
