// Package pgtest gives tests a real PostgreSQL, and fails them when it can't.
//
// The tests of a package share one server, started on first use: the one at
// DURABLE_TEST_DATABASE_URL, else a container when Docker answers, else a local one.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	neturl "net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/localpg"
)

const (
	poolSize = 16
	patience = 3 * time.Minute
)

// sharedSettings give up safety from a power cut, which no test can tell, for speed.
var sharedSettings = map[string]string{"max_connections": "400", "fsync": "off", "full_page_writes": "off"}

var (
	sharedURL  = sync.OnceValues(startShared)
	stopShared = func() error { return nil }
)

// Main runs the tests and then stops the shared server. Call it from TestMain.
func Main(m *testing.M) int {
	code := m.Run()
	if err := stopShared(); err != nil {
		fmt.Fprintln(os.Stderr, "pgtest: stop PostgreSQL:", err)
	}
	return code
}

func startShared() (string, error) {
	if url := strings.TrimSpace(os.Getenv("DURABLE_TEST_DATABASE_URL")); url != "" {
		return url, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if docker, ok := findDocker(ctx); ok {
		return startContainer(ctx, docker)
	}
	cluster, err := localpg.Start(ctx, localpg.Config{Settings: sharedSettings})
	if err != nil {
		return "", err
	}
	stopShared = cluster.Close
	return cluster.URL(), nil
}

// URL is the shared server's connection string.
func URL(t testing.TB) string {
	t.Helper()
	url, err := sharedURL()
	require.NoError(t, err, "no PostgreSQL for the tests; set DURABLE_TEST_DATABASE_URL to use your own")
	return url
}

// Pool returns a new pool on the shared server, closed when the test ends.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return PoolAt(t, URL(t))
}

// PoolAt returns a new pool on the server at url, closed when the test ends.
func PoolAt(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	cfg.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Schema returns the name of a schema that doesn't exist yet on the shared
// server, and drops it when the test ends. Call it before starting whatever
// uses the schema, so that it is dropped after that has stopped.
func Schema(t testing.TB) string {
	t.Helper()
	url, name := URL(t), "test_"+strings.ToLower(rand.Text()[:12])
	t.Cleanup(func() {
		if err := execute(context.Background(), url, "DROP SCHEMA IF EXISTS "+name+" CASCADE"); err != nil {
			t.Logf("schema %s is left behind: %v", name, err)
		}
	})
	return name
}

// Database returns the URL of a new database on the shared server, and drops
// it when the test ends. It is for programs whose schema a test can't choose.
func Database(t testing.TB) string {
	t.Helper()
	shared, name := URL(t), "test_"+strings.ToLower(rand.Text()[:12])
	own, err := neturl.Parse(shared)
	require.NoError(t, err)
	require.NoError(t, execute(t.Context(), shared, "CREATE DATABASE "+name))
	t.Cleanup(func() {
		require.NoError(t, execute(context.Background(), shared, "DROP DATABASE "+name+" WITH (FORCE)"))
	})
	own.Path = name
	return own.String()
}

// Private starts a local server for this test alone, to kill, restart or back up.
func Private(t testing.TB, settings map[string]string) *localpg.Cluster {
	t.Helper()
	cluster, err := localpg.Start(t.Context(), localpg.Config{Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

func execute(ctx context.Context, url, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
