package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Scope is the instrumentation scope of orchestration's metrics and spans.
const Scope = "datalayer-durable/orchestration"

// measures are taken where the records are written, so that each thing is counted by whoever made it happen.
type measures struct {
	delegations, endings, artifacts  metric.Int64Counter
	firstEvent, acceptance, duration metric.Float64Histogram
}

func newMeasures() measures {
	meter := otel.Meter(Scope)
	var problems []error
	counter := func(name, description string) metric.Int64Counter {
		instrument, err := meter.Int64Counter("orchestration."+name, metric.WithDescription(description))
		problems = append(problems, err)
		return instrument
	}
	seconds := func(name, description string) metric.Float64Histogram {
		instrument, err := meter.Float64Histogram("orchestration."+name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400))
		problems = append(problems, err)
		return instrument
	}
	m := measures{
		delegations: counter("delegations", "Executions delegated."),
		endings:     counter("executions.settled", "Executions that ended."),
		artifacts:   counter("artifacts", "Artifacts committed or superseded."),
		firstEvent:  seconds("first_worker_event_seconds", "From an execution's creation to its worker's first milestone."),
		acceptance:  seconds("acceptance_seconds", "From an execution's creation to its first milestone at or past accepted."),
		duration:    seconds("execution.duration", "From an execution's creation to its ending."),
	}
	if err := errors.Join(problems...); err != nil {
		otel.Handle(err)
	}
	return m
}

func (r *Record) labels(extra ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(extra,
		attribute.String("protocol", string(r.Execution().Agent.Protocol)), attribute.String("usage_account_uid", r.account))...)
}

func (r *Record) age() float64 { return max(0, time.Since(r.Execution().CreatedAt).Seconds()) }

func (m measures) delegated(ctx context.Context, r *Record, created bool) {
	outcome := "duplicate"
	if created {
		outcome = "created"
	}
	m.delegations.Add(ctx, 1, r.labels(attribute.String("outcome", outcome)))
}

func (m measures) acknowledged(ctx context.Context, r *Record, ack execution.Acknowledgement, earlier []execution.Acknowledgement) {
	first := func(is func(execution.Acknowledgement) bool) bool {
		return is(ack) && !slices.ContainsFunc(earlier, is)
	}
	if first(func(a execution.Acknowledgement) bool { return a.AttemptID != "" }) {
		m.firstEvent.Record(ctx, r.age(), r.labels())
	}
	if first(func(a execution.Acknowledgement) bool { return a.Kind != execution.MilestoneReceived }) {
		m.acceptance.Record(ctx, r.age(), r.labels())
	}
}

func (m measures) arbitrated(ctx context.Context, r *Record, outcome execution.ArtifactStatus) {
	m.artifacts.Add(ctx, 1, r.labels(attribute.String("outcome", string(outcome))))
}

func (m measures) settled(ctx context.Context, r *Record) error {
	recovery := "none"
	err := r.EachEvent(ctx, 0, func(event execution.Event) {
		lostSight := event.Error.Has(execution.LeaseExpired) || event.Error.Has(execution.WorkerUnreachable)
		switch {
		case event.Moved(execution.Retry), lostSight && event.Type == execution.StateChanged:
			recovery = "worker_lost"
		case recovery == "none" && (lostSight || event.Data["reattached"] != nil):
			recovery = "disconnected"
		}
	})
	if err != nil {
		return err
	}
	state := attribute.String("state", string(r.Execution().Status))
	m.endings.Add(ctx, 1, r.labels(state, attribute.String("recovery", recovery)))
	m.duration.Record(ctx, r.age(), r.labels(state))
	return nil
}
