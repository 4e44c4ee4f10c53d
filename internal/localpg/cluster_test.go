package localpg_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/localpg"
)

func start(t *testing.T, cfg localpg.Config) *localpg.Cluster {
	t.Helper()
	cluster, err := localpg.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

func psql(t *testing.T, cluster *localpg.Cluster, query string) string {
	t.Helper()
	output, err := cluster.Command(t.Context(), "psql", "-XAtqc", query).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestPersistentClusterKeepsItsDataBehindAPassword(t *testing.T) {
	t.Parallel()
	cfg := localpg.Config{Dir: t.TempDir()} // Under root, out of the server account's reach.
	first := start(t, cfg)
	psql(t, first, "CREATE TABLE kept AS SELECT 7")

	_, err := localpg.Start(t.Context(), cfg)
	require.ErrorContains(t, err, "in use by another process")

	wrong, err := pgx.ParseConfig(first.URL())
	require.NoError(t, err)
	wrong.Password = "wrong"
	_, err = pgx.ConnectConfig(t.Context(), wrong)
	require.ErrorContains(t, err, "password authentication failed")

	require.NoError(t, first.Close())
	assert.Equal(t, "7\n", psql(t, start(t, cfg), "TABLE kept"))
}

func TestKilledClusterRestartsAndFeedsAStandby(t *testing.T) {
	t.Parallel()
	primary := start(t, localpg.Config{})
	psql(t, primary, "CREATE TABLE kept AS SELECT 7")
	address := primary.URL()

	primary.Kill()
	require.NoError(t, primary.Restart(t.Context()))
	assert.Equal(t, address, primary.URL())

	standby, err := primary.Clone(t.Context(), nil, "--write-recovery-conf")
	require.NoError(t, err)
	psql(t, primary, "INSERT INTO kept VALUES (8)")
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, "7\n8\n", psql(t, standby, "TABLE kept"))
	}, time.Minute, 50*time.Millisecond)

	require.NoError(t, standby.Close())
	assert.NoDirExists(t, standby.DataDir())
}

func TestBadSettingIsReportedInTheServersWords(t *testing.T) {
	t.Parallel()
	_, err := localpg.Start(t.Context(), localpg.Config{Settings: map[string]string{"no_such_setting": "1"}})
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
}
