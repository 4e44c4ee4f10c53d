package catalog_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

// This test is not parallel, because it replaces the process's providers.
func TestOrchestrationMakesOneTraceOfAMixedTreeAndMeasuresIt(t *testing.T) {
	spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	tracers, meters := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))
	otel.SetTracerProvider(tracers)
	otel.SetMeterProvider(meters)
	t.Cleanup(func() {
		otel.SetTracerProvider(tracenoop.NewTracerProvider())
		otel.SetMeterProvider(metricnoop.NewMeterProvider())
		assert.NoError(t, tracers.Shutdown(context.Background()))
	})

	o := newOrchestra(newStage(t, engines[0].open(t)))
	childrenGate, parentGate := make(chan struct{}), make(chan struct{})
	workers := []*agents.Worker{o.newWorker(agents.A2Av03, working(parentGate)), o.newWorker(agents.A2Av1, working(childrenGate)), o.newWorker(agents.ACP, working(childrenGate))}
	parent := o.delegate(agents.NewExecution(workers[0].Agent))
	tree := []*delegated{parent}
	for _, w := range workers[1:] {
		child := o.delegate(agents.NewChild(parent.Execution(), w.Agent))
		child.until(execution.Running)
		w.Disconnect()
		child.untilNoted("reattached")
		tree = append(tree, child)
	}
	close(childrenGate)
	close(parentGate)

	traceID := parent.Execution().Trace.ID()
	for i, d := range tree {
		d.ends(execution.Completed)
		origin := d.artifacts()[0].Provenance[0]
		assert.Equal(t, []any{d.id, workers[i].Agent.ID, traceID}, []any{origin.ExecutionID, origin.AgentID, origin.TraceID})
		assert.Contains(t, workers[i].Jobs()[0].Header.Get("Traceparent"), traceID)
	}

	var operations []string
	steps := 0
	for _, span := range spans.Ended() {
		labels := attribute.NewSet(span.Attributes()...)
		isStep := strings.HasPrefix(span.Name(), "durable.step.")
		if isStep || strings.HasPrefix(span.Name(), "orchestration.") {
			assert.EqualValues(t, traceID, span.SpanContext().TraceID().String(), span.Name())
		}
		if isStep {
			steps++
		}
		if span.Name() == "orchestration.attempt" {
			assert.Equal(t, parent.id, labelOf(labels, "orchestration.root_execution_id"))
			assert.True(t, slices.ContainsFunc(span.Events(), func(event sdktrace.Event) bool { return event.Name == string(execution.Progress) }))
			operations = append(operations, labelOf(labels, "orchestration.agent_id", "orchestration.operation", "orchestration.attempt_number"))
		}
	}
	assert.Equal(t, 4*14, steps)
	assert.ElementsMatch(t, []string{
		"agent-a2a-0.3 delegate 1", "agent-a2a-1.0 delegate 1", "agent-a2a-1.0 subscribe 1", "agent-acp delegate 1", "agent-acp subscribe 1", "agent-acp delegate 2",
	}, operations)

	var collected metricdata.ResourceMetrics
	require.NoError(t, metrics.Collect(t.Context(), &collected))
	var measured []string
	note := func(name string, labels attribute.Set, count any) {
		if name, ours := strings.CutPrefix(name, "orchestration."); ours && labelOf(labels, "usage_account_uid") == o.control.Account {
			measured = append(measured, fmt.Sprint(name, " ", labelOf(labels, "protocol", "outcome", "state", "recovery"), " ", count))
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, metric := range scope.Metrics {
			switch data := metric.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					note(metric.Name, point.Attributes, point.Value)
				}
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					note(metric.Name, point.Attributes, point.Count)
				}
			}
		}
	}
	assert.ElementsMatch(t, []string{
		"delegations a2a created 2", "delegations acp created 1",
		"first_worker_event_seconds a2a 2", "first_worker_event_seconds acp 1", "acceptance_seconds a2a 2", "acceptance_seconds acp 1",
		"executions.settled a2a completed none 1", "executions.settled a2a completed disconnected 1", "executions.settled acp completed worker_lost 1",
		"execution.duration a2a completed 2", "execution.duration acp completed 1", "artifacts a2a committed 2", "artifacts acp committed 1",
	}, measured)
}

// labelOf joins the values of those keys that labels has.
func labelOf(labels attribute.Set, keys ...attribute.Key) string {
	var values []string
	for _, key := range keys {
		if value, ok := labels.Value(key); ok {
			values = append(values, fmt.Sprint(value.AsInterface()))
		}
	}
	return strings.Join(values, " ")
}
