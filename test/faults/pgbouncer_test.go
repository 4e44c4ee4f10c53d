package faults_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

// With fewer server connections than clients, each transaction is likely to get another session.
const bouncerConfig = `[databases]
postgres = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 12
server_round_robin = 1
max_client_conn = 200
log_connections = 0
log_disconnections = 0
`

func findPgBouncer(t *testing.T) string {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const absent = "PgBouncer is not installed: apt-get install pgbouncer, or brew install pgbouncer"
	if inCI, _ := strconv.ParseBool(os.Getenv("CI")); inCI {
		t.Fatal(absent)
	}
	t.Skip(absent)
	return ""
}

// startPgBouncer returns the URL of a pooler in transaction mode.
func startPgBouncer(t *testing.T, program string, serverPort int) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := free.Addr().(*net.TCPAddr).Port
	require.NoError(t, free.Close())
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, bouncerConfig, serverPort, port), 0o600))

	// The shell ends it when its input closes, which it does even if the test is killed.
	cmd := exec.Command("/bin/sh", "-c", `"$@" & read _; kill -KILL $!; wait`, "sh", program, config)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody") // It refuses to stay root.
	}
	var log strings.Builder
	cmd.Stderr = &log
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = input.Close(), cmd.Wait()
		if t.Failed() {
			t.Logf("PgBouncer's log:\n%.4000s", log.String())
		}
	})

	// Before 1.21 it can't carry prepared statements from one session to another.
	url := fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable&default_query_exec_mode=exec", port)
	pool := pgtest.PoolAt(t, url)
	require.Eventually(t, func() bool { return pool.Ping(t.Context()) == nil }, patience, poll)
	return url
}

func TestTheMixedLoadAndARecoveryWorkThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	program, database := findPgBouncer(t), newDatabase(t)
	sessions := newLink(t, database)
	s := newSiteAt(t, database, startPgBouncer(t, program, sessions.Port()), true)
	doomed := s.worker("doomed")
	s.occupy(doomed, workload.Step)
	survivor := s.worker("survivor")
	survivor.OpenGate()
	s.callFromAny(doomed, survivor)
	s.loadAround(160, doomed.Kill)
	assert.Positive(t, s.check().Recoveries)
	assert.Positive(t, sessions.Count(proxy.All))
	assert.Zero(t, sessions.Count(proxy.Listening("")), "a pooled session that listens sends its notices to other clients")
}
