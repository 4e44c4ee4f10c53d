// Package service is the catalog's api.Backend on any engine. It checks arguments and signals, runs the cancel hook,
// publishes the catalog, and lets steps reach other runs.
package service

import (
	"context"
	"errors"
	"log/slog"
	"maps"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
	"github.com/datalayer/datalayer-durable/internal/telemetry"
)

// Backend wraps an engine's backend, and offers whichever of the API's optional interfaces that one has.
//
// The engine gets only catalog names and checked JSON. It must honour SignalRequest.Before and Once signals. It
// describes a run with the arguments it was started with, and with one step of kind "step" for each invocation, whose
// result is the stepcall.Reply.
type Backend struct {
	engine  api.Backend
	entries []*catalog.Entry
	log     *slog.Logger
}

// New puts the catalog in front of an engine.
func New(engine api.Backend, entries []*catalog.Entry, log *slog.Logger) *Backend {
	return &Backend{engine: engine, entries: entries, log: log}
}

func (b *Backend) entry(name string) (*catalog.Entry, error) {
	return backendrule.Workflow(name, b.entries, func(entry *catalog.Entry) string { return entry.Name })
}

// Start implements api.Backend.
func (b *Backend) Start(ctx context.Context, req api.StartRequest) (run wire.Run, err error) {
	entry, err := b.entry(req.Workflow)
	if err != nil {
		return wire.Run{}, err
	}
	arguments, err := entry.Arguments.Check(req.Arguments, namesOf(req.Origin, entry).Arguments)
	if err == nil {
		req.Arguments, err = arguments, entry.Ready(arguments)
	}
	labels := map[string]string{}
	maps.Copy(labels, req.Labels)
	ctx, end := telemetry.Start(ctx, telemetry.Run{UID: req.UID, Workflow: entry.Name, Arguments: req.Arguments, Labels: labels})
	defer func() { end(err) }()
	if err != nil {
		return wire.Run{}, invalid("arguments", err)
	}
	if labels[catalog.LineLabel], err = entry.Line(req.Arguments); err != nil {
		return wire.Run{}, invalid("arguments", err)
	} else if labels[catalog.LineLabel] == "" {
		delete(labels, catalog.LineLabel)
	}
	req.Workflow, req.Labels = entry.Name, labels
	run, err = b.engine.Start(ctx, req)
	return b.withSteps(run), err
}

// Describe implements api.Backend.
func (b *Backend) Describe(ctx context.Context, uid string) (wire.Run, error) {
	run, err := b.engine.Describe(ctx, uid)
	return b.withSteps(run), err
}

// Signal implements api.Backend.
func (b *Backend) Signal(ctx context.Context, req api.SignalRequest) error {
	run, err := b.engine.Describe(ctx, req.UID)
	if err != nil {
		return err
	}
	if err := b.checkSignal(run, &req); err != nil {
		if run.Status.Ended() {
			return wire.ErrConflict.Withf("the run has ended")
		}
		if errors.Is(err, catalog.ErrSignalIgnored) {
			b.log.Info("a signal is ignored, as "+catalog.NamesSetting+" says", "workflow", run.Workflow, "task_uid", req.UID, "signal", req.Name)
			return nil
		}
		return err
	}
	// An ended run goes to the engine too, where the repeat of a signal that it accepted succeeds.
	return b.engine.Signal(ctx, req)
}

func (b *Backend) checkSignal(run wire.Run, req *api.SignalRequest) error {
	entry, err := b.entry(run.Workflow)
	if err != nil {
		return err
	}
	names := namesOf(req.Origin, entry)
	signal, err := entry.FindSignal(req.Name, names.Signals)
	if errors.Is(err, catalog.ErrSignalIgnored) {
		return err
	} else if err != nil {
		return invalid("name", err)
	}
	payload, err := signal.Payload.Check(req.Payload, names.Payloads[signal.Name])
	if err != nil {
		return invalid("payload", err)
	}
	req.Workflow, req.Name, req.Payload = run.Workflow, signal.Name, payload
	req.Before, err = entry.SignalDeadline(signal.Name, runOf(run))
	return err
}

// Cancel implements api.Backend.
func (b *Backend) Cancel(ctx context.Context, req api.CancelRequest) (wire.Ack, error) {
	run, err := b.engine.Describe(ctx, req.UID)
	if err != nil {
		return wire.Ack{}, err
	}
	ack, err := b.engine.Cancel(ctx, req)
	entry, unknown := b.entry(run.Workflow)
	if err != nil || unknown != nil {
		return ack, err
	}
	// The cancel is stored, so from here on the answer is that it was.
	report, err := entry.OnCancel(ctx, runOf(run), req.Reason)
	if err != nil {
		b.log.Error("the cancel was not passed on", "task_uid", req.UID, "error", err)
	}
	if report.Service != "" {
		ack.Reports = map[string]wire.Report{report.Service: {Cancelled: report.Cancelled, State: report.State, Detail: report.Detail}}
	}
	return ack, nil
}

// Operations implements api.Backend.
func (b *Backend) Operations(ctx context.Context) (wire.Operations, error) {
	operations, err := b.engine.Operations(ctx)
	if err != nil {
		return operations, err
	}
	operations.Catalog, operations.CatalogVersion, err = publish(b.entries)
	return operations, err
}

// namesOf is the operator's renames, unless a step is calling, which uses our own names.
func namesOf(origin api.Origin, entry *catalog.Entry) catalog.CallerNames {
	if (catalog.Run{StartedBy: origin.Caller}).IsChild() {
		return catalog.CallerNames{}
	}
	return entry.CallerNames
}

func invalid(part string, err error) error {
	if failure, ok := catalog.AsRefusal(err); ok {
		return wire.ErrInvalid.Withf("%s", failure.Message)
	}
	if bad, ok := errors.AsType[*catalog.FieldError](err); ok && bad.Field != "" {
		return wire.ErrInvalid.Withf("%s.%v", part, bad)
	}
	return wire.ErrInvalid.Withf("%s: %v", part, err)
}

func runOf(run wire.Run) catalog.Run {
	return catalog.Run{UID: run.UID, Workflow: run.Workflow, Arguments: run.Arguments, StartedBy: run.StartedBy, StartedAt: run.CreatedAt, Labels: run.Labels}
}
