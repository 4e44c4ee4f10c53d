package postgres

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/sql"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// sized is the size of a large table: full if DURABLE_TEST_FULL_SIZE is set.
func sized(quick, full int) int {
	if os.Getenv("DURABLE_TEST_FULL_SIZE") != "" {
		return full
	}
	return quick
}

// backlog is runs that wait for admission to the default queue, named by a prefix and their order from 1.
// Its key is SQL, in which n is that order.
type backlog struct {
	prefix, workflow, key string
	priority              durable.Priority
	runs                  int
}

// insert stores the runs as a program of any schema version would.
func (b backlog) insert(r *rig.Rig) {
	exec(r, `INSERT INTO @.run (id, uid, workflow, route, key, priority, queued_at, status, held, queue, epoch, created_at, updated_at,
			inbox, spared, executor, version, parent_uid, started_by, labels, detail, input)
		SELECT gen_random_uuid(), $1::text || n, $2, $3, `+b.key+`, $4, now() - ($5 - n) * interval '1 microsecond', 'queued', true, 'default', 0, now(), now(),
			0, false, '', '', '', '', '', '', '0'
		FROM generate_series(1, $5::int) AS n`, b.prefix, b.workflow, store.Route(b.workflow, ""), int(b.priority), b.runs)
}

// fillKey has another worker execute a run of a key.
func fillKey(r *rig.Rig, key string) {
	exec(r, `INSERT INTO @.datalayer_durable_heartbeat (id, name, version, queues, workflows, draining, dead_after, started_at, last_seen)
		VALUES ('other', 'other', 'v1', '{}', '{}', false, '1 hour', now(), now())`)
	backlog{prefix: "running", workflow: "Other", key: "'" + key + "'", runs: 1}.insert(r)
	exec(r, "UPDATE @.run SET status = 'running', held = false, route = '', epoch = 1, executor = 'other' WHERE uid = 'running1'")
}

// firstToBegin has a new worker with one slot complete some runs, and lists them.
func firstToBegin(r *rig.Rig, pool *pgxpool.Pool, runs int) (uids []string) {
	began, done := make(chan string, runs), make(chan struct{})
	var tally rig.Tally
	worker := r.Node(durable.Config{
		Heartbeat: time.Hour, DeadAfter: 3 * time.Hour,
		Queues: map[string]durable.Queue{"default": {Slots: 1, Limits: durable.Limits{PerKey: 1}}},
		Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			began <- ctx.UID()
			if tally.Add("runs") == runs {
				<-done
			}
			return 0, nil
		})},
	}, rig.Through(pool))
	for range runs {
		uids = append(uids, rig.Await(r, began))
	}
	go func() {
		defer close(done)
		for worker.Health(r.Ctx).Worker == nil && r.Ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	worker.Stop(r.Ctx)
	return uids
}

func numbered(prefix string, from, to int) (uids []string) {
	for n := from; n <= to; n++ {
		uids = append(uids, fmt.Sprint(prefix, n))
	}
	return uids
}

// rowsRead counts the rows and index entries read in the schema, once a role's connections have closed and reported theirs.
func rowsRead(r *rig.Rig, pool *pgxpool.Pool, role string) (read int) {
	pool.Reset()
	r.Eventually("the connections have closed", func() bool { return count(r, "pg_stat_activity WHERE usename = $1", role) == 0 })
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx, `SELECT (SELECT sum(seq_tup_read)::bigint FROM pg_stat_user_tables WHERE schemaname = $1)
		+ (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes WHERE schemaname = $1)`, r.Schema).Scan(&read))
	return read
}

// mostRead names the tables and indexes of the schema that were read the most.
func mostRead(r *rig.Rig) (list string) {
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx, `SELECT string_agg(format('%s: %s rows in %s scans', name, read, scans), ', ') FROM (
		SELECT relname AS name, seq_tup_read AS read, seq_scan AS scans FROM pg_stat_user_tables WHERE schemaname = $1
		UNION ALL SELECT indexrelname, idx_tup_read, idx_scan FROM pg_stat_user_indexes WHERE schemaname = $1
		ORDER BY read DESC LIMIT 3) AS most`, r.Schema).Scan(&list))
	return list
}

func TestAdmissionKeepsTheExactOrderAndReadsLittleWhateverTheBacklog(t *testing.T) {
	r := parallel(t)
	r.Pool = pgtest.PoolAt(t, pgtest.Private(t, map[string]string{"fsync": "off"}).URL()) // Other tests' open transactions would keep dead index entries in view.
	size := sized(20_000, 100_000)
	pool, role := owningRole(r)
	exec(r, `INSERT INTO @.queue (name, limits) VALUES ('default', '{"per_key":1}')`)
	fillKey(r, "full")
	for _, b := range []backlog{
		{"of a full key ", flow.Name, "'full'", durable.Urgent, size},
		{"of another workflow ", "Other", "CASE WHEN n % 2 = 0 THEN '' ELSE 'tenant ' || n END", durable.Urgent, size},
		{"normal ", flow.Name, "'tenant ' || md5(n::text)", durable.Normal, size},
		{"urgent ", flow.Name, "'zebra'", durable.Urgent, 2},
	} {
		b.insert(r)
	}

	first := firstToBegin(r, pool, 5)
	assert.Equal(t, "urgent 1", first[0])
	assert.ElementsMatch(t, append(numbered("urgent ", 1, 2), numbered("normal ", 1, 3)...), first)
	before := rowsRead(r, pool, role)
	assert.Equal(t, numbered("normal ", 4, 23), firstToBegin(r, pool, 20))
	read := rowsRead(r, pool, role) - before
	t.Logf("behind %d runs, a worker that began 20 read %d rows", 3*size, read)
	assert.Less(t, read, 10_000)
}

func TestAdmissionPlansMadeOnEmptyTablesReadLittleOnFullOnes(t *testing.T) {
	admitFromAnUnanalysedBacklog(parallel(t), false)
}

func TestAdmissionPlansMadeBeforeAnAnalysisReadLittle(t *testing.T) {
	admitFromAnUnanalysedBacklog(parallel(t), true)
}

func admitFromAnUnanalysedBacklog(r *rig.Rig, replan bool) {
	t := r.T
	const size = 20_000
	pool, role := owningRole(r)
	exec(r, "ALTER TABLE @.run SET (autovacuum_enabled = false); ALTER TABLE @.candidate SET (autovacuum_enabled = false)")
	exec(r, "VACUUM ANALYZE @.run, @.candidate")
	gate := rig.NewGate()
	worker := r.Node(durable.Config{
		Heartbeat: time.Hour, DeadAfter: 3 * time.Hour, Connections: sql.MinConnections,
		Queues:    map[string]durable.Queue{"default": {Slots: 2, Limits: durable.Limits{PerKey: 1}}},
		Workflows: []durable.Handler{child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Do(ctx, "work", gate.Pass) })},
	}, rig.Through(pool))
	for range 10 {
		run, err := child.Start(r.Ctx, worker.Client, "", 0, durable.Key("key"))
		require.NoError(t, err)
		rig.Result(r, run)
	}
	worker.CutOff(true) // An admission would walk past the rows while they are uncommitted.
	backlog{"run ", flow.Name, "md5(n::text)", durable.Normal, size}.insert(r)
	if replan {
		exec(r, "ALTER TABLE @.candidate SET (autovacuum_enabled = false)")
	}
	worker.CutOff(false)
	rig.Await(r, gate.Entered)
	rig.Await(r, gate.Entered)
	require.NoError(t, worker.Store.Compact(r.Ctx))
	worker.Crash()
	read := rowsRead(r, pool, role)
	assert.Less(t, read, size/2, mostRead(r))
}

func TestARunIsAdmittedBehindThousandsOfItsKeyThatWereCancelled(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	exec(r, `INSERT INTO @.queue (name, limits) VALUES ('default', '{"per_key":1}')`)
	backlog{"run ", flow.Name, "'key'", durable.Normal, 5000}.insert(r)
	fillKey(r, "key")
	backlog{"free ", flow.Name, "'free'", durable.Low, 1}.insert(r)
	require.Equal(t, []string{"free 1"}, firstToBegin(r, r.Pool, 1))

	backlog{"later ", flow.Name, "'free'", durable.Low, 1}.insert(r)
	exec(r, "UPDATE @.run SET status = 'cancelled', held = false, route = '' WHERE key = 'key' AND uid <> 'run 5000'")
	assert.Equal(t, []string{"run 5000"}, firstToBegin(r, r.Pool, 1))
}

func TestALockedRunHoldsUpNoOtherKey(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	exec(r, `INSERT INTO @.queue (name, limits) VALUES ('default', '{"per_key":1}')`)
	backlog{"locked ", flow.Name, "'key'", durable.Normal, 3}.insert(r)
	backlog{"free ", flow.Name, "'free'", durable.Low, 1}.insert(r)
	_, err := begin(r).Exec(r.Ctx, "SELECT FROM "+r.Schema+".run WHERE key = 'key' FOR UPDATE")
	require.NoError(t, err)
	assert.Equal(t, []string{"free 1"}, firstToBegin(r, r.Pool, 1))
}

func TestNothingIsKeptOfABacklogOnceItsLimitsAreLifted(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	backlog{"run ", "Other", "'key'", durable.Normal, 50}.insert(r)
	exec(r, "UPDATE @.candidate SET behind = true WHERE id > 1")
	r.Worker(flow.Handle(double))
	r.Eventually("the runs have jobs in their place", func() bool { return count(r, "@.river_job") == 50 && count(r, "@.candidate") == 0 })
}
