package features

import (
	"context"
	"crypto/sha256"

	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
)

// outOfTrace stands for the scene of a step that is not in its scene's trace.
const outOfTrace = "out of trace"

func traceOf(scene string) trace.TraceID {
	sum := sha256.Sum256([]byte(scene))
	return trace.TraceID(sum[:16])
}

// withTrace returns a context whose calls are in a scene's trace.
func withTrace(ctx context.Context, scene string) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceOf(scene), SpanID: trace.SpanID{1}}))
}

// inItsTrace reports whether a step is in its scene's trace or, if a schedule started its run, in another.
func inItsTrace(ctx context.Context, scene string, run *durable.Identity) bool {
	return (trace.SpanContextFromContext(ctx).TraceID() == traceOf(scene)) != (run.Workflow == ticker.Name)
}
