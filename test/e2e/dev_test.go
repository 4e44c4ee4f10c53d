package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func dev(t *testing.T, dataDir string) server {
	t.Helper()
	p := launch(t, nil, "dev", "--port", "0", "--data-dir", dataDir)
	return listening(p).as("X-API-Key", p.awaitOutput(`KEY=(\S+)\n`))
}

func TestDevKeepsItsRunsAndItsKeyThroughAKillAndAStop(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	first := dev(t, dataDir)
	assert.Contains(t, first.url, "//127.0.0.1:")
	assert.Contains(t, first.fetch(first.awaitOutput(`The console is at (\S+)\n`)), "<title>Durable</title>")
	first.start(approvalOf("tsk_1"))
	first.await("tsk_1", wire.Waiting)

	rival := launch(t, nil, "dev", "--port", "0", "--data-dir", dataDir)
	assert.Equal(t, 1, rival.exitCode())
	assert.Contains(t, rival.output(), "in use by another process")

	first.kill()
	second := dev(t, dataDir)
	assert.Equal(t, first.header, second.header)
	assert.Equal(t, first.awaitOutput(`/#token=(\S+)\n`), second.awaitOutput(`/#token=(\S+)\n`), "the console stays signed in")
	assert.Equal(t, second.awaitOutput(`The console is at (\S+\n)`), second.beside().run(0, "link"))
	second.approve("tsk_1")
	second.requireApproved("tsk_1")
	second.terminate()
	require.Zero(t, second.exitCode())
	assert.NoFileExists(t, dataDir+"/postgres/data/postmaster.pid", "PostgreSQL stops with dev")

	third := dev(t, dataDir)
	third.requireApproved("tsk_1")

	// The banner's commands work as printed.
	commands := regexp.MustCompile(`(?m)^  (export|curl) .*$`).FindAllString(third.output(), -1)
	printed, err := exec.Command("sh", "-ec", strings.Join(commands, "\n")).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	assert.Contains(t, string(printed), `"status":"completed"`)
	third.requireApproved("demo")
	third.terminate()
	require.Zero(t, third.exitCode())
}

func TestDevRefusesToListenBeyondLoopback(t *testing.T) {
	t.Parallel()
	p := launch(t, env{"DATALAYER_DURABLE_BIND": "0.0.0.0"}, "dev")
	assert.Equal(t, 1, p.exitCode())
	assert.Contains(t, p.output(), "loopback only")
}
