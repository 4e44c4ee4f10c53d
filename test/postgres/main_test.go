// Package postgres tests what only the PostgreSQL store has: locks, migrations, plans and River.
package postgres

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	flow  = durable.Workflow[int, int]{Name: "Flow"}
	child = durable.Workflow[int, int]{Name: "Child"}
	ping  = durable.Signal[int]{Name: "ping"}
)

func double(_ durable.Context, n int) (int, error) { return 2 * n, nil }

func receivePing(ctx durable.Context, _ int) (int, error) { return ping.Receive(ctx, durable.Forever) }

func parallel(t *testing.T) *rig.Rig {
	t.Parallel()
	return rig.Postgres(t)
}

// begin opens a transaction that is rolled back, if need be, when the test ends.
func begin(r *rig.Rig) pgx.Tx {
	tx, err := r.Pool.Begin(r.Ctx)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = tx.Rollback(r.Ctx) })
	return tx
}

// exec and count run SQL in which "@." stands for the rig's schema.
func exec(r *rig.Rig, statement string, args ...any) {
	r.T.Helper()
	_, err := r.Pool.Exec(r.Ctx, strings.ReplaceAll(statement, "@.", r.Schema+"."), args...)
	require.NoError(r.T, err)
}

func count(r *rig.Rig, from string, args ...any) (n int) {
	r.T.Helper()
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx, "SELECT count(*) FROM "+strings.ReplaceAll(from, "@.", r.Schema+"."), args...).Scan(&n))
	return n
}
