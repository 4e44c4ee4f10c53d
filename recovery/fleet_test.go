package recovery

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestARunIsPinnedOnlyWhileAWorkerOfItsVersionTakesIt(t *testing.T) {
	run := &store.Row{Workflow: "Refund", Queue: "payments", Version: "v1"}
	worker := durabletype.Executor{Version: "v1", Workflows: []string{"Refund"}, Queues: []string{"payments"}}
	assert.Equal(t, store.Route("Refund", "v1"), fleet{worker}.Route(run))

	draining, newer, elsewhere := worker, worker, worker
	draining.Draining, newer.Version, elsewhere.Queues = true, "v2", []string{"mail"}
	assert.Equal(t, store.Route("Refund", ""), fleet{draining, newer, elsewhere}.Route(run))
	assert.True(t, fleet{newer}.Serves(run))
	assert.False(t, fleet{draining, elsewhere}.Serves(run))
}
