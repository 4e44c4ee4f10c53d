package catalog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

// eventsPerCall is about how many events Temporal records for one call or wait.
const eventsPerCall = 6

// temporalCluster is a namespace. Its workers are unversioned: package temporal tests versions.
type temporalCluster struct{ *temporaltest.Namespace }

func newTemporalCluster(t *testing.T) cluster {
	return temporalCluster{temporaltest.Shared(t).Namespace(t)}
}

func (temporalCluster) config(p process) temporal.Config {
	return temporal.Config{
		Entries: p.entries, Logger: p.log, Around: p.around, HistoryLimit: eventsPerCall * p.historyLimit, CallTimeout: patience,
		StepGrace: stepGrace, SweepEvery: 500 * time.Millisecond,
	}
}

func (c temporalCluster) replica(t *testing.T, p process) api.Backend {
	return c.Node(t, c.config(p)).Backend()
}

func (c temporalCluster) worker(t *testing.T, p process) worker {
	config := c.config(p)
	config.Queues = map[string]int{}
	for _, entry := range p.entries {
		config.Queues[entry.Queue] = 32
	}
	node := c.Node(t, config)
	return worker{crash: node.Crash, stop: func() { node.Stop(t.Context()) }}
}

func (c temporalCluster) dump(t *testing.T) string {
	dump := c.Dump(t)
	require.Contains(t, dump, `"started_by"`, "payloads must be readable for a search of them to mean anything")
	return dump
}
