package temporal_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/durable"
)

func (c caller) terminate(uid string) error {
	return c.Backend.(api.Terminator).Terminate(c.Context(), api.CancelRequest{Origin: api.Origin{Caller: "operator"}, UID: uid, Reason: "stuck"})
}

func TestTerminateEndsARunInTheMiddleOfAStep(t *testing.T) {
	held := newLatch()
	s := newSite(t, step{Name: "hold", Run: held.run})
	s.worker(temporal.Config{})
	s.start("run")
	receive(t, held.begun)

	require.NoError(t, s.terminate("run"))
	run := s.describe("run")
	assert.Equal(t, wire.Cancelled, run.Status)
	assert.Equal(t, durable.ErrTerminated.Withf("stuck"), run.Error)
	assert.Equal(t, &wire.Cancellation{Reason: "stuck", RequestedBy: "operator", RequestedAt: run.EndedAt, Terminated: true}, run.Cancel)
	assert.Equal(t, []wire.Intervention{{Action: wire.ActionTerminate, Reason: "stuck", RequestedBy: "operator", RequestedAt: run.EndedAt}}, run.Interventions)
	require.Len(t, run.Steps, 1)
	assert.Equal(t, wire.Cancelled, run.Steps[0].Status)
	require.ErrorIs(t, s.terminate("run"), durable.ErrEnded)

	var page wire.Page
	s.eventually("the ending is listed", func() bool {
		page, _ = s.List(t.Context(), api.ListRequest{Statuses: []wire.Status{wire.Cancelled}, Limit: 1})
		return len(page.Items) == 1
	})
	assert.True(t, page.Items[0].Cancel.Terminated)
	assert.ErrorIs(t, page.Items[0].Error, durable.ErrTerminated)
	assert.Contains(t, page.Items[0].Error.Message, "no clean-up")
}

func TestTerminateLeavesAnotherApplicationsWorkflowAlone(t *testing.T) {
	s := newSite(t, decide)
	_, err := s.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "theirs", TaskQueue: "elsewhere"}, "Other")
	require.NoError(t, err)
	require.ErrorIs(t, s.terminate("theirs"), durable.ErrNotFound)
	assert.NoError(t, s.Client.TerminateWorkflow(t.Context(), "theirs", "", "it is still open"))
}

func TestStallsAreNeitherListedNorAccepted(t *testing.T) {
	s := newSite(t, decide)
	_, err := s.List(t.Context(), api.ListRequest{Stalled: true, Limit: 1})
	assert.ErrorIs(t, err, wire.ErrUnsupported)
	assert.ErrorIs(t, s.Backend.(api.Accepter).Accept(t.Context(), api.RunRequest{UID: "run"}), wire.ErrUnsupported)
}

func TestAVersionedWorkerReportsARunThatWasTerminatedWithTemporalsOwnTools(t *testing.T) {
	reported := make(chan string, 10)
	s := newSite(t, decide, step{Name: "report", When: catalog.Ending, AfterTermination: true,
		Run: func(_ context.Context, call *catalog.Call, _ arguments) (catalog.Answer, error) {
			reported <- call.Outcome.Failure.Message
			return catalog.Done(nil)
		}})
	s.worker(temporal.Config{Version: "v1", SweepEvery: 100 * time.Millisecond})
	s.start("run")
	require.NoError(t, s.Client.TerminateWorkflow(t.Context(), "run", "", "by hand"))
	assert.Equal(t, "by hand", receive(t, reported))
}
