package postgres

import (
	"testing"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func relations(r *rig.Rig) (names []string) {
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx,
		"SELECT array_agg(relname::text || coalesce(reloptions::text, '') ORDER BY relname) FROM pg_class WHERE relnamespace = $1::regnamespace",
		r.Schema).Scan(&names))
	return names
}

func TestASchemaThatHoldsTheApplicationsRiverIsRefusedUnchanged(t *testing.T) {
	r := parallel(t)
	exec(r, "CREATE SCHEMA "+r.Schema)
	migrator, err := rivermigrate.New(riverpgxv5.New(r.Pool), &rivermigrate.Config{Schema: r.Schema})
	require.NoError(t, err)
	_, err = migrator.Migrate(r.Ctx, rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	before := relations(r)

	_, err = durable.New(r.Ctx, r.Pool, durable.Config{Schema: r.Schema})
	assert.ErrorIs(t, err, durable.ErrInvalid)
	assert.ErrorContains(t, err, "river_job")
	assert.Equal(t, before, relations(r))
}

func TestASchemaWithATableOfOneOfOurNamesIsRefusedUnchanged(t *testing.T) {
	for _, table := range []string{"message", "migration"} {
		t.Run(table, func(t *testing.T) {
			r := parallel(t)
			exec(r, "CREATE SCHEMA "+r.Schema+"; CREATE TABLE @."+table+" (version integer)")
			err := durable.Migrate(r.Ctx, r.Pool, r.Schema)
			assert.ErrorIs(t, err, durable.ErrInvalid)
			assert.ErrorContains(t, err, table)
			assert.Equal(t, []string{table}, relations(r))
		})
	}
}

func TestAMigrationThatStoppedAfterRiversPartIsTakenUpAgain(t *testing.T) {
	r := parallel(t)
	// An index of this name stops our first migration, which follows River's.
	exec(r, "CREATE SCHEMA "+r.Schema+"; CREATE TABLE @.orders (id integer); CREATE INDEX run_open ON @.orders (id)")
	require.ErrorContains(t, durable.Migrate(r.Ctx, r.Pool, r.Schema), "run_open")
	exec(r, "DROP INDEX @.run_open")
	runsAWorkflow(r, r.Pool)
}

func TestTheSweepTouchesNoJobOfTheApplicationsInASchemaThatIsAlreadyShared(t *testing.T) {
	r := parallel(t)
	run := rig.Start(r, flow, "run", 2)
	exec(r, "UPDATE @.river_job SET state = 'running', attempt = 1, attempted_at = now() - interval '1 hour'")
	exec(r, `INSERT INTO @.river_job (args, kind, queue, max_attempts, attempt, attempted_at, state)
		SELECT args::jsonb, 'send_mail', 'default', 5, 1, now() - interval '1 hour', state::@.river_job_state
		FROM unnest(ARRAY['running', 'retryable', 'scheduled']) AS state, unnest(ARRAY['{}', '{"run": "weekly"}']) AS args`)
	// So many dead jobs would have the table truncated and refilled.
	exec(r, `INSERT INTO @.river_job (args, kind, queue, max_attempts)
		SELECT jsonb_build_object('run', gen_random_uuid()), 'spent', 'default', 1 FROM generate_series(1, 70000)`)
	exec(r, "DELETE FROM @.river_job WHERE kind = 'spent'")
	var file int64
	require.NoError(t, r.Pool.QueryRow(r.Ctx, "SELECT pg_relation_filenode($1)::bigint", r.Schema+".river_job").Scan(&file))

	worker := r.Worker(flow.Handle(double))
	assert.Equal(t, 4, rig.Result(r, run), "our own stale job is still replaced")
	require.NoError(t, worker.Store.Compact(r.Ctx))
	assert.Equal(t, 6, count(r, "@.river_job WHERE kind = 'send_mail'"))
	assert.Equal(t, 1, count(r, "pg_relation_filenode('@.river_job') AS file WHERE file::bigint = $1", file), "the table was not truncated")
}
