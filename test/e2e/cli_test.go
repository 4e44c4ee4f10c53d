package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

// terminal runs client commands with an environment.
type terminal struct {
	t   *testing.T
	env env
}

func (s server) terminal() terminal {
	return terminal{s.t, env{"DATALAYER_DURABLE_URL": s.url, "DATALAYER_DURABLE_API_KEY": gatewayKey}}
}

// run returns the command's output, once it has exited with the code.
func (c terminal) run(code int, args ...string) string {
	c.t.Helper()
	p := launch(c.t, c.env, args...)
	require.Equal(c.t, code, p.exitCode(), "%v printed %s", args, p.output())
	return p.output()
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func TestARunIsStartedWatchedAndSignalledFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	cli := s.terminal()
	file := filepath.Join(t.TempDir(), "arguments.json")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFF"+`{"tool": "deploy", "arguments": {"id": 9007199254740993}}`+"\n"), 0o600))
	uid := decoded[wire.Run](t, cli.run(0, "start", "approvalworkflow", "@"+file, "--json")).UID

	watch := launch(t, cli.env, "watch", uid)
	watch.awaitOutput(`waiting for signal input`)
	described := cli.run(0, "describe", uid)
	assert.Regexp(t, `(?m)^Waiting for +signal input, or timer at `, described)
	assert.Regexp(t, `(?m)^request_approval +completed +1 `, described)
	assert.Contains(t, described, "9007199254740993")
	assert.Regexp(t, `^UID +WORKFLOW .*\n`+uid+` +ApprovalWorkflow +approval +waiting `, cli.run(0, "list", "--status", "Open"))
	assert.Regexp(t, `^1 +waiting\n1 +in all\n$`, cli.run(0, "count", "--by", "status", "--created-after", "1h", "--contains", uid[5:11]))
	assert.Equal(t, "0\n", cli.run(0, "count", "--label", "tenant:a,b", "--run-key", "k"))
	assert.Contains(t, cli.run(9, "watch", uid, "--timeout", "0.2"), "--timeout")

	cli.run(0, "signal", uid, "input", `{"approved": true}`)
	assert.Zero(t, watch.exitCode())
	assert.Contains(t, watch.output(), `"decision":"approved"`)
	assert.Equal(t, 1, strings.Count(watch.output(), "request_approval"), watch.output())
	assert.Regexp(t, `(?m)^Status +completed$`, cli.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", uid, "--wait"))
	assert.Regexp(t, `(?m)^approval +0 +0s +yes$`, cli.run(0, "operations"))
}

func TestAnEndedRunIsDeletedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	cli := serve(t, inMemory().with(env{"DATALAYER_DURABLE_KEEP_RUNS": "30d, approvalworkflow:failed=forever"})).beside()
	cli.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", "run", "--label", "customer:a,b")
	assert.Equal(t, "1\n", cli.run(0, "count", "--label", "customer:a,b"))
	assert.Regexp(t, `(?m)^Label +customer:a,b$`, cli.run(0, "describe", "run"))
	assert.Contains(t, cli.run(2, "count", "--label", "customer:"), "a value")
	assert.Contains(t, cli.run(2, "start", "ApprovalWorkflow", "--label", "customer=a"), "a colon")
	assert.Contains(t, cli.run(2, "bulk", "cancel", "--prefix", "r", "--stalled=false", "--yes"), "cannot be false")
	assert.Contains(t, cli.run(4, "delete", "run"), "cancel or terminate it first")
	cli.run(0, "cancel", "run")
	cli.run(8, "watch", "run")
	assert.Equal(t, "Deleted run\n", cli.run(0, "delete", "run"))
	cli.run(3, "describe", "run")
}

func TestABulkActionShowsItsCountAndAsksFirst(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	cli := s.beside()
	for _, uid := range []string{"a1", "a2", "b1"} {
		s.start(approvalOf(uid))
		s.await(uid, wire.Waiting)
	}
	assert.Contains(t, cli.run(2, "bulk", "cancel"), "the filter is empty")
	assert.Contains(t, cli.run(2, "bulk", "cancel", "--status", "open", "--prefix", "", "--yes"), "--prefix is empty")
	assert.Contains(t, cli.run(2, "bulk", "cancel", "--all", "--limit", "50", "--yes"), "no limit")
	for _, command := range [][]string{{"list"}, {"count"}, {"bulk", "cancel", "--yes"}} {
		assert.Contains(t, cli.run(2, append(command, "--uid", "a1", "--uid", "a2")...), "--uid is given twice")
	}
	assert.Equal(t, "3\n", cli.run(0, "count", "--status", "queued", "--status", "waiting"))
	assert.Regexp(t, `(?s)Runs to retry: 0 \(label=a:b status=failed\).*add --stalled`, cli.run(0, "bulk", "retry", "--label", "a:b"))
	assert.Regexp(t, `(?s)Runs to cancel: 2 .*--confirm 2`, cli.run(13, "bulk", "cancel", "--prefix", "a"))
	assert.Contains(t, cli.run(4, "bulk", "cancel", "--prefix", "a", "--confirm", "1"), "more than the 1 confirmed")
	assert.Equal(t, "3\n", cli.run(0, "count", "--status", "waiting"))

	assert.Regexp(t, `(?s)REFUSED.*b1 +name: ApprovalWorkflow has no signal`, cli.run(4, "bulk", "signal", "inptu", "--prefix", "b", "--yes"))
	assert.Contains(t, cli.run(0, "bulk", "signal", "input", `{"approved": true}`, "--prefix", "a", "--confirm", "2", "--id", "approve"), "approve completed: 2 done")
	s.requireApproved("a1")
	s.requireApproved("a2")
	again := cli.run(0, "bulk", "signal", "input", `{"approved": false}`, "--prefix", "a", "--yes", "--id", "approve")
	assert.Contains(t, again, "nothing new is done")
	assert.NotContains(t, again, "Started.")
	assert.Contains(t, cli.run(0, "bulk", "pause", "--prefix", "b", "--yes", "--id", "hold"), "bulk resume --paused-by hold")
	assert.Contains(t, cli.run(0, "bulk", "resume", "--paused-by", "hold", "--confirm", "1"), "1 done")
	assert.Regexp(t, `(?m)^approve +signal +completed +2 +0 +2 `, cli.run(0, "bulk", "list"))
	assert.Contains(t, cli.run(0, "bulk", "stop", "approve"), "completed")
	cli.run(0, "bulk", "watch", "approve")
	cli.run(0, "bulk", "delete", "--all", "--yes")
	assert.Equal(t, "1\n", cli.run(0, "count"))
}

func TestExitCodesSayWhatWentWrong(t *testing.T) {
	t.Parallel()
	s := serve(t, withRefusingAgents(t, inMemory()))
	cli := s.terminal()
	assert.Contains(t, cli.run(2, "start", "ApprovalWorkflow", "{tool: deploy}"), "must be JSON")
	assert.Contains(t, cli.run(2, "start", "Nothing"), "ApprovalWorkflow")
	cli.run(3, "describe", "nothing")
	assert.Contains(t, cli.run(7, "start", "ApprovalWorkflow", `{"tool": "deploy", "user_uid": "usr_1"}`, "--uid", "refused", "--wait"), "APPROVAL_NOT_REQUESTED")
	cli.run(4, "cancel", "refused")
	cli.run(5, "list", "--key", "another")
	cli.run(80, "describe")

	s.start(approvalOf("tsk_1"))
	cli.run(0, "cancel", "tsk_1", "--reason", "\x1b[2Jclear\nscreen")
	for _, output := range []string{cli.run(8, "watch", "tsk_1"), cli.run(0, "describe", "tsk_1")} {
		assert.Contains(t, output, `\x1b[2Jclear\nscreen`)
		assert.NotContains(t, output, "\x1b")
	}

	away := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer away.Close()
	assert.Contains(t, cli.run(6, "start", "ApprovalWorkflow", "--url", away.URL), "add --uid run-")
}

func TestWithNoKeyCommandsUseTheAdminPort(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory(), "--hold")
	cli := s.beside()
	for _, uid := range []string{"a1", "a2", "b"} {
		s.start(approvalOf(uid))
	}
	first := decoded[wire.Page](t, cli.run(0, "list", "--prefix", "a", "--limit", "1", "--json"))
	rest := decoded[wire.Page](t, cli.run(0, "list", "--prefix", "a", "--cursor", first.NextCursor, "--json"))
	require.Len(t, rest.Items, 1)
	assert.Equal(t, "a2", rest.Items[0].UID)

	assert.Contains(t, cli.run(10, "operations"), "no worker polls the queue approval")
	assert.Contains(t, s.metrics(), `datalayer_durable_backlog{queue="approval"} 3`)
	cli.run(0, "pause", "b")
	assert.True(t, s.describe("b").Paused)
	cli.run(0, "resume", "b")
	assert.False(t, s.describe("b").Paused)
	cli.run(4, "retry", "b")
	cli.run(0, "fork", "b", "--as", "c")
	assert.Equal(t, "b", s.describe("c").ForkedFrom)
}

func TestAShellCompletesCommandsFlagsAndNames(t *testing.T) {
	t.Parallel()
	for line, completion := range map[string]string{
		"desc": "describe", "list --stat": "--status", "list --status can": "cancelled", "start Appr": "ApprovalWorkflow", "list --queue no": "notebook",
	} {
		assert.Equal(t, completion+"\n", terminal{t, env{"COMP_LINE": "datalayer-durable " + line}}.run(0), line)
	}
	registered, err := exec.Command("bash", "-ec", `eval "$("$0" completion bash)"; complete -p datalayer-durable`, binary).CombinedOutput()
	require.NoError(t, err, "%s", registered)
	assert.Contains(t, string(registered), "-C")
}

func TestAUIDStoredWithSpaceAroundItIsReachedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	e := onPostgres(t)
	s := serve(t, e)
	cli := s.terminal()
	start := func(uid string) string {
		return decoded[wire.Run](t, cli.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", uid, "--json")).UID
	}
	require.Equal(t, "old", start(" old\n"))
	_, err := pgtest.Pool(t).Exec(t.Context(), "UPDATE "+e["DATALAYER_DURABLE_SCHEMA"]+".run SET uid = 'old '")
	require.NoError(t, err)
	assert.Equal(t, "old ", start("old "))
	cli.run(0, "cancel", "old ")
	cli.run(8, "watch", "old ")
}
