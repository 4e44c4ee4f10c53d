package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestServeRefusesBadSettingsAndNamesTheFix(t *testing.T) {
	t.Parallel()
	const engine, queues = "DATALAYER_DURABLE_ENGINE", "DATALAYER_DURABLE_QUEUES"
	for name, c := range map[string]struct {
		env  env
		says []string
	}{
		"no engine and no database":   {env{engine: ""}, []string{"DATALAYER_DURABLE_DATABASE_URL", engine + "=none", "dev"}},
		"an unknown engine":           {env{engine: "celery"}, []string{engine, "celery", "postgres", "temporal", "none"}},
		"postgres without a URL":      {env{engine: "dbos"}, []string{"DATALAYER_DURABLE_DATABASE_URL", "postgres://"}},
		"temporal without an address": {env{engine: "Temporal"}, []string{"DATALAYER_TEMPORAL_ADDRESS", "7233"}},
		"SQLite":                      {env{engine: "", "DBOS_DATABASE_URL": "sqlite:///durable.db"}, []string{"DBOS_DATABASE_URL", "SQLite", "postgres://"}},
		"a malformed URL":             {env{engine: "", "DBOS_DATABASE_URL": "postgres://me:hunter2%@db/x"}, []string{"DBOS_DATABASE_URL", "percent-encoded"}},
		"no queues":                   {env{queues: " "}, []string{queues, "approval"}},
		"only unknown queues":         {env{queues: "notebok"}, []string{queues, "notebok", "approval"}},
		"slots for no such queue":     {env{"DATALAYER_DURABLE_SLOTS": "aproval=3"}, []string{"DATALAYER_DURABLE_SLOTS", "aproval", "approval"}},
		"dead-after too short": {
			env{"DATALAYER_DURABLE_HEARTBEAT_SECONDS": "10", "DATALAYER_DURABLE_DEAD_AFTER_SECONDS": "29"},
			[]string{"DATALAYER_DURABLE_DEAD_AFTER_SECONDS", "at least 30"},
		},
		"no Solr":                  {env{"DATALAYER_DURABLE_PROJECTION": ""}, []string{"DATALAYER_SOLR_ZK_HOST", "DATALAYER_DURABLE_PROJECTION=none"}},
		"admin tokens without IAM": {env{"DATALAYER_DURABLE_ADMIN_TOKENS": "Yes"}, []string{"DATALAYER_DURABLE_ADMIN_TOKENS", "DATALAYER_IAM_URL"}},
		"two faults at once": {
			env{"DATALAYER_DURABLE_PORT": "http", "LOG_LEVEL": "loud"},
			[]string{`DATALAYER_DURABLE_PORT is "http"`, `LOG_LEVEL is "loud"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := launch(t, inMemory().with(c.env), "serve")
			assert.Equal(t, 1, p.exitCode())
			for _, words := range c.says {
				assert.Contains(t, p.output(), words)
			}
			assert.NotContains(t, p.output(), "hunter2")
		})
	}
}

func TestSettingsAreReadAsPeopleAndOldChartsWriteThem(t *testing.T) {
	t.Parallel()
	_, address, _ := strings.Cut(pgtest.URL(t), "://")
	s := serve(t, withoutDatabase().with(env{
		"DATALAYER_DURABLE_ENGINE": " DBOS\n", "DBOS_DATABASE_URL": "postgresql+psycopg://" + address + "\n",
		"DATALAYER_DURABLE_SCHEMA": pgtest.Schema(t), "DATALAYER_DURABLE_QUEUES": "Approval, notebok ,sandbox,",
		"DBOS_APPLICATION_VERSION": "1.2.3", "DATALAYER_DURABLE_EXECUTOR_ID": "pod-0", "LOG_LEVEL": "INFO",
		"DATALAYER_DURABLE_DEAD_AFTER_SECONDS": "1m", "DATALAYER_MCP_SERVER_API_KEY": gatewayKey + "\n",
	}))
	assert.Contains(t, s.output(), "queue=notebok")
	assert.Contains(t, s.output(), "queues=approval,sandbox")

	o := s.operations()
	assert.Equal(t, "postgres", o.Engine)
	assert.True(t, o.Durable && o.Serving && o.Versioned && o.Healthy, "%+v", o)
	assert.Equal(t, "1.2.3", o.ApplicationVersion)
	assert.NotEmpty(t, o.CatalogVersion)
	require.Len(t, o.Executors, 1)
	assert.Equal(t, "pod-0", o.Executors[0].Name)
	assert.Equal(t, []string{"approval", "sandbox"}, o.Executors[0].Queues)
}

func TestAProcessAcceptsStartsForQueuesThatItDoesNotPoll(t *testing.T) {
	t.Parallel()
	e := onPostgres(t)
	front := serve(t, e.with(env{"DATALAYER_DURABLE_QUEUES": "sandbox"}))
	front.start(approvalOf("tsk_1"))
	front.approve("tsk_1")
	assert.True(t, front.describe("tsk_1").Unserved)
	o := front.operations()
	assert.False(t, o.Healthy)
	assert.Contains(t, o.Detail, "approval")

	serve(t, e.with(env{"DATALAYER_DURABLE_QUEUES": "approval"}))
	front.requireApproved("tsk_1")
}

func TestEngineNoneRunsWorkAndSaysThatItKeepsNothing(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	s.start(approvalOf("tsk_1"))
	s.approve("tsk_1")
	s.requireApproved("tsk_1")

	o := s.operations()
	assert.Equal(t, "none", o.Engine)
	assert.False(t, o.Durable)
	assert.True(t, o.Serving)
	assert.True(t, expect[wire.Readiness](s, http.StatusOK, http.MethodGet, "/readyz", "").Ready)
	assert.Contains(t, s.output(), "keeps nothing")
}

func TestMigrateNeedsOnlyTheDatabaseAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	e := env{"DATALAYER_DURABLE_DATABASE_URL": pgtest.URL(t), "DATALAYER_DURABLE_SCHEMA": pgtest.Schema(t)}
	for range 2 {
		require.Zero(t, launch(t, e, "migrate").exitCode())
	}
	var heartbeats int
	query := "SELECT count(*) FROM " + e["DATALAYER_DURABLE_SCHEMA"] + ".datalayer_durable_heartbeat"
	require.NoError(t, pgtest.Pool(t).QueryRow(t.Context(), query).Scan(&heartbeats))
	assert.Zero(t, heartbeats)
}

func TestVersionIsTheSameOnTheCommandLineAndOverHTTP(t *testing.T) {
	t.Parallel()
	p := launch(t, nil, "version")
	require.Zero(t, p.exitCode())
	served := expect[struct{ Version string }](serve(t, inMemory()), http.StatusOK, http.MethodGet, "/version", "")
	require.NotEmpty(t, served.Version)
	assert.Equal(t, "datalayer-durable "+served.Version+"\n", p.output())
}
