package ops

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestThroughputCountsEndingsByQueueAndStatus(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		s := newShop(t, r)
		s.awaitDecision("o", `{}`)
		rig.Result(r, rig.Start(r, pack, "p", "box"))
		rig.Start(r, charge, "c", "no funds")
		r.Until("c", durable.Failed)

		throughput, err := r.Client().Throughput(t.Context(), time.Minute)
		require.NoError(t, err)
		counts := map[string]int{}
		for _, endings := range throughput.Endings {
			counts[fmt.Sprint(endings.Queue, " ", endings.Status)] += endings.Runs
			assert.Zero(t, endings.Start.Sub(throughput.Since)%time.Minute)
		}
		assert.Equal(t, map[string]int{"warehouse completed": 2, "orders failed": 1}, counts)
		assert.Zero(t, throughput.PartialUntil)

		for _, bad := range []time.Duration{0, 1500 * time.Millisecond, 25 * time.Hour} {
			_, err := r.Client().Throughput(t.Context(), bad)
			assert.ErrorIs(t, err, durable.ErrInvalid, bad)
		}
	})
}

// crowded is a store in which more runs have completed than a measurement may read.
type crowded struct{ engine.Store }

func (crowded) Endings(_ context.Context, since time.Time, interval time.Duration, limit int) ([]durabletype.Endings, error) {
	return []durabletype.Endings{
		{Status: durabletype.Completed, Start: since.Add(9 * interval), Runs: limit - 1},
		{Status: durabletype.Failed, Start: since, Runs: 1},
		{Status: durabletype.Completed, Start: since.Add(7 * interval), Runs: 1},
	}, nil
}

func TestThroughputSaysUntilWhenItsCountsAreTooLow(t *testing.T) {
	t.Parallel()
	e, err := engine.New(t.Context(), crowded{memory.New()}, engine.Options{CallTimeout: rig.Patience, FlushTimeout: rig.Patience, Logger: slog.Default()})
	require.NoError(t, err)
	defer e.Close()
	throughput, err := e.Throughput(t.Context(), time.Minute)
	require.NoError(t, err)
	assert.Equal(t, 8*time.Minute, throughput.PartialUntil.Sub(throughput.Since))
}
