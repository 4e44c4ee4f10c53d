package temporal_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

// uids reads every page of a list.
func (c caller) uids(req api.ListRequest) (uids []string) {
	c.Helper()
	req.Limit = 2
	for {
		page, err := c.List(c.Context(), req)
		require.NoError(c, err)
		require.True(c, len(page.Items) > 0 || req.Cursor == "", "a cursor led to an empty page")
		for _, run := range page.Items {
			uids = append(uids, run.UID)
		}
		if req.Cursor = page.NextCursor; req.Cursor == "" {
			return uids
		}
	}
}

func TestAListGivesOpenRunsOldestFirstAndThenEndedOnesLatestFirst(t *testing.T) {
	s := newSite(t, decide)
	s.worker(temporal.Config{})
	odd := `o'%_\" OR 1=1`
	for _, uid := range []string{"open-z", "done-1", odd, "done-2", "open-a", "Open-b", "cancelled"} {
		s.start(uid)
		s.until(uid, wire.Waiting)
	}
	for _, uid := range []string{"done-2", "done-1"} {
		require.NoError(t, s.signal(uid, decision.Name, 1, ""))
		s.until(uid, wire.Completed)
	}
	require.NoError(t, s.cancel("cancelled"))
	s.until("cancelled", wire.Cancelled)
	_, err := s.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "foreign", TaskQueue: "other"}, "Other")
	require.NoError(t, err)

	open, ended := []string{"open-z", odd, "open-a", "Open-b"}, []string{"cancelled", "done-1", "done-2"}
	s.eventually("the list has caught up", func() bool {
		page, err := s.List(t.Context(), api.ListRequest{Statuses: []wire.Status{wire.Waiting, wire.Completed, wire.Cancelled}, Limit: 10})
		require.NoError(t, err)
		return len(page.Items) == len(open)+len(ended) && page.Items[len(open)].Status.Ended()
	})
	assert.Equal(t, append(open, ended...), s.uids(api.ListRequest{Workflow: "testworkflow", Queue: "WORK"}))
	assert.Equal(t, open, s.uids(api.ListRequest{Statuses: []wire.Status{wire.Waiting}}))
	assert.Equal(t, ended[1:], s.uids(api.ListRequest{Statuses: []wire.Status{wire.Completed}}))
	assert.Equal(t, []string{"open-z", "open-a"}, s.uids(api.ListRequest{UIDPrefix: "open-"}))
	assert.Equal(t, []string{odd}, s.uids(api.ListRequest{UIDPrefix: odd[:4]}))
	assert.Equal(t, []string{odd}, s.uids(api.ListRequest{UID: odd}))
	for _, nothing := range []api.ListRequest{
		{UID: "foreign"}, {UID: "unknown"}, {Workflow: odd}, {Queue: odd}, {UIDPrefix: "x" + odd}, {Parent: "open-z"},
		{Statuses: []wire.Status{wire.Queued, wire.Failed}}, {UID: "done-1", Statuses: []wire.Status{wire.Waiting}},
	} {
		assert.Empty(t, s.uids(nothing), "%+v", nothing)
	}
	_, err = s.List(t.Context(), api.ListRequest{Limit: 1, Cursor: "nonsense"})
	assert.ErrorIs(t, err, durable.ErrInvalid)
	assert.Len(t, s.operations().RecentRuns, 7)

	_, err = s.Describe(t.Context(), "foreign")
	assert.ErrorIs(t, err, durable.ErrNotFound)
	_, err = s.tryStart("foreign", arguments{})
	assert.ErrorIs(t, err, durable.ErrUIDTaken)
}

func TestABacklogThatNoWorkerPollsIsReported(t *testing.T) {
	s := newSite(t, decide)
	s.start("run")
	s.eventually("the backlog shows", func() bool { return s.operations().Queues[0].Backlog == 1 })
	operations := s.operations()
	assert.False(t, operations.Healthy)
	assert.Contains(t, operations.Detail, "no worker polls the queue work")
	assert.True(t, s.describe("run").Unserved)

	s.worker(temporal.Config{Name: "the worker"})
	assert.False(t, s.until("run", wire.Waiting).Unserved)
	operations = s.operations()
	assert.True(t, operations.Healthy && operations.Queues[0].Polled, operations.Detail)
	require.Len(t, operations.Executors, 1)
	assert.Equal(t, "the worker", operations.Executors[0].Name)
}

func TestAMissingNamespaceIsNamedAndWorkBeginsOnceItExists(t *testing.T) {
	t.Parallel()
	namespace := temporaltest.Shared(t).MissingNamespace(t)
	s := siteIn(t, namespace, workflow(answering("only", "done")))
	c := s.callerOf(s.worker(temporal.Config{}))
	missing := `the namespace "` + namespace.Settings.Namespace + `" does not exist`

	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Contains(collect, c.Health(t.Context()).Workers.Detail, missing)
	}, patience, 50*time.Millisecond)
	health, operations := c.Health(t.Context()), c.operations()
	assert.False(t, health.Database.Ready || health.Workers.Ready)
	assert.Contains(t, health.Database.Detail, missing)
	assert.False(t, operations.Durable || operations.Serving || operations.Healthy)
	assert.Contains(t, operations.Detail, missing)
	_, err := c.tryStart("run", arguments{})
	assert.ErrorIs(t, err, wire.ErrUnavailable)
	assert.ErrorContains(t, err, missing)

	namespace.Create(t)
	assert.True(t, c.untilServing().Durable)
	c.start("run")
	c.until("run", wire.Completed)
}

func TestEveryQuestionToASilentServerEndsAsUnavailable(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	nowhere := &temporaltest.Namespace{Settings: temporal.Settings{Address: silent.Addr().String(), Namespace: "datalayer"}}
	s := siteIn(t, nowhere, workflow(decide))
	c := s.callerOf(s.worker(temporal.Config{CallTimeout: 100 * time.Millisecond}))

	_, startErr := c.tryStart("run", arguments{})
	_, describeErr := c.Describe(t.Context(), "run")
	_, listErr := c.List(t.Context(), api.ListRequest{Limit: 1})
	_, operationsErr := c.Operations(t.Context())
	for _, err := range []error{startErr, describeErr, c.signal("run", note.Name, 1, ""), c.cancel("run"), listErr, operationsErr, c.awaitEnd("run")} {
		assert.ErrorIs(t, err, wire.ErrUnavailable)
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		health := c.Health(t.Context())
		assert.False(collect, health.Database.Ready || health.Workers.Ready)
		assert.Contains(collect, health.Workers.Detail, "cannot poll: Temporal at "+silent.Addr().String())
	}, patience, 50*time.Millisecond)
}

func TestWaitingForAnEndingStopsWithItsContext(t *testing.T) {
	s := newSite(t, decide)
	s.worker(temporal.Config{})
	s.start("run")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.Error(t, s.Backend.(api.Watcher).AwaitEnd(ctx, "run"))

	require.NoError(t, s.cancel("run"))
	require.NoError(t, s.awaitEnd("run"))
	assert.Equal(t, wire.Cancelled, s.describe("run").Status)
	assert.ErrorIs(t, s.awaitEnd("unknown"), durable.ErrNotFound)
}
