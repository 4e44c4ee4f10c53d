package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/datalayer/datalayer-durable/durable/durableotel"
)

// readTimeout keeps an unreachable database from failing a whole scrape.
const readTimeout = 3 * time.Second

// Levels count the runs of the whole deployment that are waiting for a worker, or stalled.
type Levels struct {
	// Backlog is by queue. durable.queue.wait is silent about a queue from which no worker takes.
	Backlog map[string]int64
	// Stalled is by workflow.
	Stalled map[string]int64
}

// WatchLevels reports the levels as gauges whenever metrics are collected, until stop is called.
func WatchLevels(read func(context.Context) (Levels, error)) (stop func(), err error) {
	meter := otel.Meter(durableotel.Scope)
	backlog, backlogErr := meter.Int64ObservableGauge("datalayer.durable.backlog", metric.WithDescription("Runs that are ready and wait for a worker."))
	stalled, stalledErr := meter.Int64ObservableGauge("datalayer.durable.stalled", metric.WithDescription("Open runs that can't go on until they are repaired."))
	if err := errors.Join(backlogErr, stalledErr); err != nil {
		return nil, err
	}
	registration, err := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		levels, _ := read(ctx) // The engine logs its outages, and the gauges are absent meanwhile.
		observe(observer, backlog, "queue", levels.Backlog)
		observe(observer, stalled, "workflow", levels.Stalled)
		return nil
	}, backlog, stalled)
	if err != nil {
		return nil, err
	}
	return func() { _ = registration.Unregister() }, nil // The SDK's never fails.
}

func observe(observer metric.Observer, gauge metric.Int64Observable, label string, runs map[string]int64) {
	for name, count := range runs {
		observer.ObserveInt64(gauge, count, metric.WithAttributes(attribute.String(label, name)))
	}
}
