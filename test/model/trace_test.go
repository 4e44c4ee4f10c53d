package model

import (
	"context"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
)

// Each start and message of a script begins a trace, whose id spells its tenant. So a run's trace is that of its tenant.
const (
	tracePrefix = "of:"
	ownTrace    = "of its own"
)

var telemetry = durableotel.New(sdktrace.NewTracerProvider(), nil)

// onBehalfOf returns the context of a call for a tenant.
func onBehalfOf(ctx context.Context, name string) context.Context {
	span := trace.SpanContextConfig{SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled}
	copy(span.TraceID[:], tracePrefix+name)
	return trace.ContextWithSpanContext(tenant.With(ctx, name), trace.NewSpanContext(span))
}

// noteTrace notes the trace that a step is in.
type noteTrace struct {
	plain
	name string
}

func (s noteTrace) run(f frame) error { return f.note(f.Trace(s.name)) }
func (s noteTrace) String() string    { return "note the trace in step " + s.name }

func traceStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{{16, func() statement {
		a.traced = true
		return noteTrace{name: a.name(when(in.inLoop, repeated+"-") + "t")}
	}}}
}

func (b branch) Trace(step string) (string, error) {
	return b.Step(step, false, 1, func(string) (string, error) {
		if b.run.tenant == scheduleName {
			return ownTrace, nil
		}
		return tracePrefix + b.run.tenant, nil
	})
}

func (l library) Trace(step string) (string, error) {
	return durable.Step(l.ctx, step, func(ctx context.Context) (string, error) {
		id := trace.SpanContextFromContext(ctx).TraceID()
		if text := strings.TrimRight(string(id[:]), "\x00"); text == "" || strings.HasPrefix(text, tracePrefix) {
			return text, nil
		}
		return ownTrace, nil
	})
}

// instrumented returns the configuration of one of the script's processes.
func (d *deployment) instrumented(config durable.Config) durable.Config {
	if d.script.traced {
		return telemetry.Instrument(config)
	}
	return config
}
