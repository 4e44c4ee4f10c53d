package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestWithTheDatabaseAwayCallsAnswer503AndTheServerRecovers(t *testing.T) {
	t.Parallel()
	database := pgtest.Private(t, nil)
	e := withoutDatabase().with(env{"DATALAYER_DURABLE_DATABASE_URL": database.URL(), "DATALAYER_DURABLE_CALL_TIMEOUT": "2"})
	s := serve(t, e)
	s.start(approvalOf("before"))
	s.await("before", wire.Waiting)

	database.Kill()
	readiness := s.awaitReadiness(http.StatusServiceUnavailable)
	assert.False(t, readiness.Parts.Database.Ready)
	assert.True(t, readiness.Parts.Frontend.Ready)
	assert.True(t, strings.HasPrefix(readiness.Detail, "database: "), readiness.Detail)
	assert.Equal(t, http.StatusOK, s.status(http.MethodGet, "/healthz", ""))

	logged := s.lines()
	var calls sync.WaitGroup
	for _, c := range [][3]string{
		{http.MethodPost, "/v1/workflows", approvalOf("during")},
		{http.MethodPost, "/v1/workflows/before/signal", approve},
		{http.MethodPost, "/v1/workflows/absent/cancel"},
		{http.MethodGet, "/v1/workflows/before"},
		{http.MethodGet, "/v1/workflows"},
		{http.MethodGet, "/v1/operations"},
	} {
		for range 20 {
			calls.Go(func() { assert.Equal(t, http.StatusServiceUnavailable, s.status(c[0], c[1], c[2]), c[1]) })
		}
	}
	calls.Wait()
	assert.Less(t, s.lines()-logged, 40, "the log does not grow with the calls")

	latecomer := launch(t, e, "serve")
	assert.Equal(t, 1, latecomer.exitCode())
	assert.Contains(t, latecomer.output(), "DATALAYER_DURABLE_DATABASE_URL cannot be reached")

	require.NoError(t, database.Restart(t.Context()))
	s.awaitReadiness(http.StatusOK)
	s.approve("before")
	s.requireApproved("before")
	s.start(approvalOf("after"))
	s.await("after", wire.Waiting)
}

func TestHoldAnswersTheAPIAndRunsNothing(t *testing.T) {
	t.Parallel()
	e := onPostgres(t)
	held := serve(t, e, "--hold")
	held.start(approvalOf("kept"))
	held.approve("kept")
	held.start(approvalOf("dropped"))
	expect[wire.Ack](held, http.StatusOK, http.MethodPost, "/v1/workflows/dropped/cancel", `{"reason": "done before the restore"}`)
	assert.Contains(t, held.awaitReadiness(http.StatusOK).Parts.Workers.Detail, "held")
	assert.False(t, held.operations().Serving)

	untouched := held.describe("kept?wait=1.5")
	assert.Equal(t, wire.Queued, untouched.Status)
	assert.Empty(t, untouched.Steps)
	held.terminate()
	require.Zero(t, held.exitCode())

	s := serve(t, e)
	s.requireApproved("kept")
	assert.Equal(t, "done before the restore", s.await("dropped", wire.Cancelled).Cancel.Reason)
}
