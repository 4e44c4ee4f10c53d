// Package durableotel reports what runs do, as OpenTelemetry traces and metrics.
//
//	client, err := durable.New(ctx, pool, durableotel.Instrument(config))
//
// Do so in every process, those that only start and signal runs included. A run is then part of the trace
// of the call that started it, with its children, on whichever workers it is executed. A replay adds nothing.
//
// Spans and instruments hold names, uids and errors' codes, and never an input, a result or an error's text.
// The package links OpenTelemetry's API only: setting up an SDK and its exporters is the program's job.
package durableotel

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
)

// Scope names the tracer and the meter.
const Scope = "github.com/datalayer/datalayer-durable"

// Telemetry reports to one pair of providers. It is a [durable.Observer] and a [durable.StallObserver], and as
// such records the instruments of runs; [Telemetry.Instrument] adds spans, and the instruments of steps.
type Telemetry struct {
	tracer func() trace.Tracer
	instruments
}

// New returns a Telemetry that reports to the providers. Nil stands for the global one.
func New(traces trace.TracerProvider, metrics metric.MeterProvider) *Telemetry {
	tracer := func() trace.Tracer { return otel.Tracer(Scope) }
	if traces != nil {
		tracer = func() trace.Tracer { return traces.Tracer(Scope) }
	}
	if metrics == nil {
		metrics = otel.GetMeterProvider()
	}
	return &Telemetry{tracer: tracer, instruments: newInstruments(metrics.Meter(Scope))}
}

// Global returns the Telemetry of the global providers, which may be set later.
func Global() *Telemetry { return global() }

var global = sync.OnceValue(func() *Telemetry { return New(nil, nil) })

// Instrument is [Telemetry.Instrument] for the global providers.
func Instrument(config durable.Config) durable.Config { return Global().Instrument(config) }

// Instrument returns config with an interceptor outside those that it has, and an observer beside any that it has.
func (t *Telemetry) Instrument(config durable.Config) durable.Config {
	for _, workflow := range config.Workflows {
		t.Declare(workflow.Name)
	}
	config.Interceptors = slices.Concat([]durable.Interceptor{{Start: t.start, Send: t.send, Run: t.run, Step: t.step}}, config.Interceptors)
	if config.Observer == nil {
		config.Observer = t
	} else {
		config.Observer = beside{t, config.Observer}
	}
	return config
}

// beside tells the program's own observer too.
type beside struct {
	ours   *Telemetry
	theirs durable.Observer
}

func (o beside) Claimed(run *durable.Identity, waited time.Duration, recovered bool) {
	o.ours.Claimed(run, waited, recovered)
	o.theirs.Claimed(run, waited, recovered)
}

func (o beside) Step(ctx context.Context, run *durable.Identity, name string) (context.Context, func(error)) {
	return o.theirs.Step(ctx, run, name)
}

func (o beside) Ended(workflow string, status durable.Status) {
	o.ours.Ended(workflow, status)
	o.theirs.Ended(workflow, status)
}

func (o beside) Stalled(workflow, uid string, cause *durable.Error) {
	o.ours.Stalled(workflow, uid, cause)
	if theirs, ok := o.theirs.(durable.StallObserver); ok {
		theirs.Stalled(workflow, uid, cause)
	}
}
