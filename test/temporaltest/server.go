// Package temporaltest runs a real Temporal server for tests. Call platform.Stop from TestMain to end it.
package temporaltest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/test/platform"
)

const patience = 2 * time.Minute

// Server is a `temporal server start-dev`, which keeps everything in memory.
type Server struct {
	Address string
	client  client.Client
}

// quick keeps tests from waiting on the server's clocks and rate limits.
var quick = []string{
	`history.timerProcessorMaxTimeShift="10ms"`,
	// The server has one shard, and each shard reads its queues only twenty times a second by default.
	`history.transferProcessorMaxPollRPS=1000`, `history.timerProcessorMaxPollRPS=1000`,
	// A deletion waits until the run's ending is acknowledged, which by default is done twice a minute.
	`history.transferProcessorUpdateAckInterval="500ms"`,
	`system.namespaceCacheRefreshInterval="200ms"`,
	`frontend.rps=100000`, `frontend.namespaceRPS=100000`, `frontend.namespaceRPS.visibility=100000`,
	`frontend.rps.namespaceReplicationInducingAPIs=100000`, `frontend.namespaceRPS.namespaceReplicationInducingAPIs=100000`,
	`matching.numTaskqueueReadPartitions=1`, `matching.numTaskqueueWritePartitions=1`,
}

var shared struct {
	sync.Once
	server *Server
	err    error
}

// Shared returns the test binary's server, which starts at the first call.
func Shared(t testing.TB) *Server {
	t.Helper()
	program := find(t)
	shared.Do(func() { shared.server, shared.err = start(program, quick) })
	require.NoError(t, shared.err)
	return shared.server
}

// Start starts a server with Temporal's defaults, but for the dynamic configuration given as KEY=JSON.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	server, err := start(find(t), config)
	require.NoError(t, err)
	return server
}

func find(t testing.TB) string {
	t.Helper()
	return platform.FindProgram(t, "temporal", "temporalio-cli")
}

func start(program string, config []string) (*Server, error) {
	port := strconv.Itoa(platform.FreePort())
	args := []string{"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--log-level", "error"}
	for _, value := range append([]string{"frontend.enableServerVersionCheck=false"}, config...) {
		args = append(args, "--dynamic-config-value", value)
	}
	s := &Server{Address: "127.0.0.1:" + port}
	_, err := platform.StartProgram(func(string) *exec.Cmd { return exec.Command(program, args...) }, func(ctx context.Context) (err error) {
		s.client, err = client.DialContext(ctx, s.options("default"))
		return err
	})
	return s, err
}

func (s *Server) options(namespace string) client.Options {
	return client.Options{HostPort: s.Address, Namespace: namespace, Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))}
}

// Namespace is one test's own part of a server.
type Namespace struct {
	Settings temporal.Settings
	// Client is Temporal's own, as an operator has it.
	Client client.Client
}

// Namespace creates a namespace.
func (s *Server) Namespace(t testing.TB) *Namespace {
	t.Helper()
	n := s.MissingNamespace(t)
	n.Create(t)
	return n
}

// MissingNamespace names a namespace that doesn't exist until its Create is called.
func (s *Server) MissingNamespace(t testing.TB) *Namespace {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text())
	operator, err := client.NewClientFromExisting(s.client, s.options(name))
	require.NoError(t, err)
	t.Cleanup(operator.Close)
	return &Namespace{Settings: temporal.Settings{Address: s.Address, Namespace: name}, Client: operator}
}

// Create registers the namespace, and waits until it can be used.
func (n *Namespace) Create(t testing.TB) {
	t.Helper()
	_, err := n.Client.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: n.Settings.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := n.Client.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{})
		return err == nil
	}, patience, 20*time.Millisecond)
}

// Dump is every history in the namespace as text, with the payloads that are not compressed.
func (n *Namespace) Dump(t testing.TB) string {
	t.Helper()
	var dump strings.Builder
	for request := (&workflowservice.ListWorkflowExecutionsRequest{}); ; {
		page, err := n.Client.ListWorkflow(t.Context(), request)
		require.NoError(t, err)
		for _, info := range page.Executions {
			events := n.Client.GetWorkflowHistory(t.Context(), info.Execution.WorkflowId, info.Execution.RunId, false, 0)
			for events.HasNext() {
				event, err := events.Next()
				require.NoError(t, err)
				stored, err := event.Marshal()
				require.NoError(t, err)
				fmt.Fprintf(&dump, "%s\n", stored)
			}
		}
		if request.NextPageToken = page.NextPageToken; len(page.NextPageToken) == 0 {
			return dump.String()
		}
	}
}
