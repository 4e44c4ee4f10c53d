package durableotel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
)

// caller has the W3C trace context of a start or a send. Baggage is left out, since it may hold anything.
var caller = durable.Carried[propagation.MapCarrier]{Name: "durable.trace"}

// carrySpan returns a context whose starts and sends carry span's trace context, in place of any that ctx carries.
func carrySpan(ctx context.Context, span trace.SpanContext) context.Context {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(ctx, span), headers)
	if _, err := caller.From(ctx); err != nil && len(headers) == 0 {
		return ctx
	}
	return caller.With(ctx, headers)
}

func spanIn(headers propagation.MapCarrier, _ error) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headers))
}

func (t *Telemetry) start(ctx context.Context, call durable.StartCall, next func(context.Context) error) (err error) {
	if call.Schedule != "" {
		return next(carrySpan(ctx, trace.SpanContext{})) // Each tick is a trace of its own.
	}
	ctx, end := t.BeginStart(ctx, call.UID, call.Workflow, trace.WithSpanKind(trace.SpanKindProducer))
	defer func() { end(err) }()
	return next(carrySpan(ctx, trace.SpanContextFromContext(ctx)))
}

func (t *Telemetry) send(ctx context.Context, call durable.SendCall, next func(context.Context) error) (err error) {
	ctx, span := t.tracer().Start(ctx, "durable.send", trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(uidKey.String(call.UID), attribute.String("durable.signal", call.Name)))
	defer func() { finish(span, err) }()
	return next(carrySpan(ctx, span.SpanContext()))
}

func (t *Telemetry) run(ctx context.Context, run *durable.Identity, next func(context.Context) error) (err error) {
	parent := spanIn(caller.From(ctx))
	if !parent.IsValid() {
		parent = ownTrace(run)
	}
	ctx, span := t.tracer().Start(trace.ContextWithSpanContext(ctx, parent), "durable.run", ofRun(run.UID, run.Workflow), trace.WithSpanKind(trace.SpanKindConsumer))
	defer func() { finish(span, err) }()
	return next(ctx)
}

// ownTrace gives a run that carries no trace, such as a scheduled one, the same trace id on every worker.
// It has no span id, so each turn is a root, and the sampler decides as it does for any root.
func ownTrace(run *durable.Identity) trace.SpanContext {
	sum := sha256.Sum256(fmt.Append(nil, run.UID, " ", run.StartedAt.UnixMicro()))
	return trace.SpanContext{}.WithTraceID(trace.TraceID(sum[:16]))
}

func (t *Telemetry) step(ctx context.Context, call durable.StepCall, next func(context.Context) error) (err error) {
	var options []trace.SpanStartOption
	if sender := spanIn(caller.FromSender(ctx)); sender.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: sender}))
	}
	ctx, end := t.BeginStep(ctx, call, options...)
	defer func() { end(outcomeOf(ctx, err), codeOf(err)) }()
	return next(ctx)
}

func outcomeOf(ctx context.Context, err error) Outcome {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, durable.ErrInterrupted):
		return Interrupted // Whatever it returned is not recorded.
	case err == nil:
		return Completed
	case errors.Is(cause, durable.ErrCancelled) || errors.Is(cause, durable.ErrDeadline) || errors.Is(cause, durable.ErrSkipped):
		return Cancelled
	}
	return Failed
}
