package export

import (
	"context"
	"log/slog"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// failures logs when a signal's exports begin to fail, and when they work again.
type failures struct {
	log     *slog.Logger
	signal  signal
	failing atomic.Bool
}

// note swallows the error, which the SDK would report every time.
func (f *failures) note(err error) error {
	switch failed := err != nil; {
	case f.failing.Swap(failed) == failed:
	case failed:
		f.log.Warn("telemetry export is failing; this is logged once, until it works again", "signal", f.signal, "error", err)
	default:
		f.log.Info("telemetry export works again", "signal", f.signal)
	}
	return nil
}

type spanExporter struct {
	sdktrace.SpanExporter
	*failures
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return e.note(e.SpanExporter.ExportSpans(ctx, spans))
}

func (d *destination) spans(ctx context.Context, log *slog.Logger) (e spanExporter, err error) {
	e.failures = &failures{log: log, signal: d.signal}
	if d.grpc {
		e.SpanExporter, err = otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(d.url), otlptracegrpc.WithHeaders(d.headers))
	} else {
		e.SpanExporter, err = otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(d.url), otlptracehttp.WithHeaders(d.headers))
	}
	return e, err
}

type metricExporter struct {
	sdkmetric.Exporter
	*failures
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	return e.note(e.Exporter.Export(ctx, metrics))
}

func (d *destination) metrics(ctx context.Context, log *slog.Logger) (e metricExporter, err error) {
	e.failures = &failures{log: log, signal: d.signal}
	if d.grpc {
		e.Exporter, err = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(d.url), otlpmetricgrpc.WithHeaders(d.headers))
	} else {
		e.Exporter, err = otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(d.url), otlpmetrichttp.WithHeaders(d.headers))
	}
	return e, err
}

type logExporter struct {
	sdklog.Exporter
	*failures
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	return e.note(e.Exporter.Export(ctx, records))
}

func (d *destination) logs(ctx context.Context, log *slog.Logger) (e logExporter, err error) {
	e.failures = &failures{log: log, signal: d.signal}
	if d.grpc {
		e.Exporter, err = otlploggrpc.New(ctx, otlploggrpc.WithEndpointURL(d.url), otlploggrpc.WithHeaders(d.headers))
	} else {
		e.Exporter, err = otlploghttp.New(ctx, otlploghttp.WithEndpointURL(d.url), otlploghttp.WithHeaders(d.headers))
	}
	return e, err
}
