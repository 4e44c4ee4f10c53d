// Package telemetry adds what is the catalog's own to the spans and instruments of package durableotel: accounts, sandboxes,
// links to the starting call, and gauges. It uses the global providers, which package export installs, and is the same for every engine.
package telemetry

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/telemetry/sandboxattr"
)

const (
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
	ctx, options := describe(ctx, run, args)
	ctx, end = durableotel.Global().BeginStart(ctx, run.UID, run.Workflow, options...)
	noteCall(ctx, run.Labels)
	return ctx, end
}

// noteCall takes ctx's span for the call that started the run, unless another is known.
func noteCall(ctx context.Context, labels map[string]string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if labels[traceparent] == "" && carrier[traceparent] != "" {
		labels[traceparent] = carrier[traceparent]
	}
}

type accountKey struct{}

// Step opens the span durable.step.<name> for one call of a step. end closes it and records the step's
// instruments; code is the failure's, if there is one.
func Step(ctx context.Context, run Run, name string, attempt int) (_ context.Context, end func(outcome durableotel.Outcome, code string)) {
	ctx, options := describe(context.WithValue(ctx, accountKey{}, run.Labels[account]), run, readArguments(run.Arguments))
	call := durabletype.StepCall{Run: &durabletype.Identity{UID: run.UID, Workflow: run.Workflow}, Name: name, Attempt: attempt}
	return durableotel.Global().BeginStep(ctx, call, options...)
}

// describe prepares for a span under the run's traceparent argument, or else a root. A run outlives the call
// that started it, so that call is only a link.
func describe(ctx context.Context, run Run, args arguments) (context.Context, []trace.SpanStartOption) {
	var attributes []attribute.KeyValue
	if uid := cmp.Or(args.Sandbox, args.Runtime); uid != "" {
		attributes = append(attributes, sandboxattr.Key.String(string(uid)))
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
	return ctx, []trace.SpanStartOption{trace.WithAttributes(attributes...), trace.WithLinks(links...)}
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
