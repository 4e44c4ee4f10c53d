package catalog_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/library"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// engines is where an engine joins the suite.
var engines = []struct {
	name string
	open func(t *testing.T) cluster
}{
	{"none", func(t *testing.T) cluster { return newLibraryCluster(rig.Memory(t)) }},
	{"postgres", func(t *testing.T) cluster { return newLibraryCluster(rig.Postgres(t)) }},
	{"temporal", newTemporalCluster},
}

// cluster is an engine's store. It serves one stage at a time, and outlives it.
type cluster interface {
	// replica is a process that answers the API and runs nothing.
	replica(t *testing.T, p process) api.Backend
	// worker starts a process that runs every queue, until t ends.
	worker(t *testing.T, p process) worker
	// dump is all that the engine has stored, as text, or nothing if it can't be read.
	dump(t *testing.T) string
}

// process is what one process is made of.
type process struct {
	entries []*catalog.Entry
	log     *slog.Logger
	around  around
	// historyLimit, if set, makes runs continue as new after so many calls and waits.
	historyLimit int
	// These are only for the library's engines. replace, if set, has the last word on each handler.
	version   string
	codec     durable.Codec
	replace   func(durable.Handler) durable.Handler
	retention []durable.RetentionRule
	// beforeWrite, if set, sees each of the worker's transactions first.
	beforeWrite rig.Hook
}

// around is called in place of each invocation, which it makes by calling invoke.
type around = func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply

// stepGrace is how long a stopping worker waits for a repeatable step.
const stepGrace = 200 * time.Millisecond

type worker struct {
	// crash is kill -9: the worker records nothing more, and its steps' contexts end.
	crash func()
	// stop is a graceful stop, and returns when it is over.
	stop func()
}

func eachEngine(t *testing.T, test func(t *testing.T, c cluster)) {
	t.Parallel()
	for _, engine := range engines {
		t.Run(engine.name, func(t *testing.T) {
			t.Parallel()
			test(t, engine.open(t))
		})
	}
}

type libraryCluster struct{ *rig.Rig }

func newLibraryCluster(r *rig.Rig) cluster {
	r.Client() // now, so that it lasts as long as the cluster
	return libraryCluster{r}
}

func (c libraryCluster) replica(_ *testing.T, p process) api.Backend {
	return library.New(p.entries, p.log).Backend(c.Client())
}

func (c libraryCluster) worker(t *testing.T, p process) worker {
	host := library.New(p.entries, p.log)
	if host.Around = p.around; p.historyLimit > 0 {
		host.HistoryLimit = p.historyLimit
	}
	forStage := *c.Rig
	forStage.T, forStage.Ctx = t, t.Context()
	config := durable.Config{Version: p.version, Codec: p.codec, Logger: p.log, StepGrace: stepGrace, RetentionRules: p.retention}
	host.Configure(&config)
	handlers := config.Workflows
	if p.replace != nil {
		for i := range p.entries {
			handlers[i] = p.replace(handlers[i])
		}
	}
	node := forStage.Node(config)
	node.Before(p.beforeWrite)
	host.Backend(node.Client)
	host.SweepEvery = 100 * time.Millisecond
	watching, stopWatching := context.WithCancel(t.Context())
	go host.Watch(watching, node.Client)
	return worker{
		crash: func() { node.Crash(); stopWatching() },
		stop:  func() { stopWatching(); host.HandOver(); node.Stop(t.Context()) },
	}
}

func (c libraryCluster) dump(t *testing.T) string {
	if c.Pool == nil {
		return ""
	}
	var dump string
	require.NoError(t, c.Pool.QueryRow(t.Context(), `
		SELECT string_agg(query_to_xml(format('SELECT r::text FROM %I.%I r', table_schema, table_name), true, false, '')::text, '')
		FROM information_schema.tables WHERE table_schema = $1 AND set_config('bytea_output', 'escape', true) <> ''`, c.Schema).Scan(&dump))
	return dump
}
