// Package database finds the examples a PostgreSQL. Your own program needs only pgxpool.New.
package database

import (
	"context"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/internal/localpg"
)

// Schema keeps the examples' runs apart from any others in the database.
const Schema = "durable_examples"

// Open connects to DATABASE_URL. Without one it starts a server whose data is in dir, or is thrown
// away if dir is empty. The function that it returns undoes both.
func Open(ctx context.Context, dir string) (*pgxpool.Pool, func(), error) {
	url, stopServer := strings.TrimSpace(os.Getenv("DATABASE_URL")), func() {}
	if url == "" {
		server, err := localpg.Start(ctx, localpg.Config{Dir: dir})
		if err != nil {
			return nil, nil, err
		}
		url, stopServer = server.URL(), func() { _ = server.Close() }
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		stopServer()
		return nil, nil, err
	}
	return pool, func() { pool.Close(); stopServer() }, nil
}
