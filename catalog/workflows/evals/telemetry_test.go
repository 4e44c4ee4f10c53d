package evals

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func TestARunIsMeasuredAndABlockedOneCountsZeroTasks(t *testing.T) {
	t.Parallel()
	reader := sdkmetric.NewManualReader()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	e := &evaluation{definition: definition{RunMode: "Batch", QueuedAt: time.Now()}}
	for _, sum := range []tally{
		{Executed: 3, Answered: 2, FirstTaskAt: e.QueuedAt.Add(7 * time.Second)},
		{stopReason: stopReason{BlockedReason: ReasonNoCompute, Cause: &FailureCause{}}},
	} {
		e.measure(t.Context(), sum, e.resultOf(sum))
	}

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	var points []string
	for _, m := range collected.ScopeMetrics[0].Metrics {
		add := func(labels attribute.Set, value any) {
			points = append(points, fmt.Sprintf("%s{%s} %v", m.Name, labels.Encoded(attribute.DefaultEncoder()), value))
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Value)
			}
		case metricdata.Histogram[int64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Sum)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Sum)
			}
		}
	}
	assert.ElementsMatch(t, []string{
		"evals.runs.settled{infrastructure=ok,run_mode=batch,status=completed} 1",
		"evals.runs.settled{infrastructure=failed,run_mode=batch,status=blocked} 1",
		"evals.tasks_per_run{run_mode=batch,status=completed} 3",
		"evals.tasks_per_run{run_mode=batch,status=blocked} 0",
		"evals.time_to_first_task{run_mode=batch,status=completed} 7",
	}, points)
}

func TestATeamsTaskIsTheRootOfItsOwnTrace(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	ctx, step := otel.Tracer("test").Start(t.Context(), "step")
	e := &evaluation{definition: definition{LaunchUID: "l", RunUID: "r", Subject: subject{Kind: kindTeam, Ref: "crew"}}}

	_, span := e.startTaskSpan(ctx, "c")
	span.End()

	ended := spans.Ended()[0]
	assert.Equal(t, "evals.task", ended.Name())
	assert.NotEqual(t, step.SpanContext().TraceID(), ended.SpanContext().TraceID())
	assert.Equal(t, []attribute.KeyValue{
		attribute.String("evals.launch_uid", "l"), attribute.String("evals.run_uid", "r"),
		attribute.String("evals.case_id", "c"), attribute.String("evals.subject", "team:crew"),
	}, ended.Attributes())
}
