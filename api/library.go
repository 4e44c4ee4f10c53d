package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Library is the Backend over a library client. It implements every optional interface but Wrapper.
type Library struct {
	client   *durable.Client
	handlers []durable.Handler
}

var _ interface {
	Backend
	Redoer
	Restarter
	Updater
	Terminator
	Accepter
	Watcher
	Inspector
	Counter
	Deleter
	Outliner
	Bulker
} = (*Library)(nil)

// NewLibrary returns a Backend that starts and signals the given workflows, and reads all of the
// client's runs. The client need not be the one that executes them. Given none, it takes those that the live workers publish.
func NewLibrary(client *durable.Client, workflows []durable.Handler) *Library {
	return &Library{client: client, handlers: slices.Clone(workflows)}
}

// Handler finds a workflow by its name, in any letter case. It returns wire.ErrInvalid if there is none.
func (l *Library) Handler(name string) (durable.Handler, error) {
	return backendrule.Workflow(name, l.handlers, func(h durable.Handler) string { return h.Name })
}

// workflows are those that it was given, or else those that the live workers publish.
func (l *Library) workflows(ctx context.Context) ([]durable.Handler, error) {
	if len(l.handlers) > 0 {
		return l.handlers, nil
	}
	return l.client.Handlers(ctx)
}

func (l *Library) workflow(ctx context.Context, name string) (durable.Handler, error) {
	handlers, err := l.workflows(ctx)
	if err != nil || len(handlers) == 0 {
		return durable.Handler{}, cmp.Or(err, wire.ErrInvalid.Withf("workflow %q is unknown, since no live worker publishes its workflows; start one", name))
	}
	return NewLibrary(l.client, handlers).Handler(name)
}

// Start implements Backend.
func (l *Library) Start(ctx context.Context, req StartRequest) (wire.Run, error) {
	handler, options, err := l.prepareStart(ctx, req.Origin, req.Workflow, req.Queue)
	if err != nil {
		return wire.Run{}, err
	}
	if req.Again {
		options = append(options, durable.StartAgain())
	}
	run, err := handler.Start(ctx, l.client, req.UID, req.Arguments, options...)
	if err != nil {
		return wire.Run{}, err
	}
	return towire.Description(run), nil
}

// prepareStart checks the workflow and the queue that a caller names, and returns the options of their start.
func (l *Library) prepareStart(ctx context.Context, origin Origin, workflow, queue string) (durable.Handler, []durable.Option, error) {
	handler, err := l.workflow(ctx, workflow)
	if queue = names.Queue(queue); err == nil {
		err = l.checkQueue(ctx, queue)
	}
	return handler, []durable.Option{durable.By(origin.Caller), durable.Labels(origin.Labels), durable.OnQueue(queue)}, err
}

func (l *Library) queues() []string {
	return distinct(towire.Each(l.handlers, func(h durable.Handler) string { return h.Queue }))
}

// checkQueue accepts a workflow's own queue without asking the store, and any other only if a worker polls it.
func (l *Library) checkQueue(ctx context.Context, queue string) error {
	known := l.queues()
	if backendrule.CheckQueue(queue, known) == nil {
		return nil
	}
	operations, err := l.client.Operations(ctx)
	if err != nil {
		return err
	}
	for _, executor := range operations.Executors {
		known = append(known, executor.Queues...)
	}
	return backendrule.CheckQueue(queue, distinct(known))
}

// Describe implements Backend.
func (l *Library) Describe(ctx context.Context, uid string) (wire.Run, error) {
	description, err := l.client.Describe(ctx, uid)
	if err != nil && (description == nil || !description.Encrypted) {
		return wire.Run{}, err
	}
	return towire.Description(description), nil
}

// Cancel implements Backend.
func (l *Library) Cancel(ctx context.Context, req CancelRequest) (wire.Ack, error) {
	return wire.Ack{}, l.client.Cancel(ctx, req.UID, req.Reason, durable.By(req.Caller))
}

// List implements Backend.
func (l *Library) List(ctx context.Context, req ListRequest) (wire.Page, error) {
	page, err := l.client.List(ctx, l.filter(req))
	return wire.Page{Items: towire.Each(page.Runs, towire.Summary), NextCursor: page.Next}, err
}

func (l *Library) filter(req ListRequest) durable.Filter {
	if handler, err := l.Handler(req.Workflow); err == nil {
		req.Workflow = handler.Name
	}
	return durable.Filter(req.Library())
}

// Pause implements Repairer.
func (l *Library) Pause(ctx context.Context, req RunRequest) error {
	return l.client.Pause(ctx, req.UID, durable.By(req.Caller), durable.Because(req.Reason))
}

// Resume implements Repairer.
func (l *Library) Resume(ctx context.Context, req RunRequest) error {
	return l.client.Resume(ctx, req.UID, durable.By(req.Caller), durable.Because(req.Reason))
}

// Retry implements Repairer.
func (l *Library) Retry(ctx context.Context, req RunRequest) error {
	options := []durable.Option{durable.By(req.Caller), durable.Because(req.Reason)}
	if req.Redo != nil {
		options = append(options, durable.Redo(req.Redo...))
	}
	return l.client.Retry(ctx, req.UID, options...)
}

// ObeysRedo implements Redoer.
func (*Library) ObeysRedo() {}

// Fork implements Repairer.
func (l *Library) Fork(ctx context.Context, req ForkRequest) (wire.Run, error) {
	run, err := l.client.Fork(ctx, req.UID, req.Step, req.NewUID, durable.By(req.Caller), durable.Because(req.Reason))
	if err != nil {
		return wire.Run{}, err
	}
	return l.Describe(ctx, run.UID)
}

// Terminate implements Terminator.
func (l *Library) Terminate(ctx context.Context, req CancelRequest) error {
	return l.client.Terminate(ctx, req.UID, req.Reason, durable.By(req.Caller))
}

// Accept implements Accepter.
func (l *Library) Accept(ctx context.Context, req RunRequest) error {
	return l.client.Accept(ctx, req.UID, durable.By(req.Caller), durable.Because(req.Reason))
}

// AwaitEnd implements Watcher.
func (l *Library) AwaitEnd(ctx context.Context, uid string) error {
	if err := l.client.Wait(ctx, uid); !errors.Is(err, durable.ErrStalled) {
		return err
	}
	return nil
}

// State implements Watcher.
func (l *Library) State(ctx context.Context, uid, name string) (json.RawMessage, error) {
	value, found, err := durable.State[json.RawMessage]{Name: name}.Get(ctx, l.client, uid)
	if err == nil && !found {
		return nil, wire.ErrNotFound.Withf("the run has published no state named %q", name)
	}
	return value, asEncrypted(err)
}

// Follow implements Watcher.
func (l *Library) Follow(ctx context.Context, uid, name string, after int) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		for item, err := range (durable.Stream[json.RawMessage]{Name: name}).Follow(ctx, l.client, uid, after) {
			if !yield(wire.Event{Offset: item.Offset, Value: item.Value}, asEncrypted(err)) {
				return
			}
		}
	}
}

// Journal implements Inspector.
func (l *Library) Journal(ctx context.Context, uid string, before int) (wire.Journal, error) {
	page, err := l.client.Timeline(ctx, uid, before)
	return wire.Journal{Steps: towire.Each(page.Steps, towire.Step), Earlier: page.Earlier}, err
}

// Throughput implements Inspector.
func (l *Library) Throughput(ctx context.Context, interval time.Duration) (wire.Throughput, error) {
	t, err := l.client.Throughput(ctx, interval)
	return wire.Throughput{
		Since: t.Since.UTC(), IntervalSeconds: int(interval.Seconds()), Intervals: durabletype.ThroughputIntervals, PartialUntil: t.PartialUntil.UTC(),
		Endings: towire.Each(t.Endings, func(e durabletype.Endings) wire.Endings {
			return wire.Endings{Queue: e.Queue, Status: e.Status, Start: e.Start.UTC(), Runs: e.Runs}
		}),
	}, err
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
