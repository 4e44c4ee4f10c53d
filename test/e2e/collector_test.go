package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	logservice "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

const otelKey = "otel-key"

// collector receives OTLP. Read its fields once the process that exports has exited.
type collector struct {
	t  *testing.T
	mu sync.Mutex

	spans []*trace.Span
	// metrics holds each instrument's latest export.
	metrics   map[string]*metrics.Metric
	logs      []string
	resources []map[string]string
}

// newCollector returns a collector, and the environment that exports to it.
func newCollector(t *testing.T, protocol string) (*collector, env) {
	c := &collector{t: t, metrics: map[string]*metrics.Metric{}}
	listen := map[string]func() string{"grpc": c.overGRPC, "http/protobuf": c.overHTTP}[protocol]
	return c, env{"OTEL_EXPORTER_OTLP_ENDPOINT": listen(), "OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "DATALAYER_OTEL_API_KEY": otelKey}
}

func (c *collector) overGRPC() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	// The interceptor answers in place of the services, which are registered for their types.
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		return c.receive(metadata.ValueFromIncomingContext(ctx, "authorization"), request), nil
	}))
	traceservice.RegisterTraceServiceServer(server, traceservice.UnimplementedTraceServiceServer{})
	metricservice.RegisterMetricsServiceServer(server, metricservice.UnimplementedMetricsServiceServer{})
	logservice.RegisterLogsServiceServer(server, logservice.UnimplementedLogsServiceServer{})
	go func() { _ = server.Serve(listener) }()
	c.t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func (c *collector) overHTTP() string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := map[string]proto.Message{
			"/otlp/v1/traces":  &traceservice.ExportTraceServiceRequest{},
			"/otlp/v1/metrics": &metricservice.ExportMetricsServiceRequest{},
			"/otlp/v1/logs":    &logservice.ExportLogsServiceRequest{},
		}[r.URL.Path]
		body, err := io.ReadAll(r.Body)
		if err == nil && assert.NotNil(c.t, request, r.URL.Path) && assert.NoError(c.t, proto.Unmarshal(body, request)) {
			c.receive(r.Header["Authorization"], request)
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	c.t.Cleanup(server.Close)
	return server.URL + "/otlp/"
}

func (c *collector) receive(authorization []string, request any) (response any) {
	assert.Equal(c.t, []string{"Bearer " + otelKey}, authorization)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch request := request.(type) {
	case *traceservice.ExportTraceServiceRequest:
		for _, resource := range request.ResourceSpans {
			c.resources = append(c.resources, attributes(resource.Resource.Attributes))
			for _, scope := range resource.ScopeSpans {
				c.spans = append(c.spans, scope.Spans...)
			}
		}
		return &traceservice.ExportTraceServiceResponse{}
	case *metricservice.ExportMetricsServiceRequest:
		for _, resource := range request.ResourceMetrics {
			c.resources = append(c.resources, attributes(resource.Resource.Attributes))
			for _, scope := range resource.ScopeMetrics {
				for _, metric := range scope.Metrics {
					c.metrics[metric.Name] = metric
				}
			}
		}
		return &metricservice.ExportMetricsServiceResponse{}
	default:
		for _, resource := range request.(*logservice.ExportLogsServiceRequest).ResourceLogs {
			for _, scope := range resource.ScopeLogs {
				for _, record := range scope.LogRecords {
					c.logs = append(c.logs, record.SeverityText+" "+record.Body.GetStringValue())
				}
			}
		}
		return &logservice.ExportLogsServiceResponse{}
	}
}

// drain stops a server, which sends what it has buffered, and orders that before the test's reads.
func (c *collector) drain(s server) {
	s.terminate()
	require.Zero(c.t, s.exitCode())
	c.mu.Lock()
	defer c.mu.Unlock()
	require.NotEmpty(c.t, c.resources, "nothing was exported")
}

func attributes(pairs []*common.KeyValue) map[string]string {
	values := map[string]string{}
	for _, pair := range pairs {
		values[pair.Key] = pair.Value.GetStringValue()
	}
	return values
}

func (c *collector) spansOf(uid string) (spans []*trace.Span) {
	for _, span := range c.spans {
		if attributes(span.Attributes)["durable.task_uid"] == uid {
			spans = append(spans, span)
		}
	}
	return spans
}

func traceparent(traceID, spanID []byte) string {
	return "00-" + hex.EncodeToString(traceID) + "-" + hex.EncodeToString(spanID) + "-01"
}

// point is a counter's value or a histogram's count, with its labels.
type point struct {
	labels map[string]string
	count  int64
}

func (c *collector) points(instrument string) (points []point) {
	for _, p := range c.metrics[instrument].GetSum().GetDataPoints() {
		points = append(points, point{attributes(p.Attributes), p.GetAsInt()})
	}
	for _, p := range c.metrics[instrument].GetHistogram().GetDataPoints() {
		points = append(points, point{attributes(p.Attributes), int64(p.Count)})
	}
	return points
}
