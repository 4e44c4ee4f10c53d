// Package e2e tests the built binary, over HTTP and with signals.
package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const (
	patience   = time.Minute
	tick       = 20 * time.Millisecond
	gatewayKey = "gateway-key"
)

var binary string

func TestMain(m *testing.M) {
	if bank := os.Getenv(bankVariable); bank != "" {
		panic(runShop(bank))
	}
	dir, err := os.MkdirTemp("", "e2e-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "datalayer-durable")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/datalayer-durable").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build the binary: %v\n%s", err, output))
	}
	defer standin.Stop()
	pgtest.Main(m)
}

type env map[string]string

func (e env) with(changes env) env {
	merged := maps.Clone(e)
	maps.Copy(merged, changes)
	return merged
}

// withoutDatabase is a working environment but for the choice of engine.
func withoutDatabase() env {
	return env{
		"DATALAYER_DURABLE_BIND": "127.0.0.1", "DATALAYER_DURABLE_PORT": "0", "DATALAYER_DURABLE_PROJECTION": "none",
		"DATALAYER_DURABLE_HEARTBEAT_SECONDS": "0.5", "DATALAYER_DURABLE_DEAD_AFTER_SECONDS": "3",
		"DATALAYER_MCP_SERVER_API_KEY": gatewayKey, "DATALAYER_DURABLE_ADMIN_PORT": "0",
	}
}

func inMemory() env { return withoutDatabase().with(env{"DATALAYER_DURABLE_ENGINE": "none"}) }

// onPostgres is a working environment with a schema of the test's own.
func onPostgres(t *testing.T) env {
	return withoutDatabase().with(env{"DATALAYER_DURABLE_DATABASE_URL": pgtest.URL(t), "DATALAYER_DURABLE_SCHEMA": pgtest.Schema(t)})
}

// process is a program, running outside the checkout with no environment but the one given.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	buffer bytes.Buffer
}

func launch(t *testing.T, e env, args ...string) *process {
	t.Helper()
	return launchProgram(t, binary, e, args...)
}

func launchProgram(t *testing.T, program string, e env, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = t.TempDir(), p, p, standin.EndWithParent()
	p.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "DATALAYER_DURABLE_RUNTIME_DIR=" + filepath.Dir(binary)}
	for name, value := range e {
		p.cmd.Env = append(p.cmd.Env, name+"="+value)
	}
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("output of %v:\n%s", args, p.output())
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.Write(text)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.String()
}

func (p *process) lines() int { return strings.Count(p.output(), "\n") }

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// awaitOutput returns the first group of pattern once the process has printed it.
func (p *process) awaitOutput(pattern string) string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	require.Eventually(p.t, func() bool { return !p.alive() || wanted.MatchString(p.output()) }, patience, tick, "no %s", pattern)
	match := wanted.FindStringSubmatch(p.output())
	require.NotNil(p.t, match, "the process exited without printing %s", pattern)
	return match[min(1, len(match)-1)]
}

func (p *process) terminate() { require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		require.FailNow(p.t, "the process is still running")
	}
	return p.cmd.ProcessState.ExitCode()
}
