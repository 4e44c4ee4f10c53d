package inspect_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/inspect"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// crowded is a store in which more runs have completed than a measurement may read.
type crowded struct{ store.Store }

func (crowded) Endings(_ context.Context, since time.Time, interval time.Duration, limit int) ([]durabletype.Endings, error) {
	return []durabletype.Endings{
		{Status: durabletype.Completed, Start: since.Add(9 * interval), Runs: limit - 1},
		{Status: durabletype.Failed, Start: since, Runs: 1},
		{Status: durabletype.Completed, Start: since.Add(7 * interval), Runs: 1},
	}, nil
}

func TestThroughputSaysUntilWhenItsCountsAreTooLow(t *testing.T) {
	t.Parallel()
	throughput, err := inspect.New(rig.Memory(t).Runner(crowded{memory.New()})).Throughput(t.Context(), time.Minute)
	require.NoError(t, err)
	assert.Equal(t, 8*time.Minute, throughput.PartialUntil.Sub(throughput.Since))
}
