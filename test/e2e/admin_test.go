package e2e

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

// admin is the same process at its admin port, with its token.
func (s server) admin() server {
	s.t.Helper()
	return s.aside("the admin port").as("Authorization", "Bearer "+strings.TrimSpace(s.beside().run(0, "link", "--token")))
}

// beside is a terminal of the server's user, on its machine.
func (s server) beside() terminal {
	s.t.Helper()
	return terminal{s.t, env{"DATALAYER_DURABLE_ADMIN_PORT": strings.TrimPrefix(s.aside("the admin port").url, "http://127.0.0.1:")}}
}

func (s server) aside(name string) server {
	s.t.Helper()
	s.url, s.header = "http://"+s.awaitOutput(`msg="serving `+name+`" address=(\S+)\n`), http.Header{}
	return s
}

func (s server) fetch(url string) string {
	s.t.Helper()
	s.url = url
	status, text := s.call(http.MethodGet, "", "")
	require.Equal(s.t, http.StatusOK, status, text)
	return text
}

func (s server) metrics() string { return s.fetch(s.aside("the admin port").url + "/metrics") }

func TestTheAdminPortListsCancelsResumesAndForks(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	admin := s.admin()
	const uid, path = "a/b", "/workflows/a%2Fb"
	s.start(approvalOf(uid))
	s.start(approvalOf("other"))

	listed := expect[wire.Page](admin, http.StatusOK, http.MethodGet, "/workflows?limit=1", "")
	require.Len(t, listed.Items, 1)
	assert.Equal(t, uid, listed.Items[0].UID)
	expect[wire.Ack](admin, http.StatusOK, http.MethodPost, path+"/pause", "")
	assert.True(t, expect[wire.Run](admin, http.StatusOK, http.MethodGet, path, "").Paused)
	expect[wire.Ack](admin, http.StatusOK, http.MethodPost, path+"/resume", "")
	assert.False(t, s.describe("a%2Fb").Paused)
	assert.Equal(t, uid, expect[wire.Run](admin, http.StatusOK, http.MethodPost, path+"/fork", `{"task_uid": "again"}`).ForkedFrom)

	assert.Equal(t, http.StatusForbidden, admin.as("Origin", "https://example.com").status(http.MethodPost, path+"/cancel", ""))
	assert.Equal(t, http.StatusForbidden, admin.as("Origin", "https://example.com").status(http.MethodGet, "/metrics", ""))
	expect[wire.Ack](admin, http.StatusOK, http.MethodPost, path+"/cancel", "")
	assert.Equal(t, "admin", s.await("a%2Fb", wire.Cancelled).Cancel.RequestedBy)
}

func TestTheClientThatStepsUseIsRefusedByTheAdminPort(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	s.start(approvalOf("tsk_1"))
	endpoint := rest.Service{Client: rest.NewClient(patience), Name: "an agent", URL: s.admin().url}
	err := endpoint.Do(t.Context(), rest.Request{Method: http.MethodPost, Path: "/workflows/tsk_1/pause"}, nil)
	require.ErrorContains(t, err, "403")
	assert.False(t, s.describe("tsk_1").Paused)
}

func TestResumingAFailedRunOnTheAdminPortIsARetry(t *testing.T) {
	t.Parallel()
	s := serve(t, withRefusingAgents(t, inMemory()))
	s.start(personsApproval)
	s.await("tsk_1", wire.Failed)
	_, resumed := s.admin().call(http.MethodPost, "/workflows/tsk_1/resume", "")
	_, retried := s.admin().call(http.MethodPost, "/workflows/tsk_1/retry", "")
	assert.Equal(t, retried, resumed)
	assert.Contains(t, resumed, "fork it")
}

func TestTheMetricsPortServesNothingElse(t *testing.T) {
	t.Parallel()
	metrics := serve(t, inMemory().with(env{"DATALAYER_DURABLE_METRICS_PORT": "0"})).aside("metrics")
	assert.Contains(t, metrics.fetch(metrics.url+"/metrics"), `durable_runs_total{status="failed",workflow="ApprovalWorkflow"} 0`)
	for _, path := range []string{"/", "/workflows", wire.Prefix + "/v1/workflows"} {
		assert.Equal(t, http.StatusNotFound, metrics.status(http.MethodGet, path, ""), path)
	}
}

func TestAnAdminPortThatWasAskedForAndIsTakenIsRefused(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	p := launch(t, inMemory().with(env{"DATALAYER_DURABLE_ADMIN_PORT": port}), "serve")
	assert.Equal(t, 1, p.exitCode())
	assert.Contains(t, p.output(), "DATALAYER_DURABLE_ADMIN_PORT")
}

// newDatabase creates a database on the tests' server, and returns its URL.
func newDatabase(t *testing.T, name string) string {
	pool := pgtest.Pool(t)
	_, err := pool.Exec(t.Context(), "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := pool.Exec(context.Background(), "DROP DATABASE "+pgx.Identifier{name}.Sanitize()+" WITH (FORCE)")
		assert.NoError(t, err)
	})
	address, err := url.Parse(pgtest.URL(t))
	require.NoError(t, err)
	address.Path = "/" + name
	return address.String()
}

func TestServeRefusesToAbandonDBOSsOpenRuns(t *testing.T) {
	t.Parallel()
	for where, suffix := range map[string]string{"beside its database": "_dbos_sys", "in its database": ""} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			name := "app_" + strings.ToLower(rand.Text())
			e := withoutDatabase().with(env{"DBOS_DATABASE_URL": newDatabase(t, name)})
			system := e["DBOS_DATABASE_URL"]
			if suffix != "" {
				system = newDatabase(t, name+suffix)
			}
			dbos := pgtest.PoolAt(t, system)
			_, err := dbos.Exec(t.Context(), `CREATE SCHEMA dbos; CREATE TABLE dbos.workflow_status (status text);
				INSERT INTO dbos.workflow_status VALUES ('PENDING'), ('ENQUEUED'), ('SUCCESS'), ('ERROR'), ('CANCELLED')`)
			require.NoError(t, err)

			refused := launch(t, e, "serve")
			assert.Equal(t, 1, refused.exitCode())
			assert.Contains(t, refused.output(), "2 in the database "+name+suffix+";")
			assert.Contains(t, refused.output(), "DATALAYER_DURABLE_DBOS_DRAINING=true")

			assert.Contains(t, serve(t, e.with(env{"DATALAYER_DURABLE_DBOS_DRAINING": "true"})).output(), "DBOS still has open runs")

			_, err = dbos.Exec(t.Context(), `UPDATE dbos.workflow_status SET status = 'SUCCESS'`)
			require.NoError(t, err)
			assert.NotContains(t, serve(t, e).output(), "DBOS")
		})
	}
}
