package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestCompactingTheJobTableEndsNoDumpOnAStandby(t *testing.T) {
	t.Parallel()
	for name, slot := range map[string][]string{"without a slot": nil, "with a slot": {"--create-slot", "--slot=standby"}} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t)
			primary := pgtest.Private(t, map[string]string{"fsync": "off"})
			r.Pool = pgtest.PoolAt(t, primary.URL())
			pool, _ := owningRole(r)
			client := r.Node(durable.Config{}, rig.Through(pool))
			standby, err := primary.Clone(r.Ctx, map[string]string{"fsync": "off", "hot_standby_feedback": "on", "max_standby_streaming_delay": "0"},
				append(slot, "--write-recovery-conf")...)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, standby.Close()) })
			r.Eventually("the standby gives feedback", func() bool {
				return count(r, "pg_stat_replication WHERE backend_xmin IS NOT NULL")+count(r, "pg_replication_slots WHERE xmin IS NOT NULL") > 0
			})

			// This is how pg_dump begins.
			dump, err := pgtest.PoolAt(t, standby.URL()).Begin(r.Ctx)
			require.NoError(t, err)
			defer func() { _ = dump.Rollback(r.Ctx) }()
			_, err = dump.Exec(r.Ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1; LOCK TABLE "+r.Schema+".river_job IN ACCESS SHARE MODE")
			require.NoError(t, err)

			pileUpDeadJobs(r)
			require.NoError(t, client.Store.Compact(r.Ctx))
			var written string
			require.NoError(t, r.Pool.QueryRow(r.Ctx, "SELECT pg_current_wal_lsn()::text").Scan(&written))
			for replayed := false; !replayed; {
				require.NoError(t, dump.QueryRow(r.Ctx, "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn FROM pg_sleep(0.05)", written).Scan(&replayed))
			}
		})
	}
}
