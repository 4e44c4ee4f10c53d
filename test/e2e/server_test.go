package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// server is a process that answers the API, and the credentials to call it with.
type server struct {
	*process
	url    string
	header http.Header
}

func serve(t *testing.T, e env, flags ...string) server {
	t.Helper()
	return listening(launch(t, e, append([]string{"serve"}, flags...)...)).as("X-API-Key", gatewayKey)
}

func listening(p *process) server {
	p.t.Helper()
	return server{process: p, url: "http://" + p.awaitOutput(`msg="serving the API" address=(\S+) `) + wire.Prefix}
}

func (s server) as(header, credential string) server {
	s.header = http.Header{header: {credential}}
	return s
}

func (s server) call(method, path, body string) (status int, answer string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	req.Header, req.Close = s.header, true
	resp, err := (&http.Client{Timeout: 2 * patience}).Do(req)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp.StatusCode, string(text)
}

func (s server) status(method, path, body string) int {
	s.t.Helper()
	status, _ := s.call(method, path, body)
	return status
}

func expect[T any](s server, status int, method, path, body string) (value T) {
	s.t.Helper()
	got, answer := s.call(method, path, body)
	require.Equal(s.t, status, got, "%s %s answered %s", method, path, answer)
	require.NoError(s.t, json.Unmarshal([]byte(answer), &value))
	return value
}

func approvalOf(uid string) string {
	return `{"workflow": "ApprovalWorkflow", "task_uid": "` + uid + `", "queue": "", "arguments": {"tool": "deploy"}}`
}

const approve = `{"name": "input", "payload": {"approved": true, "decided_by": "usr_1"}}`

func (s server) start(body string) wire.Run {
	s.t.Helper()
	return expect[wire.Run](s, http.StatusOK, http.MethodPost, "/v1/workflows", body)
}

func (s server) approve(uid string) {
	s.t.Helper()
	expect[wire.Ack](s, http.StatusOK, http.MethodPost, "/v1/workflows/"+uid+"/signal", approve)
}

func (s server) describe(uid string) wire.Run {
	s.t.Helper()
	return expect[wire.Run](s, http.StatusOK, http.MethodGet, "/v1/workflows/"+uid, "")
}

func (s server) operations() wire.Operations {
	s.t.Helper()
	return expect[wire.Operations](s, http.StatusOK, http.MethodGet, "/v1/operations", "")
}

func (s server) await(uid string, status wire.Status) (run wire.Run) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		run = s.describe(uid)
		assert.Equal(c, status, run.Status, "%+v", run.Error)
	}, patience, tick)
	return run
}

func (s server) awaitReadiness(status int) wire.Readiness {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return s.status(http.MethodGet, "/readyz", "") == status }, patience, tick)
	return expect[wire.Readiness](s, status, http.MethodGet, "/readyz", "")
}

// requireApproved waits for an approval to end, and checks its decision.
func (s server) requireApproved(uid string) wire.Run {
	s.t.Helper()
	run := s.await(uid, wire.Completed)
	var decision struct{ Approved bool }
	require.NoError(s.t, json.Unmarshal(run.Result, &decision))
	require.True(s.t, decision.Approved, "%s", run.Result)
	return run
}

func TestAServerThatIsStoppedWhileItStartsExitsCleanly(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	p := launch(t, withoutDatabase().with(env{"DATALAYER_DURABLE_DATABASE_URL": "postgres://durable@" + silent.Addr().String() + "/durable"}), "serve")
	connection, err := silent.Accept()
	require.NoError(t, err)
	defer connection.Close()
	p.terminate()
	assert.Zero(t, p.exitCode())
}
