package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

func TestOperationsNamesABacklogOfAWorkflowThatNoWorkerHas(t *testing.T) {
	t.Parallel()
	echo := durable.Workflow[int, int]{Name: "Echo"}.Handle(func(_ durable.Context, n int) (int, error) { return n, nil })
	client, err := durable.NewInMemory(t.Context(), durable.Config{Workflows: []durable.Handler{echo}})
	require.NoError(t, err)
	defer client.Stop(t.Context())
	s := mount(t, api.Config{Backend: api.NewLibrary(client, []durable.Handler{echo})})
	_, err = durable.Workflow[int, int]{Name: "Retired"}.Start(t.Context(), client, "", 0)
	require.NoError(t, err)
	o := ok[wire.Operations](t, s.get("/v1/operations"))
	assert.False(t, o.Healthy)
	assert.Contains(t, o.Detail, "no worker takes Retired from the queue default, where it has a backlog of 1")
}
