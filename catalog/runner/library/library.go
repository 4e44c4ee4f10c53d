// Package library runs the catalog on package durable, which is the engines postgres and none.
package library

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Host makes library workflows of catalog entries.
type Host struct {
	// HistoryLimit is how many calls and waits a run makes before it continues as new. A worker that takes a run
	// over replays that many at most.
	HistoryLimit int
	// SweepEvery is how often [Host.Watch] looks for stalled and terminated runs.
	SweepEvery time.Duration
	// Around, if set, is called in place of each invocation, which it makes by calling invoke.
	Around func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply

	entries []*catalog.Entry
	log     *slog.Logger
	// leastKept is the shortest time for which any ended run is kept.
	leastKept time.Duration
	// service is set before connected is closed. Workers start before the client that it needs is returned.
	service       *service.Backend
	connected     chan struct{}
	stopping      <-chan struct{}
	closeStopping func()
}

// New makes a host. Give its Handlers to a client, and then that client to Backend.
func New(entries []*catalog.Entry, log *slog.Logger) *Host {
	stopping := make(chan struct{})
	return &Host{
		HistoryLimit: 2000, SweepEvery: 5 * time.Second, entries: entries, log: log, leastKept: durable.Forever, connected: make(chan struct{}),
		stopping: stopping, closeStopping: sync.OnceFunc(func() { close(stopping) }),
	}
}

// Handlers is the catalog and the workflows that [Host.Watch] starts, for durable.Config.Workflows.
func (h *Host) Handlers() []durable.Handler {
	// Those run on the queue of the run that they are for. Naming one of the catalog's here adds none to be polled.
	notice, cleanUp := stallNotice, cleanUp
	notice.Queue, cleanUp.Queue = h.entries[0].Queue, h.entries[0].Queue
	return append(h.catalogHandlers(), notice.Handle(h.noticeStall, stallOver), cleanUp.Handle(h.cleanUp))
}

// Configure gives a client's config the Handlers, and what else the catalog needs of it.
func (h *Host) Configure(config *durable.Config) {
	config.Workflows = h.Handlers()
	config.ActInBulk = func(ctx context.Context, call durable.BulkCall) error {
		if err := h.awaitBackend(ctx); err != nil {
			return err
		}
		return h.service.ActInBulk(ctx, call)
	}
	h.configureRetention(config)
}

// entry returns nil for a workflow that is not in the catalog.
func (h *Host) entry(name string) *catalog.Entry {
	if at := slices.IndexFunc(h.entries, func(entry *catalog.Entry) bool { return entry.Name == name }); at >= 0 {
		return h.entries[at]
	}
	return nil
}

func (h *Host) catalogHandlers() []durable.Handler {
	var handlers []durable.Handler
	for _, entry := range h.entries {
		var signals []durable.AnySignal
		for _, signal := range entry.Signals {
			signals = append(signals, durable.Signal[json.RawMessage]{Name: signal.Name, Once: signal.Once})
		}
		if entry.AwaitsChildren {
			signals = append(signals, durable.Signal[json.RawMessage]{Name: walker.ChildEnded})
		}
		workflow := durable.Workflow[json.RawMessage, json.RawMessage]{Name: entry.Name, Queue: entry.Queue, AlwaysRuns: true}
		handlers = append(handlers, workflow.Handle(func(ctx durable.Context, input json.RawMessage) (json.RawMessage, error) {
			state := stateOf(input)
			// A fork of a run that has continued gets that run's state as its input, with all that it holds.
			if forked := state.Run.UID != "" && state.Run.UID != ctx.UID(); forked && ctx.Patched("fork-from-the-start") {
				state = &walker.State{Run: state.Run}
			}
			state.Run = catalog.Run{
				UID: ctx.UID(), Workflow: entry.Name, Arguments: state.Run.Arguments,
				StartedBy: ctx.StartedBy(), StartedAt: ctx.StartedAt(), Labels: ctx.Labels(),
			}
			if err := state.CheckFits(entry); err != nil {
				panic(err) // Stalls the run, which an error would end.
			}
			err := walker.Walk(h.newWalkHost(ctx, entry, state), entry, state)
			if errors.Is(err, walker.ErrFull) {
				if input, err = json.Marshal(continuation{state}); err == nil {
					err = workflow.ContinueAsNew(input)
				}
			}
			if err != nil {
				return nil, err
			}
			return ending(state.Outcome)
		}, signals...))
	}
	return handlers
}

// continuation is the input of a run that continued as new. No caller can send it, since unknown keys are refused.
type continuation struct {
	State *walker.State `json:"$continued"`
}

func stateOf(input json.RawMessage) *walker.State {
	var continued continuation
	if json.Unmarshal(input, &continued) == nil && continued.State != nil {
		return continued.State
	}
	return &walker.State{Run: catalog.Run{Arguments: input}}
}

func ending(outcome catalog.Outcome) (json.RawMessage, error) {
	switch outcome.Status {
	case durabletype.Cancelled:
		return nil, durable.EndCancelled(outcome.Failure.Message)
	case durabletype.Failed:
		return nil, outcome.Failure
	default:
		return outcome.Result, nil
	}
}

// Backend is the catalog's API on the client. Call it once: steps wait until it has been.
func (h *Host) Backend(client *durable.Client) api.Backend {
	h.service = service.New(engine{api.NewLibrary(client, h.catalogHandlers()), client, h}, h.entries, h.log)
	close(h.connected)
	return h.service
}

func (h *Host) awaitBackend(ctx context.Context) error {
	select {
	case <-h.connected:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
