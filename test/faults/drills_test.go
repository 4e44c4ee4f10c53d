package faults_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/localpg"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

func clone(t *testing.T, database *localpg.Cluster, backupArgs ...string) *localpg.Cluster {
	copied, err := database.Clone(t.Context(), map[string]string{"fsync": "off"}, backupArgs...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, copied.Close()) })
	return copied
}

func TestPromotingASynchronousStandbyUnderLoadLosesNothingAccepted(t *testing.T) {
	t.Parallel()
	primary := newDatabase(t)
	standby := clone(t, primary, "--write-recovery-conf")
	admin := pgtest.PoolAt(t, primary.URL())
	for _, statement := range []string{"ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"} {
		_, err := admin.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	s := newSiteAt(t, primary, fmt.Sprintf(
		"postgres://postgres@127.0.0.1:%d,127.0.0.1:%d/postgres?sslmode=disable&target_session_attrs=read-write", primary.Port(), standby.Port()), false)
	s.await("the standby was synchronous", func() bool { return s.count("pg_stat_replication WHERE sync_state = 'sync'") == 1 })
	operations, err := s.client.Operations(t.Context())
	require.NoError(t, err)
	assert.True(t, operations.Replicated)

	s.callFromAny(s.worker("a"), s.worker("b"))
	s.loadAround(320, func() {
		primary.Kill()
		output, err := standby.Command(t.Context(), "pg_ctl", "promote").CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	s.check()
	assert.Equal(t, 1, s.count("pg_settings WHERE name = 'port' AND setting::integer = $1", standby.Port()))
}

func dumpAndLoad(t *testing.T, database *localpg.Cluster) *localpg.Cluster {
	dump, err := database.Command(t.Context(), "pg_dump").Output()
	require.NoError(t, err)
	restored := newDatabase(t)
	psql := restored.Command(t.Context(), "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1")
	psql.Stdin = bytes.NewReader(dump)
	output, err := psql.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return restored
}

func TestRestoredRunsResumeAndAHoldLetsAnOperatorCancelFirst(t *testing.T) {
	t.Parallel()
	for name, backUp := range map[string]func(*testing.T, *localpg.Cluster) *localpg.Cluster{
		"pg_dump":       dumpAndLoad,
		"pg_basebackup": func(t *testing.T, database *localpg.Cluster) *localpg.Cluster { return clone(t, database) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			before := s.worker("before", func(c *worker.Config) { c.Queues = map[string]durable.Queue{workload.MainQueue: {}} })
			s.begin(plan("running", op(workload.Tx, "book"), gated(workload.Step, "work")))
			s.begin(plan("waiting", op(workload.Once, "pay"), op(workload.Receive, "hear")))
			s.begin(workload.Plan{UID: "queued", Key: "key", Ops: []workload.Op{op(workload.Step, "work")}})
			// The restore will forget that this one paid.
			rewound := s.driver.Begin(t.Context(), plan("rewound", op(workload.Receive, "hear"), op(workload.Once, "pay")))
			s.awaitCall("running/work", before)
			s.awaitStatus("waiting", durable.Waiting)
			s.awaitStatus("rewound", durable.Waiting)

			restored := backUp(t, s.database)
			s.finish(rewound)
			before.Kill()
			s.database.Kill()

			s.connect(restored.URL())
			held := s.worker("held", func(c *worker.Config) { c.Hold = true })
			held.OpenGate()
			for _, call := range []workload.Call{
				{Action: workload.Signal, Plan: rewound.Plan, Note: rewound.Notes()[0]},
				{Action: workload.Cancel, Plan: rewound.Plan},
			} {
				answer, err := held.Call(s.patiently(), call)
				require.NoError(t, err)
				require.Zero(t, answer)
			}
			const untouched = "durable.run WHERE (uid, status) IN " +
				"(('running', 'running'), ('waiting', 'waiting'), ('queued', 'queued'), ('rewound', 'queued'))"
			for since := time.Now(); time.Since(since) < deadAfter+2*heartbeat; time.Sleep(heartbeat) {
				require.Equal(t, 4, s.count(untouched), "a held process neither claims nor sweeps")
			}
			require.NoError(t, held.Stop(s.patiently()))

			s.worker("after").OpenGate()
			s.awaitStatus("rewound", durable.Cancelled)
			assert.Equal(t, []string{"before"}, s.callers("rewound/pay"))
			s.check("rewound")
			assert.Equal(t, []string{"before", "after"}, s.callers("running/work"))
		})
	}
}
