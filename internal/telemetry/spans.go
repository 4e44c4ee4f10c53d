// Package telemetry reports what runs do, as OpenTelemetry spans and instruments. It uses the global
// providers, which package export installs, and is the same for every engine.
package telemetry

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope = "github.com/datalayer/datalayer-durable"

	// traceparent and account name a run's labels, and arguments that it may have.
	traceparent = "traceparent"
	account     = "usage_account_uid"
	// maxUID keeps an argument that is no uid out of labels and spans.
	maxUID = 255
)

// Run is what spans say of a run.
type Run struct {
	UID, Workflow string
	Arguments     json.RawMessage
	// Labels carry the starting call's trace context and account, from [Start] to each [Step].
	Labels map[string]string
}

// Start opens the span durable.start. It adds to run.Labels, which must not be nil and which the engine
// must store with the run. Call end with the start's error.
func Start(ctx context.Context, run Run) (_ context.Context, end func(error)) {
	// A step that starts a run is the call that started it, and passes its own account on.
	noteCall(ctx, run.Labels)
	inherited, _ := ctx.Value(accountKey{}).(string)
	args := readArguments(run.Arguments)
	if uid := cmp.Or(run.Labels[account], string(args.UsageAccount), inherited, args.owner()); uid != "" {
		run.Labels[account] = uid
	}
	ctx, span := open(ctx, "durable.start", run, args)
	noteCall(ctx, run.Labels)
	return ctx, func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, "the start failed") // The error may quote an argument.
		}
		span.End()
	}
}

// noteCall takes ctx's span for the call that started the run, unless another is known.
func noteCall(ctx context.Context, labels map[string]string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if labels[traceparent] == "" && carrier[traceparent] != "" {
		labels[traceparent] = carrier[traceparent]
	}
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

type accountKey struct{}

// Step opens the span durable.step.<name> for one call of a step. end closes it and records the step's
// instruments; code is the failure's, if there is one.
func Step(ctx context.Context, run Run, name string, attempt int) (_ context.Context, end func(outcome Outcome, code string)) {
	began := time.Now()
	ctx, span := open(context.WithValue(ctx, accountKey{}, run.Labels[account]), "durable.step."+name, run, readArguments(run.Arguments))
	return ctx, func(outcome Outcome, code string) {
		span.SetAttributes(attribute.Int("durable.attempt", attempt), attribute.String("durable.outcome", string(outcome)))
		if outcome == Failed {
			span.SetStatus(codes.Error, code)
		}
		span.End()

		labels := metric.WithAttributes(attribute.String("workflow", run.Workflow), attribute.String("step", name))
		instruments().stepDuration.Record(ctx, time.Since(began).Seconds(), labels)
		if outcome != Waiting && outcome != Interrupted {
			instruments().steps.Add(ctx, 1, labels, metric.WithAttributes(attribute.String("outcome", string(outcome))))
		}
	}
}

// Sandbox names the sandbox on the span of a step that has only just learnt it.
func Sandbox(ctx context.Context, uid string) {
	trace.SpanFromContext(ctx).SetAttributes(sandboxKey.String(uid))
}

const sandboxKey = attribute.Key("durable.sandbox_uid")

// open starts a span under the run's traceparent argument, or else as a root. A run outlives the call
// that started it, so that call is only a link.
func open(ctx context.Context, name string, run Run, args arguments) (context.Context, trace.Span) {
	attributes := []attribute.KeyValue{attribute.String("durable.task_uid", run.UID), attribute.String("durable.workflow", run.Workflow)}
	if uid := cmp.Or(args.Sandbox, args.Runtime); uid != "" {
		attributes = append(attributes, sandboxKey.String(string(uid)))
	}
	if uid := run.Labels[account]; uid != "" {
		attributes = append(attributes, attribute.String(account, uid))
	}
	var links []trace.Link
	if call := spanContext(run.Labels[traceparent]); call.IsValid() {
		links = append(links, trace.Link{SpanContext: call})
		attributes = append(attributes, attribute.String("durable.started_by_trace", call.TraceID().String()))
	}
	ctx = trace.ContextWithSpanContext(ctx, spanContext(string(args.Traceparent)))
	return otel.Tracer(scope).Start(ctx, name, trace.WithAttributes(attributes...), trace.WithLinks(links...))
}

func spanContext(header string) trace.SpanContext {
	carrier := propagation.MapCarrier{traceparent: strings.ToLower(header)}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// arguments are those that say whose run it is, and where it works.
type arguments struct {
	Traceparent  identifier `json:"traceparent"`
	Sandbox      identifier `json:"sandbox_uid"`
	Runtime      identifier `json:"runtime_name"`
	UsageAccount identifier `json:"usage_account_uid"`
	Account      identifier `json:"account_uid"`
	Organization identifier `json:"org_uid"`
	User         identifier `json:"user_uid"`
}

func (a arguments) owner() string { return string(cmp.Or(a.Account, a.Organization, a.User)) }

func readArguments(raw json.RawMessage) (args arguments) {
	_ = json.Unmarshal(raw, &args) // Checking arguments is the workflow's job. What doesn't decode stays empty.
	return args
}

// identifier is a short string, trimmed. A longer one reads as empty.
type identifier string

func (i *identifier) UnmarshalText(text []byte) error {
	if len(text) <= maxUID {
		*i = identifier(strings.TrimSpace(string(text)))
	}
	return nil
}
