package ops

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

var removeBinary = func() {}

var binary = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "ops-")
	if err != nil {
		return "", err
	}
	removeBinary = func() { _ = os.RemoveAll(dir) }
	path := filepath.Join(dir, "datalayer-durable")
	if output, err := exec.Command("go", "build", "-o", path, "../../cmd/datalayer-durable").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// machine runs the program as one user, who has no other server.
type machine struct {
	t   *testing.T
	env []string
}

func newMachine(t *testing.T, env ...string) machine {
	return machine{t, append(env, "DATALAYER_DURABLE_RUNTIME_DIR="+t.TempDir(), "DATALAYER_DURABLE_ADMIN_PORT=0")}
}

func (m machine) command(args ...string) *exec.Cmd {
	path, err := binary()
	require.NoError(m.t, err)
	command := exec.CommandContext(m.t.Context(), path, args...)
	command.Env = m.env
	return command
}

// run returns what a command printed, once it has exited with the code.
func (m machine) run(code int, args ...string) string {
	m.t.Helper()
	command := m.command(args...)
	output, _ := command.CombinedOutput()
	require.Equal(m.t, code, command.ProcessState.ExitCode(), "%s", output)
	return strings.TrimSpace(string(output))
}

// launch starts a server, which lasts as long as the test, and returns the first match of a pattern in what it prints.
func (m machine) launch(pattern string, args ...string) string {
	m.t.Helper()
	command := m.command(args...)
	output, err := command.StdoutPipe()
	require.NoError(m.t, err)
	command.Stderr = command.Stdout
	require.NoError(m.t, command.Start())
	m.t.Cleanup(func() { _ = command.Wait() })
	var printed []string
	for lines := bufio.NewScanner(output); lines.Scan(); printed = append(printed, lines.Text()) {
		if match := regexp.MustCompile(pattern).FindString(lines.Text()); match != "" {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return match
		}
	}
	require.FailNow(m.t, "the server exited", printed)
	return ""
}

// serveCatalog starts the server, and returns the link to its console.
func serveCatalog(t *testing.T, env ...string) (machine, string) {
	m := newMachine(t, append(env, "DATALAYER_DURABLE_BIND=127.0.0.1", "DATALAYER_DURABLE_PORT=0", "DATALAYER_DURABLE_PROJECTION=none")...)
	m.launch("serving the API", "serve")
	return m, m.run(0, "link")
}

func onPostgres(t *testing.T) []string {
	return []string{"DATALAYER_DURABLE_DATABASE_URL=" + pgtest.URL(t), "DATALAYER_DURABLE_SCHEMA=" + pgtest.Schema(t)}
}

func TestOnlyTheLinkOrItsTokenSignsABrowserIn(t *testing.T) {
	t.Parallel()
	b := newTab(t)
	m, link := serveCatalog(t, "DATALAYER_DURABLE_ENGINE=none")
	m.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", "demo")
	address, token, _ := strings.Cut(link, "#token=")

	b.open(address + "#/run?uid=demo")
	b.shows("#sign-in", "datalayer-durable link")
	b.fill("[name=token]", "another")
	b.click("#sign-in [type=submit]")
	b.shows("#sign-in", "not accepted")
	b.isLegible("sign-in")
	b.fill("[name=token]", " "+token+" ")
	b.click("#sign-in [type=submit]")
	b.shows("#why", "the signal input")

	read[bool](b, `(localStorage.clear(), true)`)
	b.open(link)
	b.lists(uids, "demo")
	assert.NotContains(t, read[string](b, `location.href + document.cookie`), token)
	b.open(address)
	b.lists(uids, "demo")
}

func TestTheCatalogIsOperatedOnEitherEngine(t *testing.T) {
	t.Parallel()
	for engine, env := range map[string]func(*testing.T) []string{
		"postgres": onPostgres,
		"temporal": func(t *testing.T) []string {
			at := temporaltest.Shared(t).Namespace(t).Settings
			return []string{"DATALAYER_DURABLE_ENGINE=temporal", "DATALAYER_TEMPORAL_ADDRESS=" + at.Address, "DATALAYER_TEMPORAL_NAMESPACE=" + at.Namespace}
		},
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			b := newTab(t)
			agents := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
			m, link := serveCatalog(t, append(env(t), "DATALAYER_DURABLE_QUEUES=approval", "DATALAYER_DURABLE_APPLICATION_VERSION=v1",
				"DATALAYER_AI_AGENTS_URL="+agents, "DATALAYER_AI_AGENTS_API_KEY=key")...)
			m.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", "unwanted", "--label", "customer:ann")
			m.run(7, "start", "ApprovalWorkflow", `{"tool": "deploy", "user_uid": "usr_1"}`, "--uid", "refused", "--wait")

			b.open(link)
			b.click("[name=start-a-run]")
			b.fill("dialog [name=workflow]", "ApprovalWorkflow")
			b.fill("dialog [name=task_uid]", "demo")
			b.fill(key("tool"), "deploy")
			b.isLegible("start-on-" + engine)
			b.confirm()
			b.shows("#why", "the signal input")
			b.click("[name=signal]")
			b.fill(key("approved"), "true")
			b.confirm()
			b.shows("#values", `"decision": "approved"`)
			b.shows("#doings", "adminstarted", "adminsent the signal input")

			b.turnTo("executors")
			b.shows("#versions", "v11 open run")
			b.click("#versions a")
			b.lists(uids, "unwanted")
			b.click("[name=act-on-all]")
			b.lists("dialog [name=action] option", map[string][]string{
				"postgres": {"pause", "resume", "signal", "cancel", "terminate"}, "temporal": {"signal", "cancel", "terminate"},
			}[engine]...)
			b.fill("dialog [name=action]", "cancel")
			b.lists("dialog [type=submit]", "Cancel 1 run")
			b.fill("dialog [name=reason]", "a mistake")
			b.confirm()
			b.shows(".bulk", "completed", "Done1")
			b.turnTo("run?uid=unwanted")
			b.shows("#why", "Cancelled by admin", "a mistake")

			b.turnTo("runs")
			b.shows("#counts", "3 runs", "completed 1", "failed 1", "cancelled 1")
			for filter, found := range map[string][]string{
				"label=customer:ann": {"unwanted"}, "error_code=APPROVAL_NOT_REQUESTED": {"refused"}, "uid_contains=em": {"demo"},
				"created_before=1h": nil, "ended_after=1h&status=completed": {"demo"},
			} {
				b.turnTo("runs?" + filter)
				b.lists(uids, found...)
				b.lists("[aria-busy=true], .problem")
			}
			b.turnTo("runs")
			b.shows("#counts", "3 runs")
			b.click("#counts .failed")
			b.lists(uids, "refused")
			b.click(uids + " a")
			b.shows("#why", "APPROVAL_NOT_REQUESTED")
			b.lists("#actions button, .problem", map[string][]string{"postgres": {"Fork", "Delete"}, "temporal": {"Delete"}}[engine]...)
			b.click("nav a[href$=failures]")
			b.shows("#failed", "APPROVAL_NOT_REQUESTED1 run")
			b.lists("[name=retry-all]")
			b.click("#failed small a")
			b.click("[name=delete]")
			b.confirm()
			b.lists(uids, "unwanted", "demo")

			inBulk := func(uid, action, verb string, fill func()) {
				b.turnTo("runs?task_uid=" + uid)
				b.lists(uids, uid)
				b.click("[name=act-on-all]")
				b.fill("dialog [name=action]", action)
				fill()
				b.lists("dialog [type=submit]", verb)
				b.confirm()
				b.shows(".bulk", verb+"completed", "Done1")
			}
			for _, uid := range []string{"to-signal", "to-terminate"} {
				m.run(0, "start", "ApprovalWorkflow", `{"tool": "deploy"}`, "--uid", uid)
			}
			inBulk("to-signal", "signal", "Signal 1 run", func() {
				b.fill("dialog [name=name]", "input")
				b.fill("dialog [name=payload]", `{"approved": true}`)
			})
			m.run(0, "watch", "to-signal")
			inBulk("to-terminate", "terminate", "Terminate 1 run", func() {})
			m.run(8, "watch", "to-terminate")
			inBulk("demo", "delete", "Delete 1 run", func() {})
			if engine == "postgres" {
				return
			}
			b.turnTo("runs?key=acme")
			b.shows(".problem", "by key")
			b.lists(uids)
			b.click("nav a[href$=schedules]")
			b.shows("#schedules", "This engine has no schedules")
			b.click("nav a[href$=queues]")
			b.shows("#queues", "approval", "does not measure throughput")
		})
	}
}

func consoleOf(t *testing.T, r *rig.Rig) (machine, string) {
	m := newMachine(t)
	return m, m.launch(`http://\S+#token=\S+`, "console", "--database-url", pgtest.URL(t), "--schema", r.Schema)
}

func TestTheConsoleCommandOperatesAnyProgramsDatabase(t *testing.T) {
	t.Parallel()
	b, r := newTab(t), rig.Postgres(t)
	r.Node(durable.Config{Workflows: []durable.Handler{billing}, Version: "v7"})
	m, link := consoleOf(t, r)

	elsewhere := newMachine(t)
	operations := elsewhere.run(0, "operations", "--url", link)
	assert.Regexp(t, `(?m)^Version +v7\n(.*\n)*Serving +yes$`, operations)
	assert.NotContains(t, operations, "takes no work")
	address, token, _ := strings.Cut(strings.TrimPrefix(link, "http://"), "/#token=")
	elsewhere.run(0, "list", "--url", address, "--token", token)

	assert.Contains(t, m.run(2, "start", "Bill", `{"customer": 7, "cents": 1}`), "customer")
	m.run(0, "start", "bill", `{"customer": "ann", "cents": 1}`, "--uid", "b1")
	m.run(0, "start", "bill", `{"customer": "cy", "cents": 1}`, "--uid", "b2")
	b.open(link)
	b.click(uids + " a")
	b.click("[name=signal]")
	b.fill(key("customer"), "bob")
	b.fill(key("cents"), "2")
	b.confirm()
	assert.Contains(t, m.run(0, "watch", "b1"), `"customer":"bob"`)

	b.click("#summary a")
	b.click("[name=act-on-all]")
	b.fill("dialog [name=action]", "cancel")
	b.lists("dialog [type=submit]", "Cancel 1 run")
	b.confirm()
	m.run(8, "watch", "b2")
}

func TestTheConsoleCommandSaysThatValuesAreEncrypted(t *testing.T) {
	t.Parallel()
	b, r := newTab(t), rig.Postgres(t)
	codec, err := durable.NewAESCodec(make([]byte, 32))
	require.NoError(t, err)
	worker := r.Node(durable.Config{Codec: codec, Workflows: []durable.Handler{
		chatting, pack.Handle(func(_ durable.Context, item string) (string, error) { return item, nil }),
	}})
	_, err = chat.Start(t.Context(), worker.Client, "c", 0)
	require.NoError(t, err)
	require.NoError(t, word.Send(t.Context(), worker.Client, "c", "a secret"))
	m, link := consoleOf(t, r)

	b.open(link)
	b.shows("#encrypted", "Values are encrypted")
	b.click(uids + " a")
	b.shows("#values", "Encrypted.")
	b.shows("#state", "encrypted")
	b.shows("#stream", "encrypted")
	b.lists("#actions button", "Pause", "Fork", "Cancel", "Terminate")
	b.isLegible("encrypted")
	assert.Regexp(t, `(?m)^Arguments +\(encrypted\)$`, m.run(0, "describe", "c"))
	m.run(4, "signal", "c", "word", `"in clear"`)
	m.run(0, "cancel", "c")
	b.lists("#status .badge", "cancelled")
	assert.NotContains(t, read[string](b, `document.body.textContent`), "BAD_VALUE")

	packed, err := pack.Start(t.Context(), worker.Client, "p", "a secret")
	require.NoError(t, err)
	rig.Result(r, packed)
	assert.Regexp(t, `\n\(encrypted\)$`, m.run(0, "watch", "p"))

	_, err = chat.Start(t.Context(), worker.Client, "d", 0)
	require.NoError(t, err)
	worker.Stop(t.Context())
	assert.Contains(t, m.run(2, "bulk", "signal", "word", `"in clear"`, "--uid", "d", "--yes"), "no live worker")
}

func TestTheConsoleCommandCarriesOnABulkActionWhileNoWorkerIsAlive(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	for _, uid := range []string{"a", "b", "c"} {
		rig.Start(r, pack, uid, "box")
	}
	first := r.Node(durable.Config{})
	bulk, err := first.StartBulk(t.Context(), durable.Filter{Workflow: pack.Name}, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 1}, 3)
	require.NoError(t, err)
	first.Stop(t.Context())
	m, _ := consoleOf(t, r)
	assert.Contains(t, m.run(0, "bulk", "watch", bulk.ID, "--timeout", "90"), "3 done")
}

func TestTheConsoleCommandNeverMigrates(t *testing.T) {
	t.Parallel()
	r, m := rig.Postgres(t), newMachine(t)
	refusal := func() string { return m.run(1, "console", "--database-url", pgtest.URL(t), "--schema", r.Schema) }
	count := func(query string, args ...any) (rows int) {
		require.NoError(t, r.Pool.QueryRow(t.Context(), query, args...).Scan(&rows))
		return rows
	}
	assert.Contains(t, m.run(1, "console"), "--database-url is not set")
	assert.Contains(t, refusal(), "no runs in the schema")
	assert.Zero(t, count("SELECT count(*) FROM pg_tables WHERE schemaname = $1", r.Schema))

	require.NoError(t, durable.Migrate(t.Context(), r.Pool, r.Schema))
	_, err := r.Pool.Exec(t.Context(), "DELETE FROM "+r.Schema+".migration WHERE version > 1")
	require.NoError(t, err)
	assert.Contains(t, refusal(), "is at version 1")
	assert.Equal(t, 1, count("SELECT max(version) FROM "+r.Schema+".migration"))
}
