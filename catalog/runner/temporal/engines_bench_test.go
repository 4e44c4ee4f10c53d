package temporal_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/runner/library"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

const (
	benchQueue   = "approval"
	benchCallers = 32
)

// BenchmarkEngines times ApprovalWorkflow on each engine: a start, its decision, and the wait for its result. With no
// platform behind it the steps do nothing, so the time is the engine's. Give it a count, as -benchtime 200x.
func BenchmarkEngines(b *testing.B) {
	built, err := workflows.New(workflows.Settings{Platform: platform.Settings{Projection: "none"}}, silent)
	require.NoError(b, err)
	defer built.Close()
	for _, engine := range []struct {
		name string
		open func(*testing.B, []*catalog.Entry) api.Backend
	}{{"none", openNone}, {"postgres", openPostgres}, {"temporal", openTemporal}} {
		b.Run(engine.name, func(b *testing.B) {
			backend := engine.open(b, built.Entries)
			approveMany(b, backend, benchCallers, benchCallers) // warms connections and caches
			for _, callers := range []int{1, benchCallers} {
				b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
					took := approveMany(b, backend, b.N, callers)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
					b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
				})
			}
		})
	}
}

// approveMany returns how long each run took, sorted.
func approveMany(b *testing.B, backend api.Backend, runs, callers int) []time.Duration {
	took := make([]time.Duration, runs)
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(callers)
	for i := range took {
		group.Go(func() error {
			began := time.Now()
			err := approve(ctx, backend)
			took[i] = time.Since(began)
			return err
		})
	}
	require.NoError(b, group.Wait())
	slices.Sort(took)
	return took
}

func approve(ctx context.Context, backend api.Backend) error {
	uid := rand.Text()
	if _, err := backend.Start(ctx, api.StartRequest{Workflow: approval.Name, UID: uid, Arguments: json.RawMessage(`{}`)}); err != nil {
		return err
	}
	if err := backend.Signal(ctx, api.SignalRequest{UID: uid, Name: approval.Input.Name, Payload: json.RawMessage(`{"approved":true}`)}); err != nil {
		return err
	}
	if err := backend.(api.Watcher).AwaitEnd(ctx, uid); err != nil {
		return err
	}
	run, err := backend.Describe(ctx, uid)
	if err == nil && run.Status != wire.Completed {
		return fmt.Errorf("the run is %s: %v", run.Status, run.Error)
	}
	return err
}

func openLibrary(b *testing.B, entries []*catalog.Entry, open func(context.Context, durable.Config) (*durable.Client, error)) api.Backend {
	host := library.New(entries, silent)
	client, err := open(b.Context(), durable.Config{
		Workflows: host.Handlers(), Queues: map[string]durable.Queue{benchQueue: {Slots: benchCallers}}, Logger: silent,
	})
	require.NoError(b, err)
	b.Cleanup(func() { client.Stop(context.Background()) })
	return host.Backend(client)
}

func openNone(b *testing.B, entries []*catalog.Entry) api.Backend {
	return openLibrary(b, entries, durable.NewInMemory)
}

func openPostgres(b *testing.B, entries []*catalog.Entry) api.Backend {
	pool := pgtest.PoolAt(b, pgtest.Private(b, nil).URL())
	return openLibrary(b, entries, func(ctx context.Context, config durable.Config) (*durable.Client, error) {
		return durable.New(ctx, pool, config)
	})
}

func openTemporal(b *testing.B, entries []*catalog.Entry) api.Backend {
	return temporaltest.Shared(b).Namespace(b).Node(b, temporal.Config{
		Entries: entries, Queues: map[string]int{benchQueue: benchCallers}, Version: "bench", Logger: silent,
	}).Backend()
}
