// Package service is the catalog's api.Backend on any engine. It checks arguments and signals, runs the cancel hook,
// publishes the catalog, and lets steps reach other runs.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
	"github.com/datalayer/datalayer-durable/internal/names"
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
	labels := map[string]string{}
	maps.Copy(labels, req.Labels)
	ctx, end := telemetry.Start(ctx, telemetry.Run{UID: req.UID, Workflow: entry.Name, Arguments: req.Arguments, Labels: labels})
	defer func() { end(err) }()

	arguments, ignored, err := entry.Arguments.Check(req.Arguments)
	if err == nil {
		err = entry.Ready(arguments)
	}
	if err != nil {
		return wire.Run{}, invalid("arguments", err)
	}
	b.logIgnored("arguments", ignored, entry, req.UID)
	req.Workflow, req.Arguments, req.Labels = entry.Name, arguments, labels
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
	at, err := names.Find(req.Name, entry.Signals, func(signal catalog.SignalInfo) string { return signal.Name })
	if err != nil {
		return err
	} else if at < 0 {
		return wire.ErrInvalid.Withf("name: %s has no signal %q; its signals are %q", entry.Name, req.Name, signalNames(entry))
	}
	signal := entry.Signals[at]
	payload, ignored, err := signal.Payload.Check(req.Payload)
	if err != nil {
		return invalid("payload", err)
	}
	b.logIgnored("payload", ignored, entry, req.UID)
	req.Name, req.Payload = signal.Name, payload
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

// logIgnored names the keys and never their values, one of which could be a credential.
func (b *Backend) logIgnored(part string, keys []string, entry *catalog.Entry, uid string) {
	if len(keys) > 0 {
		b.log.Warn("unknown keys in the "+part+" were ignored", "workflow", entry.Name, "task_uid", uid,
			"count", len(keys), "keys", fmt.Sprintf("%.1000s", strings.Join(keys, ",")))
	}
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
