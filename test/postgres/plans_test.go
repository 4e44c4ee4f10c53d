package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// The plans are made while the tables are known to be all but empty, and are then used on full ones.
// The server's own count of the rows read shows whether any of them scans.
func TestPlansMadeOnEmptyTablesReadLittleOnFullOnes(t *testing.T) {
	r := parallel(t)
	const stored = 40_000
	tables := []string{"run", "journal", "message", "post"}
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	for _, table := range tables {
		exec(r, "ALTER TABLE @."+table+" SET (autovacuum_enabled = false)")
	}
	log := durable.Stream[int]{Name: "log"}
	ask := durable.Update[int, int]{Name: "ask"}
	talker := durable.Workflow[int, int]{Name: "Talker"}
	talk := func(ctx durable.Context, _ int) (int, error) {
		// The step keeps the run claimed, so each call but the first is stored with no lock.
		durable.Go(ctx, "hold", func(ctx durable.Context) (int, error) {
			return durable.Step(ctx, "hold", func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
		})
		for {
			call, err := ask.Receive(ctx, durable.Forever)
			if err == nil {
				err = call.Reply(ctx, 0)
			}
			if err != nil || call.Request == 0 {
				return 0, err
			}
		}
	}
	caller := r.Node(durable.Config{}, rig.Linger(time.Hour))
	worker := r.Node(durable.Config{
		Retention: time.Hour,
		Queues:    map[string]durable.Queue{"default": {}, "limited": {Limits: durable.Limits{PerKey: 1}}},
		Workflows: []durable.Handler{child.Handle(receivePing), talker.Handle(talk), flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == 0 {
				return 0, flow.ContinueAsNew(1)
			}
			_ = log.Append(ctx, 1)
			_ = durable.Sleep(ctx, time.Millisecond)
			_, _ = receivePing(ctx, 0)
			return child.Call(ctx, ctx.Labels()["child"], 0, durable.OnQueue("limited"), durable.Key("tenant"), durable.OnParentEnd(durable.CancelChild))
		})},
	}, rig.NoCache)
	exercise := func(uid string) {
		childUID := rand.Text()
		run := rig.Start(r, flow, uid, 0, durable.StartAgain(), durable.Labels(map[string]string{"child": childUID}))
		require.NoError(t, ping.Send(r.Ctx, worker.Client, uid, 0))
		r.Until(childUID, durable.Waiting)
		require.NoError(t, worker.Cancel(r.Ctx, uid, ""))
		rig.Failure(r, run, durable.ErrCancelled)
		r.Until(childUID, durable.Cancelled)
		for _, err := range log.Read(r.Ctx, worker.Client, uid, 0) {
			require.NoError(t, err)
		}
		for _, left := range []int{2, 1, 0} {
			_, err := ask.Call(r.Ctx, caller.Client, "talk "+childUID, left, talker.OrStart(0))
			require.NoError(t, err)
		}
	}
	exercise("first")
	for _, table := range tables {
		exec(r, "VACUUM ANALYZE @."+table)
	}
	for i := range 7 {
		exercise(fmt.Sprint("empty ", i))
	}

	// The search for the next timer ends here, not in the rows below while they are uncommitted.
	rig.Start(r, flow, "delayed", 0, durable.Delay(time.Hour))
	exec(r, `INSERT INTO @.run (id, uid, status, wake_at, epoch, created_at, updated_at, inbox, priority, held, spared,
			workflow, queue, key, route, executor, version, parent_uid, started_by, labels, detail, input)
		SELECT lpad(to_hex(n), 32, '0')::uuid, 'stored ' || n, (ARRAY['completed', 'waiting'])[n % 2 + 1], CASE WHEN n % 2 = 1 THEN now() + '1 day' END,
			2, now(), now(), 1, 0, false, false, 'Stored', 'default', '', '', '', '', 'first', '', '', '', '0'
		FROM generate_series(1, $1::int) AS n`, stored)
	const fromStored = " FROM @.run WHERE workflow = 'Stored'"
	exec(r, "INSERT INTO @.journal SELECT id, now(), 0, 1, 0, 0, '', 'step', 'step', 'done', '0', ''"+fromStored)
	exec(r, "INSERT INTO @.message SELECT id, id, now(), 1, false, id::text, 'signal:ping', '', '0', ''"+fromStored)
	exec(r, "INSERT INTO @.post SELECT id, now(), 1, 'stream', 'log', '0'"+fromStored)
	exercise("full")
	exercise("first") // The stored runs are children of its uid.

	// These are planned each time, from statistics that autovacuum keeps up.
	exec(r, "ANALYZE @.run")
	_, err := worker.Operations(r.Ctx)
	require.NoError(t, err)
	for _, filter := range []durable.Filter{{}, {UID: "full"}, {ParentUID: "full"}, {Statuses: []durable.Status{durable.Cancelled}}} {
		_, err = worker.List(r.Ctx, filter)
		require.NoError(t, err)
	}

	// A connection reports its counts at the latest when it closes.
	worker.Stop(r.Ctx)
	caller.Stop(r.Ctx)
	r.Client().Stop(r.Ctx)
	r.Pool.Reset()
	r.Eventually("the counts are in", func() bool {
		return count(r, "pg_stat_user_tables WHERE schemaname = $1 AND relname = 'post' AND n_tup_ins >= $2", r.Schema, stored+10) == 1
	})
	for _, table := range tables {
		var read int
		require.NoError(t, r.Pool.QueryRow(r.Ctx, `SELECT seq_tup_read + (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid)
			FROM pg_stat_user_tables AS t WHERE schemaname = $1 AND relname = $2`, r.Schema, table).Scan(&read))
		if table == "run" {
			read -= 3 * stored // What this test read to fill the others.
		}
		assert.Less(t, read, stored/2, table)
	}
}
