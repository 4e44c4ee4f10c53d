package postgres

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// firstVersion returns a rig whose schema is at version 1.
func firstVersion(t *testing.T) *rig.Rig {
	r := parallel(t)
	exec(r, "CREATE SCHEMA "+r.Schema)
	migrator, err := rivermigrate.New(riverpgxv5.New(r.Pool), &rivermigrate.Config{Schema: r.Schema, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	_, err = migrator.Migrate(r.Ctx, rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	for _, file := range []string{"bootstrap.sql", "migrations/001_runs.sql"} {
		text, err := os.ReadFile("../../sql/" + file)
		require.NoError(t, err)
		exec(r, strings.ReplaceAll(string(text), "durable.", "@."))
	}
	exec(r, "INSERT INTO @.migration (version, compatible_from) VALUES (1, 1)")
	return r
}

// A migration that reads no row while it keeps writers out takes a moment, whatever the size of its tables.
func TestNoMigrationReadsATableWhileItKeepsWritersOut(t *testing.T) {
	r := firstVersion(t)
	r.Ctx = context.WithoutCancel(r.Ctx) // At full size, filling the table takes minutes.
	backlog{"run ", flow.Name, "n::text", durable.Normal, sized(1000, 1_000_000)}.insert(r)
	// Each migration is recorded in its own transaction, as the last thing that it does.
	exec(r, `CREATE TABLE @.seen (took interval, blocks_writers boolean, rows_read bigint);
		CREATE FUNCTION @.see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO @.seen SELECT clock_timestamp() - now(),
				EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
					AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')),
				(SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE schemaname = TG_TABLE_SCHEMA AND relname NOT LIKE '%migration');
			PERFORM pg_stat_force_next_flush(); -- Or the next transaction's counts would include these.
			RETURN NULL;
		END $$;
		CREATE TRIGGER see AFTER INSERT ON @.migration FOR EACH ROW EXECUTE FUNCTION @.see()`)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))

	var longest time.Duration
	require.NoError(t, r.Pool.QueryRow(r.Ctx, "SELECT max(took) FROM "+r.Schema+".seen WHERE blocks_writers").Scan(&longest))
	t.Logf("with %d runs, writers were kept out for at most %s", count(r, "@.run"), longest)
	assert.Zero(t, count(r, "@.seen WHERE blocks_writers AND rows_read > 0"))
}

func TestAMigrationThatMeetsALongTransactionHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	for table, mode := range map[string]string{"datalayer_durable_heartbeat": "ACCESS SHARE", "run": "ROW EXCLUSIVE"} {
		t.Run(table, func(t *testing.T) {
			r := firstVersion(t)
			long := begin(r)
			_, err := long.Exec(r.Ctx, "LOCK TABLE "+r.Schema+"."+table+" IN "+mode+" MODE")
			require.NoError(t, err)
			migrated := make(chan error, 1)
			go func() { migrated <- durable.Migrate(r.Ctx, r.Pool, r.Schema) }()
			r.Eventually("the migration waits", func() bool {
				return count(r, "pg_locks WHERE relation = $1::regclass AND NOT granted", r.Schema+"."+table) > 0
			})
			backlog{"run ", flow.Name, "''", durable.Normal, 1}.insert(r)
			exec(r, "UPDATE @.datalayer_durable_heartbeat SET last_seen = now()")
			require.NoError(t, durable.Migrate(r.Ctx, r.Pool, pgtest.Schema(t)), "nor another schema's migration")

			require.Empty(t, migrated)
			require.NoError(t, long.Commit(r.Ctx))
			assert.NoError(t, rig.Await(r, migrated))
		})
	}
}

func TestMigrationsOutlastTheRolesTimeouts(t *testing.T) {
	r := firstVersion(t)
	config := r.Pool.Config()
	config.ConnConfig.RuntimeParams["statement_timeout"], config.ConnConfig.RuntimeParams["lock_timeout"] = "500ms", "500ms"
	pool, err := pgxpool.NewWithConfig(r.Ctx, config)
	require.NoError(t, err)
	defer pool.Close()
	exec(r, `CREATE FUNCTION @.linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.6); RETURN NULL; END $$;
		CREATE TRIGGER linger AFTER INSERT ON @.migration FOR EACH ROW EXECUTE FUNCTION @.linger()`)
	var processes sync.WaitGroup
	for range 2 {
		processes.Go(func() { assert.NoError(t, durable.Migrate(r.Ctx, pool, r.Schema)) })
	}
	processes.Wait()
}

func TestRunsQueuedBeforeAnUpgradeAreAdmittedByARoleWithTheRightsThatItHad(t *testing.T) {
	r := firstVersion(t)
	pool, role := plainRole(r)
	grantUse(r, role)
	exec(r, `INSERT INTO @.queue (name, limits) VALUES ('default', '{"per_key":1}')`)
	backlog{"before ", flow.Name, "n::text", durable.Normal, 2}.insert(r)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	_, err := flow.Start(r.Ctx, r.Node(durable.Config{}, rig.Through(pool)).Client, "after", 0)
	require.NoError(t, err)
	assert.Equal(t, []string{"before 1", "before 2", "after"}, firstToBegin(r, pool, 3))
}

// A worker of the first version keeps only the parts of a row that it knows, and a run's interventions are not among them.
func TestACallWhoseAcknowledgementIsLostSucceedsThoughAFirstVersionWorkerHasEndedTheRun(t *testing.T) {
	t.Parallel()
	for ending, call := range map[durable.Status]func(*rig.Rig, *rig.Node) error{
		durable.Cancelled: func(r *rig.Rig, n *rig.Node) error { return n.Cancel(r.Ctx, "run", "") },
		durable.Completed: func(r *rig.Rig, n *rig.Node) error { return n.Resume(r.Ctx, "run") },
	} {
		t.Run(string(ending), func(t *testing.T) {
			r := parallel(t)
			rig.Start(r, flow, "run", 0)
			require.NoError(t, r.Client().Pause(r.Ctx, "run"))
			operator, lost := r.Node(durable.Config{}), false
			operator.After(func(batches []*store.Batch) error {
				if !rig.Writes(batches) || lost {
					return nil
				}
				lost = true
				exec(r, "UPDATE @.run SET status = $1, detail = (detail::jsonb - 'interventions')::text", string(ending))
				return rig.ErrCut
			})
			require.NoError(t, call(r, operator))
			assert.True(t, lost)
		})
	}
}
