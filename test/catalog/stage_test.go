package catalog_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/durable"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// patience bounds every wait. It is far more than any needs, so that a loaded machine fails no test.
const patience = 2 * time.Minute

// The callers whose runs get a task grant, and a temporary key.
const (
	gateway   = "jupyter-mcp-server"
	scheduler = "scheduler"
	person    = "user-1"
)

type object = standin.Object

// stage is one deployment: stand-ins, a worker, and a replica that the test calls. The processes start at the first
// call, so set the fields, and call Platform.UseSolr, before it.
type stage struct {
	*testing.T
	Platform *standin.Platform
	// Configure edits the settings of each process.
	Configure func(*workflows.Settings)
	// Entries, if set, are run beside the catalog's.
	Entries      []*catalog.Entry
	HistoryLimit int
	// Build, if set, edits each worker that starts from now on.
	Build func(*process)

	cluster cluster
	backend api.Backend
	catalog *workflows.Catalog // the replica's
	worker  worker
	logs    logBuffer

	mu          sync.Mutex
	around      around
	invocations []stepcall.Invocation
}

func newStage(t *testing.T, c cluster) *stage {
	s := &stage{T: t, Platform: standin.Start(t), cluster: c}
	t.Cleanup(func() {
		s.holdsNoSecret("the logs", s.logs.String())
		if t.Failed() {
			t.Log("the processes logged:\n" + s.logs.String())
		}
	})
	return s
}

// onEachEngine runs a test once for each engine, in parallel.
func onEachEngine(t *testing.T, test func(s *stage)) {
	eachEngine(t, func(t *testing.T, c cluster) { test(newStage(t, c)) })
}

// onDurableEngines is for a costly test, to which the engine in memory would add nothing.
func onDurableEngines(t *testing.T, test func(s *stage)) {
	t.Parallel()
	for _, engine := range engines[1:] {
		t.Run(engine.name, func(t *testing.T) {
			t.Parallel()
			test(newStage(t, engine.open(t)))
		})
	}
}

// onOneEngine is for behaviour that lies within a step, where the engine plays no part.
func onOneEngine(t *testing.T, test func(s *stage)) {
	t.Parallel()
	test(newStage(t, engines[0].open(t)))
}

// newProcess has a catalog of its own, and so none of another process's credentials.
func (s *stage) newProcess() (process, *workflows.Catalog) {
	settings := workflows.Settings{Platform: s.Platform.Settings()}
	if s.Configure != nil {
		s.Configure(&settings)
	}
	log := slog.New(slog.NewTextHandler(&s.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	built, err := workflows.New(settings, log)
	require.NoError(s, err)
	s.Cleanup(built.Close)
	return process{entries: slices.Concat(built.Entries, s.Entries), log: log, around: s.observe, historyLimit: s.HistoryLimit}, built
}

func (s *stage) observe(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply {
	s.mu.Lock()
	around := s.around
	s.mu.Unlock()
	noted := func() stepcall.Reply {
		s.mu.Lock()
		s.invocations = append(s.invocations, in)
		s.mu.Unlock()
		return invoke()
	}
	if around == nil {
		return noted()
	}
	return around(ctx, in, noted)
}

// Around comes between the engine and every step from now on.
func (s *stage) Around(around around) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.around = around
}

// Invocations is every call of a step of the run so far.
func (s *stage) Invocations(uid string) []stepcall.Invocation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.invocations), func(in stepcall.Invocation) bool { return in.Run.UID != uid })
}

// Replica starts the replica alone, so that what it accepts stays queued until StartWorker.
func (s *stage) Replica() api.Backend {
	if s.backend == nil {
		var p process
		p, s.catalog = s.newProcess()
		s.backend = s.cluster.replica(s.T, p)
	}
	return s.backend
}

// Backend is the replica, with a worker behind it.
func (s *stage) Backend() api.Backend {
	if s.backend == nil {
		s.StartWorker()
	}
	return s.Replica()
}

// Catalog is the replica's, for its clients.
func (s *stage) Catalog() *workflows.Catalog {
	s.Backend()
	return s.catalog
}

// StartWorker starts another worker, and returns the one that was current.
func (s *stage) StartWorker() (previous worker) {
	p, _ := s.newProcess()
	if s.Build != nil {
		s.Build(&p)
	}
	previous, s.worker = s.worker, s.cluster.worker(s.T, p)
	return previous
}

// Crash kills the worker and starts another.
func (s *stage) Crash() {
	s.worker.crash()
	s.StartWorker()
}

func newUID() string { return "tsk_" + rand.Text() }

func (s *stage) encode(value any) json.RawMessage {
	encoded, err := json.Marshal(value)
	require.NoError(s, err)
	return encoded
}

// TryStart returns the engine's answer as it is.
func (s *stage) TryStart(caller, workflow, uid string, arguments any) (wire.Run, error) {
	return s.Backend().Start(s.Context(), api.StartRequest{
		Origin: api.Origin{Caller: caller, Labels: map[string]string{}}, Workflow: workflow, UID: uid, Arguments: s.encode(arguments),
	})
}

// Start starts a run under a new uid, which it returns.
func (s *stage) Start(caller, workflow string, arguments any) string {
	s.Helper()
	run, err := s.TryStart(caller, workflow, newUID(), arguments)
	require.NoError(s, err)
	return run.UID
}

// Signal sends a signal.
func (s *stage) Signal(uid, name string, payload any) error {
	return s.Backend().Signal(s.Context(), api.SignalRequest{Origin: api.Origin{Caller: gateway}, UID: uid, Name: name, Payload: s.encode(payload)})
}

// Cancel cancels with the reason "no longer wanted".
func (s *stage) Cancel(uid string) (wire.Ack, error) {
	return s.Backend().Cancel(s.Context(), api.CancelRequest{Origin: api.Origin{Caller: gateway}, UID: uid, Reason: "no longer wanted"})
}

// Describe reads a run that must exist.
func (s *stage) Describe(uid string) wire.Run {
	s.Helper()
	run, err := s.Backend().Describe(s.Context(), uid)
	require.NoError(s, err)
	return run
}

// Eventually waits until a condition holds.
func (s *stage) Eventually(what string, holds func() bool) {
	s.Helper()
	deadline := time.Now().Add(patience)
	for pause := 2 * time.Millisecond; !holds(); pause = min(2*pause, 40*time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "gave up waiting until %s", what)
		time.Sleep(pause)
	}
}

// waitsIn reports whether the run is waiting in the step.
func waitsIn(run wire.Run, step string) bool {
	return slices.ContainsFunc(run.Steps, func(s wire.Step) bool { return s.Name == step && s.Status == wire.Waiting })
}

// UntilWaiting waits until the run waits in a step.
func (s *stage) UntilWaiting(uid, step string) (run wire.Run) {
	s.Helper()
	s.Eventually(uid+" waits in "+step, func() bool {
		run = s.Describe(uid)
		require.False(s, run.Status.Ended(), "the run is %s: %v", run.Status, run.Error)
		return run.Status == wire.Waiting && waitsIn(run, step)
	})
	return run
}

// UntilEnded waits for the run's end, which must be the one given.
func (s *stage) UntilEnded(uid string, status wire.Status) (run wire.Run) {
	s.Helper()
	s.Eventually(uid+" ends", func() bool {
		run = s.Describe(uid)
		return run.Status.Ended()
	})
	require.Equal(s, status, run.Status, "error: %v", run.Error)
	return run
}

// UntilFailed waits for the run to fail with a code, and returns the message.
func (s *stage) UntilFailed(uid, code string) string {
	s.Helper()
	run := s.UntilEnded(uid, wire.Failed)
	require.Equal(s, code, run.Error.Code, run.Error.Message)
	return run.Error.Message
}

// decoded reads JSON that must fit a T.
func decoded[T any](t testing.TB, raw []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(raw, &value), "%s", raw)
	return value
}

// statusOf is the HTTP status that the API would give a backend's error.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return refusal.Status
	}
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, durable.ErrEnded), errors.Is(err, durable.ErrSignalClosed), errors.Is(err, durable.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, durable.ErrNotFound):
		return http.StatusNotFound
	default:
		return http.StatusInternalServerError
	}
}

// holdsNoSecret searches text for every credential of the stage.
func (s *stage) holdsNoSecret(what, text string) {
	s.Helper()
	for _, secret := range s.Platform.Secrets() {
		assert.False(s, strings.Contains(text, secret), "%s is in %s", secret, what)
	}
}

type logBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
