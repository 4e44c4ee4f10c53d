package conformance

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// backlog is the size of a large backlog: full if DURABLE_TEST_FULL_SIZE is set.
func backlog(quick, full int) int {
	if os.Getenv("DURABLE_TEST_FULL_SIZE") != "" {
		return full
	}
	return quick
}

func give[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func echo(_ durable.Context, n int) (int, error) { return n, nil }

func handlers(all ...durable.Handler) durable.Config { return durable.Config{Workflows: all} }

func send(r *rig.Rig, uid string, n int) {
	r.T.Helper()
	require.NoError(r.T, ping.Send(r.Ctx, r.Client(), uid, n))
}

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

// list reads up to 1,000 runs.
func list(r *rig.Rig, filter durable.Filter) []durable.Summary {
	r.T.Helper()
	filter.Limit = 1000
	page, err := r.Client().List(r.Ctx, filter)
	require.NoError(r.T, err)
	return page.Runs
}

// postgres returns a rig for a parallel test of what only PostgreSQL has.
func postgres(t *testing.T) *rig.Rig {
	t.Parallel()
	r := rig.Postgres(t)
	r.Client() // Migrates the schema.
	return r
}

// inSchema puts the rig's schema in place of "durable." in a statement.
func inSchema(r *rig.Rig, statement string) string {
	return strings.ReplaceAll(statement, "durable.", r.Schema+".")
}

func execute(r *rig.Rig, statement string, args ...any) {
	r.T.Helper()
	_, err := r.Pool.Exec(context.Background(), inSchema(r, statement), args...)
	require.NoError(r.T, err)
}

func count(r *rig.Rig, from string, args ...any) (n int) {
	r.T.Helper()
	require.NoError(r.T, r.Pool.QueryRow(context.Background(), inSchema(r, "SELECT count(*) FROM "+from), args...).Scan(&n))
	return n
}

// gauge tracks how many are inside at once, by name.
type gauge struct {
	mu        sync.Mutex
	now, peak map[string]int
}

func newGauge() *gauge { return &gauge{now: map[string]int{}, peak: map[string]int{}} }

func (g *gauge) enter(name string) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now[name]++
	g.peak[name] = max(g.peak[name], g.now[name])
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.now[name]--
	}
}

func (g *gauge) highest(name string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak[name]
}
