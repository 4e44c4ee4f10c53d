package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

func TestMain(m *testing.M) {
	worker.ServeIfAsked()
	m.Run()
}

func TestAShortRoundLosesAndDoublesNothing(t *testing.T) {
	o := options{
		seed: rand.Uint64(), runs: 1000, faults: len(deck), workers: 3, deck: deck,
		gap: time.Second, patience: 2 * time.Minute, timeout: 6 * time.Minute,
	}
	report, err := play(t.Context(), o, t.Output())
	require.NoError(t, err)
	assert.Positive(t, report.StartsByWorkers)
	assert.Less(t, report.StartsByWorkers, o.runs)
	assert.Positive(t, report.Sleeps)
	assert.Positive(t, report.PeakRate)
	assert.Positive(t, report.Retries)
	assert.Positive(t, report.Forks)
	assert.Positive(t, report.WentOn[workload.Safe])
	assert.Positive(t, report.Stalled[workload.Unsafe])
	assert.Positive(t, report.Stalled[workload.Panicking])
}
