package edits

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/faulty"
	"github.com/datalayer/datalayer-durable/internal/wiring"
	"github.com/datalayer/datalayer-durable/recovery"
)

// site is a memory store on a fake clock, with one worker at a time.
type site struct {
	t       *testing.T
	rng     *rand.Rand
	store   *memory.Store
	witness *witness
	client  *durable.Client

	worker   *durable.Client
	workerID string
	link     *faulty.Link
	// writesLeft counts down to the worker's crash.
	writesLeft atomic.Int64
	crashed    atomic.Bool
}

func newSite(t *testing.T, rng *rand.Rand) *site {
	s := &site{t: t, rng: rng, store: memory.New(), witness: newWitness()}
	s.client = s.assemble(durable.Config{}, wiring.Parts{})
	t.Cleanup(func() { stopNow(s.worker); stopNow(s.client); time.Sleep(time.Second) })
	_, err := flow.Start(t.Context(), s.client, "run", 0)
	require.NoError(t, err)
	return s
}

func (s *site) assemble(config durable.Config, parts wiring.Parts) *durable.Client {
	const never = 1000 * time.Hour
	config.Heartbeat, config.Logger, parts.Memory, parts.IdlePoll = never, slog.New(slog.DiscardHandler), s.store, never
	client, err := durable.Assemble(context.Background(), config, parts)
	require.NoError(s.t, err)
	return client
}

func stopNow(client *durable.Client) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	client.Stop(ctx)
}

// deploy stops the worker, if it hasn't crashed, and starts one that crashes at its nth record, unless n is zero.
func (s *site) deploy(version string, p program, n int) {
	s.stop()
	link := &faulty.Link{}
	s.link = link
	s.crashed.Store(false)
	s.writesLeft.Store(int64(2 * n))
	crashes := func(batches []*store.Batch) error {
		if len(faulty.Records(batches)) == 0 || s.writesLeft.Add(-1) != 0 {
			return nil
		}
		s.crashed.Store(true)
		link.CutOff(true)
		return faulty.ErrCut
	}
	if n > 0 && s.rng.IntN(2) == 0 {
		s.writesLeft.Add(-1) // Before the commit, and not after it.
	}
	link.Before(crashes)
	link.After(func(batches []*store.Batch) error {
		for _, batch := range batches {
			for _, entry := range batch.Appends {
				if entry.Run == s.runID() {
					s.witness.saw(entry.Record)
				}
			}
		}
		return crashes(batches)
	})
	cached := 1000 * s.rng.IntN(2)
	s.worker = s.assemble(durable.Config{Version: version, Workflows: p.handlers(s.witness)}, wiring.Parts{
		Wrap: link.Wrap, Worker: func(o *engine.WorkerOptions) { s.workerID, o.CachedRuns = o.ID, cached },
	})
}

func (s *site) stop() {
	switch {
	case s.worker == nil:
	case s.crashed.Load():
		require.NoError(s.t, s.link.DeclareDead(context.Background(), s.workerID))
		stopNow(s.worker)
	default:
		s.worker.Stop(context.Background())
	}
	time.Sleep(2 * time.Millisecond) // Lets a step that was cut off return.
	synctest.Wait()
}

func (s *site) runID() store.ID {
	lookup := &store.Lookup{Ref: store.Ref{UID: "run"}}
	require.NoError(s.t, s.store.Begin().Exchange(context.Background(), &store.Batch{Lookups: []*store.Lookup{lookup}}, true))
	return lookup.Run.ID
}

// advance gives the run what it waits for, so many times, or until it ends, stalls or loses its worker.
func (s *site) advance(times int) *durable.Description {
	for ; ; times-- {
		synctest.Wait()
		run, err := s.client.Describe(s.t.Context(), "run")
		require.NoError(s.t, err)
		if times == 0 || run.Status.Ended() || stallOf(run) != "" || s.crashed.Load() {
			return run
		}
		signals := slices.DeleteFunc(slices.Clone(run.WaitingOn), func(topic string) bool { return !strings.HasPrefix(topic, "signal:") })
		switch {
		case run.Status == durable.Queued:
			s.sweep()
		case run.Status != durable.Waiting:
			time.Sleep(time.Millisecond)
		case len(signals) > 0 && s.rng.IntN(2) == 0:
			name := strings.TrimPrefix(signals[s.rng.IntN(len(signals))], "signal:")
			require.NoError(s.t, durable.Signal[int]{Name: name}.Send(s.t.Context(), s.client, "run", 1))
		case run.WakeAt.IsZero():
			time.Sleep(time.Hour)
			s.sweep() // For its children.
		default:
			time.Sleep(time.Until(run.WakeAt))
		}
	}
}

// sweep finds a run whose job went to the last worker. The worker's own sweeps are far apart, so that hours cost nothing.
func (s *site) sweep() {
	runner, err := transition.NewRunner(s.t.Context(), s.store, transition.Options{
		Logger: slog.New(slog.DiscardHandler), NewRouter: recovery.NewRouter, CallTimeout: time.Minute, FlushTimeout: time.Minute,
	})
	require.NoError(s.t, err)
	defer runner.Close()
	time.Sleep(time.Second)
	_, _, err = recovery.RerouteStranded(s.t.Context(), runner, 0)
	require.NoError(s.t, err)
}

// finish takes the run to its end, or to a stall.
func (s *site) finish() *durable.Description { return s.advance(5000) }

func stallOf(run *durable.Description) string {
	if run.Stalled == nil {
		return ""
	}
	return run.Stalled.Cause.Message
}

func markRemoved(ctx durable.Context, name string) { ctx.Removed(name) }

func wasOption(name string) []durable.Option {
	if name == "" {
		return nil
	}
	return []durable.Option{durable.Was(name)}
}
