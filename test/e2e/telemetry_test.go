package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const (
	callTrace = "00-11111111111111111111111111111111-1111111111111111-01"
	treeTrace = "00-22222222222222222222222222222222-2222222222222222-01"
)

// withRefusingAgents has every approval that names a person fail at request_approval.
func withRefusingAgents(t *testing.T, e env) env {
	agents := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail": "no such tool"}`, http.StatusUnprocessableEntity)
	}))
	t.Cleanup(agents.Close)
	return e.with(env{"DATALAYER_AI_AGENTS_URL": agents.URL, "DATALAYER_AI_AGENTS_API_KEY": "agents-key"})
}

func named(spans []*trace.Span, name string) []*trace.Span {
	return slices.DeleteFunc(slices.Clone(spans), func(span *trace.Span) bool { return span.Name != name })
}

func TestSpansInstrumentsAndLogsReachACollector(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			c, exporting := newCollector(t, protocol)
			s := serve(t, withRefusingAgents(t, onPostgres(t)).with(exporting).with(env{"DATALAYER_DURABLE_APPLICATION_VERSION": "7.1"}))
			s.runTracedApprovals()
			c.drain(s)

			checkSpans(t, c)
			checkInstruments(t, c)
			assert.Contains(t, c.logs, "INFO serving the API")
			assert.Contains(t, c.logs, "WARN a step failed")
			for _, resource := range c.resources {
				assert.Subset(t, resource, map[string]string{"service.name": "datalayer-durable", "service.version": "7.1"})
			}
			assert.NotContains(t, s.output(), otelKey)
		})
	}
}

// runTracedApprovals does what checkSpans and checkInstruments expect.
func (s server) runTracedApprovals() {
	traced := s
	traced.header = http.Header{"X-Api-Key": {gatewayKey}, "Traceparent": {callTrace}}
	traced.start(`{"workflow": "ApprovalWorkflow", "task_uid": "tsk_tree",
		"arguments": {"tool": "deploy", "org_uid": "org_1", "runtime_name": "rt_1", "traceparent": "` + treeTrace + `"}}`)
	s.await("tsk_tree", wire.Waiting)
	s.approve("tsk_tree")
	s.requireApproved("tsk_tree")
	s.start(personsApproval)
	s.await("tsk_1", wire.Failed)
}

func checkSpans(t *testing.T, c *collector) {
	inTree := c.spansOf("tsk_tree")
	require.Len(t, named(inTree, "durable.start"), 1)
	require.Len(t, named(inTree, "durable.step.request_approval"), 1)
	for _, span := range inTree {
		assert.Subset(t, attributes(span.Attributes), map[string]string{
			"durable.workflow": "ApprovalWorkflow", "durable.sandbox_uid": "rt_1", "usage_account_uid": "org_1",
			"durable.started_by_trace": strings.Repeat("1", 32),
		}, span.Name)
		assert.Equal(t, treeTrace, traceparent(span.TraceId, span.ParentSpanId), span.Name)
		require.Len(t, span.Links, 1, span.Name)
		assert.Equal(t, callTrace, traceparent(span.Links[0].TraceId, span.Links[0].SpanId), span.Name)
	}

	// With no trace to join or to link to, a step is a root, and links to the start.
	alone := c.spansOf("tsk_1")
	start, request := named(alone, "durable.start"), named(alone, "durable.step.request_approval")
	require.Len(t, start, 1)
	require.Len(t, request, 1)
	assert.Empty(t, request[0].ParentSpanId)
	require.Len(t, request[0].Links, 1)
	assert.Equal(t, start[0].SpanId, request[0].Links[0].SpanId)
	assert.Equal(t, "usr_1", attributes(request[0].Attributes)["usage_account_uid"])
	assert.Equal(t, trace.Status_STATUS_CODE_ERROR, request[0].Status.Code)
}

func checkInstruments(t *testing.T, c *collector) {
	labels := map[string][]string{}
	for name := range c.metrics {
		for _, point := range c.points(name) {
			if names := slices.Sorted(maps.Keys(point.labels)); strings.HasPrefix(name, "durable.") && !slices.Equal(names, labels[name]) {
				labels[name] = append(labels[name], names...)
			}
			assert.NotRegexp(t, "tsk_|org_1|usr_1|rt_1", fmt.Sprint(point.labels), name)
		}
	}
	assert.Equal(t, map[string][]string{
		"durable.step.duration": {"step", "workflow"}, "durable.queue.wait": {"queue"}, "durable.recoveries": {"workflow"},
		"durable.runs": {"status", "workflow"}, "durable.steps": {"outcome", "step", "workflow"}, "durable.stalls": {"code", "workflow"},
	}, labels)
	assert.Equal(t, "s", c.metrics["durable.step.duration"].GetUnit())
	assert.Equal(t, "s", c.metrics["durable.queue.wait"].GetUnit())

	const workflow, step = "ApprovalWorkflow", "request_approval"
	for _, status := range []string{"completed", "failed"} {
		assert.Contains(t, c.points("durable.runs"), point{map[string]string{"workflow": workflow, "status": status}, 1})
		assert.Contains(t, c.points("durable.steps"), point{map[string]string{"workflow": workflow, "step": step, "outcome": status}, 1})
	}
	assert.Contains(t, c.points("durable.step.duration"), point{map[string]string{"workflow": workflow, "step": step}, 2})
	assert.Contains(t, c.points("durable.recoveries"), point{map[string]string{"workflow": workflow}, 0})
}

func TestAReplayEmitsNothingTwice(t *testing.T) {
	t.Parallel()
	c, exporting := newCollector(t, "grpc")
	e := onPostgres(t).with(exporting)
	first := serve(t, e)
	first.start(approvalOf("tsk_1"))
	first.await("tsk_1", wire.Waiting)
	c.drain(first)

	second := serve(t, e)
	second.approve("tsk_1")
	second.requireApproved("tsk_1")
	assert.NotContains(t, second.metrics(), `step="request_approval"`)
	c.drain(second)

	finished := map[string]int{}
	for _, span := range c.spansOf("tsk_1") {
		if attributes(span.Attributes)["durable.outcome"] != "waiting" {
			finished[span.Name]++
		}
	}
	assert.Subset(t, finished, map[string]int{"durable.start": 1, "durable.step.request_approval": 1})
	assert.Equal(t, []int{1}, slices.Compact(slices.Collect(maps.Values(finished))), "%v", finished)
}

func TestARunThatLostItsWorkerCountsAsOneRecovery(t *testing.T) {
	t.Parallel()
	agents := newAgents(t)
	e := agents.env()
	agents.midStep(e).kill()
	second := serve(t, e)
	second.await("tsk_1", wire.Waiting)
	second.approve("tsk_1")
	second.requireApproved("tsk_1")
	assert.Contains(t, second.metrics(), `durable_recoveries_total{workflow="ApprovalWorkflow"} 1`+"\n")
}

func TestAFailingExportIsLoggedOnceAndHarmsNoRun(t *testing.T) {
	t.Parallel()
	var exports atomic.Int32
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		exports.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(refusing.Close)
	s := serve(t, inMemory().with(env{"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": refusing.URL, "OTEL_METRIC_EXPORT_INTERVAL": "50"}))
	s.start(approvalOf("tsk_1"))
	s.approve("tsk_1")
	s.requireApproved("tsk_1")
	require.Eventually(t, func() bool { return exports.Load() > 3 }, patience, tick)
	s.terminate()
	require.Zero(t, s.exitCode())
	assert.Equal(t, 1, strings.Count(s.output(), "401 Unauthorized"), s.output())
}

func TestExportedLogsKeepToTheLogLevel(t *testing.T) {
	t.Parallel()
	c, exporting := newCollector(t, "http/protobuf")
	p := launch(t, inMemory().with(exporting).with(env{"LOG_LEVEL": "warning"}), "serve")
	p.awaitOutput("keeps nothing")
	c.drain(server{process: p})
	require.NotEmpty(t, c.logs)
	for _, line := range c.logs {
		assert.NotRegexp(t, "^(INFO|DEBUG)", line)
	}
}
