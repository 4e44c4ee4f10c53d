package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// owningRole returns the pool and name of a plain role that has some defaults, and owns the migrated schema.
func owningRole(r *rig.Rig, defaults ...string) (*pgxpool.Pool, string) {
	pool, role := plainRole(r)
	for _, setting := range defaults {
		exec(r, "ALTER ROLE "+role+" SET "+setting)
	}
	exec(r, "CREATE SCHEMA "+r.Schema+" AUTHORIZATION "+role)
	require.NoError(r.T, durable.Migrate(r.Ctx, pool, r.Schema))
	return pool, role
}

func workerOn(r *rig.Rig, pool *pgxpool.Pool, workflows ...durable.Handler) *rig.Node {
	return r.Node(durable.Config{Workflows: workflows}, rig.Through(pool))
}

// settingAtCommits makes each kind of write, with a body for the run, and returns the values that a setting had as they committed.
func settingAtCommits(r *rig.Rig, pool *pgxpool.Pool, setting string, body func(durable.Context) error) []string {
	exec(r, `CREATE TABLE @.seen (written text, value text); GRANT ALL ON @.seen TO PUBLIC;
		CREATE FUNCTION @.see() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN INSERT INTO @.seen VALUES (TG_TABLE_NAME, current_setting(TG_ARGV[0])); RETURN NULL; END $$`)
	tables := []string{"run", "journal", "message", "queue", "datalayer_durable_heartbeat", "river_job", "river_queue"}
	for _, table := range tables {
		exec(r, "CREATE CONSTRAINT TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON @."+table+
			" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @.see('"+setting+"')")
	}
	worker := workerOn(r, pool, flow.Handle(func(ctx durable.Context, n int) (int, error) {
		if err := body(ctx); err != nil {
			return 0, err
		}
		return receivePing(ctx, n)
	}))
	run, err := flow.Start(r.Ctx, r.Node(durable.Config{}, rig.Through(pool)).Client, "run", 0)
	require.NoError(r.T, err)
	require.NoError(r.T, ping.Send(r.Ctx, worker.Client, "run", 1))
	rig.Result(r, run)
	_, err = worker.Store.SetLimits(r.Ctx, "limited", durabletype.Limits{PerKey: 1}, nil)
	require.NoError(r.T, err)
	_, err = worker.Store.Purge(r.Ctx, 0, 10)
	require.NoError(r.T, err)

	require.Equal(r.T, len(tables), count(r, "(SELECT DISTINCT written FROM @.seen) AS tables"))
	var values []string
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx, "SELECT array_agg(DISTINCT value) FROM "+r.Schema+".seen").Scan(&values))
	return values
}

func plainStep(ctx durable.Context) error {
	return durable.Do(ctx, "plain", func(context.Context) error { return nil }, durable.AtMostOnce())
}

func TestOurCommitsAreFlushedWhateverTheRolesDefault(t *testing.T) {
	t.Parallel()
	for roles, ours := range map[string]string{"off": "on", "local": "local", "remote_apply": "remote_apply"} {
		t.Run(roles, func(t *testing.T) {
			r := parallel(t)
			pool, _ := owningRole(r, "synchronous_commit = "+roles)
			assert.Equal(t, []string{ours}, settingAtCommits(r, pool, "synchronous_commit", func(ctx durable.Context) error {
				if err := plainStep(ctx); err != nil {
					return err
				}
				return durable.TxDo(ctx, "transactional", func(context.Context, pgx.Tx) error { return nil })
			}))
			var after string
			require.NoError(t, pool.QueryRow(r.Ctx, "SHOW synchronous_commit").Scan(&after))
			assert.Equal(t, roles, after, "the application's connections keep their setting")
		})
	}
}

func TestOurTransactionsAreReadCommittedWhateverTheRolesDefault(t *testing.T) {
	r := parallel(t)
	pool, _ := owningRole(r, "default_transaction_isolation = serializable")
	assert.Equal(t, []string{"read committed"}, settingAtCommits(r, pool, "transaction_isolation", plainStep))
}

func TestWorkersStartTogetherUnderASerializableRole(t *testing.T) {
	r := parallel(t)
	pool, role := owningRole(r, "default_transaction_isolation = serializable")
	// This is what another worker's River does as it starts.
	other := begin(r)
	_, err := other.Exec(r.Ctx, "INSERT INTO "+r.Schema+".river_queue (name, updated_at) VALUES ('default', now())")
	require.NoError(t, err)
	started := make(chan error, 1)
	go func() {
		client, err := durable.New(r.Ctx, pool, durable.Config{Schema: r.Schema, DeadAfter: rig.Patience, Workflows: []durable.Handler{flow.Handle(double)}})
		if err == nil {
			client.Stop(r.Ctx)
		}
		started <- err
	}()
	r.Eventually("the two meet", func() bool {
		return count(r, "pg_stat_activity WHERE usename = $1 AND wait_event = 'transactionid'", role) > 0
	})
	require.NoError(t, other.Commit(r.Ctx))
	assert.NoError(t, rig.Await(r, started))
}

func TestAFetchThatOutlastsTheRolesStatementTimeoutStrandsNoRun(t *testing.T) {
	r := parallel(t)
	pool, _ := owningRole(r, "statement_timeout = '500ms'")
	exec(r, `CREATE FUNCTION @.linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.6); RETURN NULL; END $$;
		CREATE TRIGGER linger AFTER UPDATE ON @.river_job FOR EACH ROW EXECUTE FUNCTION @.linger()`)
	r.Node(durable.Config{Heartbeat: 10 * time.Second, Workflows: []durable.Handler{flow.Handle(double)}}, rig.Through(pool))
	assert.Equal(t, 4, rig.Result(r, rig.Start(r, flow, "", 2)))
}
