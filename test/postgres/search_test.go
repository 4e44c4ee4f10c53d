package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
)

func TestRunsFromBeforeAnUpgradeAreFoundThoughAnIndexWasLeftHalfBuilt(t *testing.T) {
	r := firstVersion(t)
	backlog{"run ", flow.Name, "'k'", durable.Normal, 3}.insert(r)
	exec(r, `UPDATE @.run SET labels = '{"tenant":"acme"}', held = false, route = '', status = 'failed', error = '{"code":"BUSY"}' WHERE uid = 'run 2'`)
	_, err := r.Pool.Exec(r.Ctx, "CREATE UNIQUE INDEX CONCURRENTLY run_by_key ON "+r.Schema+".run (key)")
	require.ErrorContains(t, err, "could not create unique index")

	for _, filter := range []durable.Filter{{Labels: map[string]string{"tenant": "acme"}}, {ErrorCode: "BUSY", Key: "k"}} {
		page, err := r.Client().List(r.Ctx, filter)
		require.NoError(t, err)
		require.Len(t, page.Runs, 1)
		assert.Equal(t, "run 2", page.Runs[0].UID)
	}
	assert.Zero(t, count(r, "pg_index WHERE indrelid = $1::regclass AND NOT indisvalid", r.Schema+".run"))
}

func TestARunWithNoLabelsAddsNoMoreIndexEntriesForBeingSearchable(t *testing.T) {
	for name, life := range map[string][]string{
		"straight through": {"running", "completed"},
		"with a wait":      {"running", "waiting", "queued", "running", "completed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := firstVersion(t)
			entries := func(uid string) (n int) {
				backlog{uid, flow.Name, "''", durable.Normal, 1}.insert(r)
				for _, status := range life {
					exec(r, "UPDATE @.run SET status = $1, held = false, route = '', created_at = now(), updated_at = now() WHERE uid = $2", status, uid+"1")
					rows, err := r.Pool.Query(r.Ctx, "SELECT coalesce(pg_get_expr(indpred, indrelid), 'true') FROM pg_index WHERE indrelid = $1::regclass", r.Schema+".run")
					require.NoError(t, err)
					predicates, err := pgx.CollectRows(rows, pgx.RowTo[string])
					require.NoError(t, err)
					for _, predicate := range predicates {
						n += count(r, "@.run WHERE uid = $1 AND "+predicate, uid+"1")
					}
				}
				return n
			}
			before := entries("before ")
			require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
			assert.LessOrEqual(t, entries("after "), before)
			assert.Zero(t, count(r, "@.label"))
		})
	}
}

func TestNoIndexHasAColumnThatASignalChanges(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	assert.Zero(t, count(r, "pg_indexes WHERE schemaname = $1 AND tablename = 'run' AND indexdef ~ 'detail|inbox'", r.Schema))
}
