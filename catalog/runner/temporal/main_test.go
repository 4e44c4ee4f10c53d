package temporal_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

const (
	patience = 2 * time.Minute
	queue    = "work"
	name     = "TestWorkflow"
)

var silent = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the default of one for each core is too few. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	code := pgtest.Main(m)
	platform.Stop()
	os.Exit(code)
}

type arguments struct {
	Text  string       `json:"text,omitempty" catalog:"verbatim"`
	Until catalog.Time `json:"until,omitzero"`
}

type step = catalog.Step[arguments]

var (
	decision = catalog.Signal[json.RawMessage]{Name: "decision", Once: true}
	note     = catalog.Signal[json.RawMessage]{Name: "note"}
)

// workflow takes a decision until the time in its arguments, and any number of notes.
func workflow(steps ...step) *catalog.Entry {
	return catalog.Workflow[arguments]{
		Name: name, Queue: queue, Signals: []catalog.AnySignal{decision, note}, Steps: steps,
		SignalDeadline: func(signal string, _ catalog.Run, args arguments) time.Time {
			if signal == decision.Name {
				return args.Until.Time
			}
			return time.Time{}
		},
	}.Entry()
}

// decide makes the decision the run's result, or "timed out".
var decide = step{Name: "decide", Run: func(_ context.Context, call *catalog.Call, args arguments) (catalog.Answer, error) {
	switch {
	case call.Woke.Signal != "":
		return catalog.Result(call.Woke.Payload)
	case call.Woke.Timer:
		return catalog.Result("timed out")
	default:
		return catalog.Await(catalog.Wait{Signals: []string{decision.Name}, Until: args.Until.Time})
	}
}}

func answering(name string, value any) step {
	return step{Name: name, Run: func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) { return catalog.Result(value) }}
}

// latch is a step that says when it has begun, and holds until it is released or its context ends.
type latch struct {
	begun, released chan struct{}
	once            sync.Once
}

func newLatch() *latch { return &latch{begun: make(chan struct{}), released: make(chan struct{})} }

func (l *latch) run(ctx context.Context, _ *catalog.Call, _ arguments) (catalog.Answer, error) {
	l.once.Do(func() { close(l.begun) })
	select {
	case <-l.released:
		return catalog.Done("released")
	case <-ctx.Done():
		return catalog.Fail(ctx.Err())
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "gave up waiting")
	}
	return value
}

// caller asks one backend.
type caller struct {
	testing.TB
	api.Backend
}

// site is a namespace, and a process there that answers and runs nothing.
type site struct {
	caller
	*temporaltest.Namespace
	entry *catalog.Entry
}

func newSite(t *testing.T, steps ...step) *site {
	t.Parallel()
	return siteIn(t, temporaltest.Shared(t).Namespace(t), workflow(steps...))
}

func siteIn(t testing.TB, namespace *temporaltest.Namespace, entry *catalog.Entry) *site {
	s := &site{caller: caller{TB: t}, Namespace: namespace, entry: entry}
	s.Backend = s.worker(temporal.Config{Queues: map[string]int{}}).Backend()
	return s
}

// worker starts a process, which unless config says otherwise runs the site's workflow.
func (s *site) worker(config temporal.Config) *temporaltest.Node {
	if config.Entries == nil {
		config.Entries = []*catalog.Entry{s.entry}
	}
	if config.Queues == nil {
		config.Queues = map[string]int{queue: 16}
	}
	if config.CallTimeout == 0 {
		config.CallTimeout = patience
	}
	config.Name, config.Logger = cmp.Or(config.Name, "worker"), silent
	return s.Node(s.TB, config)
}

func (s *site) callerOf(node *temporaltest.Node) caller { return caller{s.TB, node.Backend()} }

func (c caller) encode(value any) json.RawMessage {
	raw, err := json.Marshal(value)
	require.NoError(c, err)
	return raw
}

func (c caller) tryStart(uid string, args arguments) (wire.Run, error) {
	return c.Start(c.Context(), api.StartRequest{Origin: api.Origin{Caller: "starter"}, Workflow: name, UID: uid, Arguments: c.encode(args)})
}

func (c caller) start(uid string) {
	c.Helper()
	_, err := c.tryStart(uid, arguments{})
	require.NoError(c, err)
}

func (c caller) signal(uid, signal string, payload any, key string) error {
	return c.Signal(c.Context(), api.SignalRequest{
		Origin: api.Origin{Caller: "sender"}, UID: uid, Name: signal, Payload: c.encode(payload), IdempotencyKey: key,
	})
}

func (c caller) cancel(uid string) error {
	_, err := c.Cancel(c.Context(), api.CancelRequest{Origin: api.Origin{Caller: "canceller"}, UID: uid, Reason: "not wanted"})
	return err
}

func (c caller) describe(uid string) wire.Run {
	c.Helper()
	run, err := c.Describe(c.Context(), uid)
	require.NoError(c, err)
	return run
}

func (c caller) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		require.True(c, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// until waits for a status, and fails if the run ends with another.
func (c caller) until(uid string, status wire.Status) (run wire.Run) {
	c.Helper()
	c.eventually(uid+" is "+string(status), func() bool {
		run = c.describe(uid)
		return run.Status == status || run.Status.Ended()
	})
	require.Equal(c, status, run.Status, "error: %v", run.Error)
	return run
}

func (c caller) operations() wire.Operations {
	c.Helper()
	operations, err := c.Operations(c.Context())
	require.NoError(c, err)
	return operations
}

func (c caller) untilServing() wire.Operations {
	c.Helper()
	c.eventually("the workers poll", func() bool { return c.Health(c.Context()).Workers.Ready })
	return c.operations()
}

func (c caller) awaitEnd(uid string) error {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	return c.Backend.(api.Watcher).AwaitEnd(ctx, uid)
}
