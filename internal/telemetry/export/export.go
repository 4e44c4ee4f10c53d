// Package export installs the OpenTelemetry SDK as the process's global providers. It sends traces,
// metrics and logs over OTLP, and offers the metrics to Prometheus.
package export

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	serviceName = "datalayer-durable"
	// flushTimeout is the longest that an unreachable collector can delay an exit.
	flushTimeout = 5 * time.Second
)

// Config configures [Start].
type Config struct {
	Environment Environment
	// Version and Instance describe the process, unless OTEL_RESOURCE_ATTRIBUTES does.
	Version, Instance string
	// Logger is the local log. Its level applies to the exported one too.
	Logger *slog.Logger
}

// Telemetry is the installed SDK.
type Telemetry struct {
	// Logger writes to the local log, and exports each line if logs have an endpoint.
	Logger *slog.Logger
	// Metrics answers a Prometheus scrape.
	Metrics http.Handler

	local    *slog.Logger
	resource *resource.Resource
	flushes  []func(context.Context) error
}

// Start installs the providers. It connects to nothing yet, so only a wrong setting fails it.
func Start(ctx context.Context, config Config) (*Telemetry, error) {
	traces, tracesErr := config.Environment.destination("traces")
	metrics, metricsErr := config.Environment.destination("metrics")
	logs, logsErr := config.Environment.destination("logs")
	for _, err := range []error{tracesErr, metricsErr, logsErr} {
		if err != nil {
			return nil, err // One is enough: a variable that they share would be named three times.
		}
	}
	described, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", serviceName),
		attribute.String("service.version", config.Version),
		attribute.String("service.instance.id", config.Instance),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}

	t := &Telemetry{Logger: config.Logger, local: config.Logger, resource: described}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { t.local.Warn("telemetry", "error", err) }))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	if err := errors.Join(t.startTraces(ctx, traces), t.startMetrics(ctx, metrics), t.startLogs(ctx, logs)); err != nil {
		t.Stop(ctx)
		return nil, err
	}
	return t, nil
}

func (t *Telemetry) startTraces(ctx context.Context, to *destination) error {
	if to == nil {
		return nil
	}
	exporter, err := to.spans(ctx, t.local)
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(t.resource), sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)
	t.flushes = append(t.flushes, provider.Shutdown)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, to *destination) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(t.resource), sdkmetric.WithReader(scraped)}
	if to != nil {
		exporter, err := to.metrics(ctx, t.local)
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	t.flushes = append(t.flushes, provider.Shutdown)
	return nil
}

func (t *Telemetry) startLogs(ctx context.Context, to *destination) error {
	if to == nil {
		return nil
	}
	exporter, err := to.logs(ctx, t.local)
	if err != nil {
		return err
	}
	provider := sdklog.NewLoggerProvider(sdklog.WithResource(t.resource), sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
	exported := sameLevel{Handler: otelslog.NewHandler(serviceName, otelslog.WithLoggerProvider(provider)), as: t.local.Handler()}
	t.Logger = slog.New(slog.NewMultiHandler(t.local.Handler(), exported))
	t.flushes = append(t.flushes, provider.Shutdown)
	return nil
}

// Stop sends what is still buffered, for a few seconds at most.
func (t *Telemetry) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	var flushing sync.WaitGroup
	for _, flush := range t.flushes {
		flushing.Go(func() {
			if err := flush(ctx); err != nil {
				t.local.Warn("the last of the telemetry was not sent", "error", err)
			}
		})
	}
	flushing.Wait()
}

// sameLevel gives a handler the level of another.
type sameLevel struct {
	slog.Handler
	as slog.Handler
}

func (h sameLevel) Enabled(ctx context.Context, level slog.Level) bool {
	return h.as.Enabled(ctx, level)
}

func (h sameLevel) WithAttrs(attrs []slog.Attr) slog.Handler {
	return sameLevel{h.Handler.WithAttrs(attrs), h.as}
}

func (h sameLevel) WithGroup(name string) slog.Handler {
	return sameLevel{h.Handler.WithGroup(name), h.as}
}
