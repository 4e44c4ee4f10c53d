package durableotel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
)

const uidKey = attribute.Key("durable.task_uid")

func ofRun(uid, workflow string) trace.SpanStartOption {
	return trace.WithAttributes(uidKey.String(uid), attribute.String("durable.workflow", workflow))
}

// finish ends a span. An error's text may quote an input, so the status has only its code.
func finish(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, codeOf(err))
	}
	span.End()
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[*durable.Error](err); ok {
		return cmp.Or(failure.Code, durable.ErrFailed.Code)
	}
	return durable.ErrFailed.Code
}

// BeginStart opens the span durable.start, and end closes it with the start's error.
// It and [Telemetry.BeginStep] are for a layer that has starts and steps of its own. Other programs need only Instrument.
func (t *Telemetry) BeginStart(ctx context.Context, uid, workflow string, options ...trace.SpanStartOption) (_ context.Context, end func(error)) {
	ctx, span := t.tracer().Start(ctx, "durable.start", append(slices.Clip(options), ofRun(uid, workflow))...)
	return ctx, func(err error) { finish(span, err) }
}

// Outcome is how one call of a step came out.
type Outcome string

// The first three finish the call's attempt, and are counted. After the others the step is called again.
const (
	Completed   Outcome = "completed"
	Failed      Outcome = "failed"
	Cancelled   Outcome = "cancelled"
	Waiting     Outcome = "waiting"
	Interrupted Outcome = "interrupted"
)

// BeginStep opens the span durable.step.<name> for one call of a step. end closes it and records the step's
// instruments; code is the failure's, if there is one.
func (t *Telemetry) BeginStep(ctx context.Context, call durable.StepCall, options ...trace.SpanStartOption) (_ context.Context, end func(outcome Outcome, code string)) {
	began := time.Now()
	ctx, span := t.tracer().Start(ctx, "durable.step."+call.Name, append(slices.Clip(options), ofRun(call.Run.UID, call.Run.Workflow))...)
	return ctx, func(outcome Outcome, code string) {
		span.SetAttributes(attribute.Int("durable.attempt", call.Attempt), attribute.String("durable.outcome", string(outcome)))
		if outcome == Failed {
			span.SetStatus(codes.Error, code)
		}
		span.End()

		labels := metric.WithAttributes(attribute.String("workflow", call.Run.Workflow), attribute.String("step", call.Name))
		t.stepDuration.Record(ctx, time.Since(began).Seconds(), labels)
		if outcome != Waiting && outcome != Interrupted {
			t.steps.Add(ctx, 1, labels, metric.WithAttributes(attribute.String("outcome", string(outcome))))
		}
	}
}
