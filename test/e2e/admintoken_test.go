package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const runtimeDir = "DATALAYER_DURABLE_RUNTIME_DIR"

func TestWithoutItsTokenTheAdminPortGivesOnlyMetricsAndThePage(t *testing.T) {
	t.Parallel()
	s := serve(t, inMemory())
	s.start(approvalOf("tsk_1"))
	stranger := s.aside("the admin port")
	for _, caller := range []server{stranger, stranger.as("Authorization", "Bearer another"), stranger.as("X-API-Key", gatewayKey)} {
		for _, root := range []string{"", wire.Prefix + "/v1"} {
			assert.Contains(t, expect[wire.Problem](caller, http.StatusUnauthorized, http.MethodGet, root+"/workflows", "").Detail, "datalayer-durable link")
			for _, verb := range []string{"signal", "cancel", "resume", "fork"} {
				assert.Equal(t, http.StatusUnauthorized, caller.status(http.MethodPost, root+"/workflows/tsk_1/"+verb, `{"name": "input", "payload": {"approved": true}}`))
			}
		}
	}
	assert.Empty(t, s.describe("tsk_1").Signals)
	assert.Contains(t, stranger.fetch(stranger.url+"/metrics"), "durable_runs_total")
	assert.Contains(t, stranger.fetch(stranger.url+"/"), "<title>")

	otherUser := terminal{t, s.beside().env.with(env{runtimeDir: t.TempDir()})}
	assert.Contains(t, otherUser.run(5, "list"), "needs its token")
	assert.Contains(t, otherUser.run(1, "link"), "as its user")
	token := strings.TrimSpace(s.beside().run(0, "link", "--token"))
	otherUser.run(0, "list", "--url", stranger.url, "--token", token)
	assert.NotContains(t, s.output(), token)
}

func TestCommandsFindTheTokenInAPrivateFileThroughARestart(t *testing.T) {
	t.Parallel()
	cli := terminal{t, env{runtimeDir: t.TempDir()}}
	e := onPostgres(t).with(cli.env)
	first := serve(t, e)
	first.start(approvalOf("tsk_1"))
	files, err := filepath.Glob(cli.env[runtimeDir] + "/*/*")
	require.NoError(t, err)
	require.Len(t, files, 1)
	info, err := os.Stat(files[0])
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	link := cli.run(0, "link")
	cli.run(0, "list", "--url", strings.Replace(first.aside("the admin port").url, "127.0.0.1", "localhost", 1))
	watch := launch(t, cli.env, "watch", "tsk_1")
	watch.awaitOutput(`waiting for signal input`)
	first.kill()
	second := serve(t, e.with(first.beside().env))
	assert.NotEqual(t, link, cli.run(0, "link"))
	second.approve("tsk_1")
	assert.Zero(t, watch.exitCode())

	serve(t, inMemory().with(cli.env))
	assert.Contains(t, cli.run(2, "list"), "choose one with DATALAYER_DURABLE_ADMIN_PORT")
	second.terminate()
	require.Zero(t, second.exitCode())
	assert.NoFileExists(t, files[0])
}

func TestTheTokenIsNotKeptInAFolderThatOthersCanChange(t *testing.T) {
	t.Parallel()
	e := env{runtimeDir: t.TempDir()}
	folder := filepath.Join(e[runtimeDir], "datalayer-durable-"+strconv.Itoa(os.Getuid()))
	require.NoError(t, os.Mkdir(folder, 0o700))
	require.NoError(t, os.Chmod(folder, 0o777))
	s := serve(t, inMemory().with(e))
	assert.Contains(t, s.output(), runtimeDir)
	assert.Equal(t, http.StatusUnauthorized, s.aside("the admin port").status(http.MethodGet, "/workflows", ""))
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, left)
}
