package ops

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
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
