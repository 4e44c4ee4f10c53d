package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestMovingALineReadsLittleOfIt(t *testing.T) {
	r := parallel(t)
	const behind = 40_000
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	exec(r, "ALTER TABLE @.ticket SET (autovacuum_enabled = false)")
	exec(r, "VACUUM ANALYZE @.ticket")
	worker := r.Worker(flow.Handle(receivePing))
	const runs = 10
	for i := range runs {
		rig.Start(r, flow, fmt.Sprint(i), 0, durable.OneAtATime("k", durable.OverlapWait))
	}
	for i := range runs - 1 {
		if i == runs/2 { // The plans have been made by now.
			exec(r, `INSERT INTO @.ticket (id, run_id, line, owner, size, period_ns, overlap, held)
				SELECT gen_random_uuid(), gen_random_uuid(), $1, '@0', 1, 0, '', false FROM generate_series(1, $2::int)`, "turn:"+flow.Name+"/k", behind)
		}
		require.NoError(t, ping.Send(r.Ctx, worker.Client, fmt.Sprint(i), 0))
		r.Until(fmt.Sprint(i), durable.Completed)
	}

	// A connection reports its counts at the latest when it closes.
	worker.Stop(r.Ctx)
	r.Client().Stop(r.Ctx)
	r.Pool.Reset()
	r.Eventually("the counts are in", func() bool {
		return count(r, "pg_stat_user_tables WHERE schemaname = $1 AND relname = 'ticket' AND n_tup_del >= $2", r.Schema, runs-1) == 1
	})
	var read int
	require.NoError(t, r.Pool.QueryRow(r.Ctx, `SELECT seq_tup_read + (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid)
		FROM pg_stat_user_tables AS t WHERE schemaname = $1 AND relname = 'ticket'`, r.Schema).Scan(&read))
	assert.Less(t, read, behind/4)
}
