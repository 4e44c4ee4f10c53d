package durableotel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	order    = durable.Workflow[int, int]{Name: "Order"}
	ship     = durable.Workflow[int, int]{Name: "Ship"}
	approved = durable.Signal[int]{Name: "approved"}
)

func nothing(context.Context) error { return nil }

// collector holds what a Telemetry reports.
type collector struct {
	*durableotel.Telemetry
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
	tracer  trace.Tracer
}

func collect() *collector {
	c := &collector{spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(c.spans))
	c.Telemetry, c.tracer = durableotel.New(traces, sdkmetric.NewMeterProvider(sdkmetric.WithReader(c.metrics))), traces.Tracer("test")
	return c
}

func (c *collector) named(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(c.spans.Ended(), func(span sdktrace.ReadOnlySpan) bool { return span.Name() != name })
}

// counts returns a counter's values that are not zero, by their labels.
func (c *collector) counts(t *testing.T, name string) map[string]int64 {
	var all metricdata.ResourceMetrics
	require.NoError(t, c.metrics.Collect(context.Background(), &all))
	counts := map[string]int64{}
	for _, instrument := range all.ScopeMetrics[0].Metrics {
		if sum, ok := instrument.Data.(metricdata.Sum[int64]); ok && instrument.Name == name {
			for _, point := range sum.DataPoints {
				if point.Value > 0 {
					counts[point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
				}
			}
		}
	}
	return counts
}

func TestOneTraceHoldsARunItsChildAndItsRestart(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		c := collect()
		config := c.Instrument(durable.Config{Workflows: []durable.Handler{
			order.Handle(func(ctx durable.Context, _ int) (int, error) {
				err := durable.Do(ctx, "reserve", nothing)
				_, unheard := approved.Receive(ctx, durable.Forever)
				if err := errors.Join(err, unheard, durable.Do(ctx, "charge", nothing)); err != nil {
					return 0, err
				}
				return ship.Call(ctx, "", 0)
			}),
			ship.Handle(func(ctx durable.Context, _ int) (int, error) {
				return 0, durable.Do(ctx, "pack", func(context.Context) error { return &durable.Error{Code: "NO_BOX", Message: "hunter2"} })
			}),
		}})
		first, caller := r.Node(config), r.Node(c.Instrument(durable.Config{})).Client
		secret, err := baggage.Parse("token=hunter2")
		require.NoError(t, err)
		ctx, request := c.tracer.Start(baggage.ContextWithBaggage(r.Ctx, secret), "request")
		run, err := order.Start(ctx, caller, "run", 0)
		require.NoError(t, err)
		r.Until("run", durable.Waiting)
		first.Crash()
		second := r.Node(config)
		require.NoError(t, approved.Send(r.Ctx, caller, "run", 1))
		rig.Failure(r, run, &durable.Error{Code: "NO_BOX"})
		second.Stop(r.Ctx)

		for name, count := range map[string]int{"durable.start": 2, "durable.step.reserve": 1, "durable.step.charge": 1, "durable.step.pack": 1} {
			require.Len(t, c.named(name), count, name)
		}
		for _, span := range c.spans.Ended() {
			assert.Equal(t, span.Name() != "durable.send", span.SpanContext().TraceID() == request.SpanContext().TraceID(), span.Name())
			assert.NotContains(t, fmt.Sprint(span.Attributes(), span.Status(), span.Events()), "hunter2")
		}
		assert.Equal(t, "NO_BOX", c.named("durable.step.pack")[0].Status().Description)
		links := c.named("durable.step.charge")[0].Links()
		require.Len(t, links, 1)
		assert.Equal(t, c.named("durable.send")[0].SpanContext().SpanID(), links[0].SpanContext.SpanID())
		history, err := caller.Export(r.Ctx, "run")
		require.NoError(t, err)
		assert.NotContains(t, history.Carried, "hunter2")

		assert.Equal(t, map[string]int64{"status=failed,workflow=Order": 1, "status=failed,workflow=Ship": 1}, c.counts(t, "durable.runs"))
		assert.Equal(t, map[string]int64{
			"outcome=completed,step=reserve,workflow=Order": 1, "outcome=completed,step=charge,workflow=Order": 1, "outcome=failed,step=pack,workflow=Ship": 1,
		}, c.counts(t, "durable.steps"))
	})
}

func TestEachTickOfAScheduleIsOneTraceOfItsOwn(t *testing.T) {
	c := collect()
	config := c.Instrument(durable.Config{Workflows: []durable.Handler{order.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, errors.Join(durable.Do(ctx, "before", nothing), durable.Sleep(ctx, time.Minute), durable.Do(ctx, "after", nothing))
	})}})
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		ctx, _ := c.tracer.Start(env.Ctx, "start-up")
		require.NoError(t, order.Schedule(ctx, env.Client, durable.Schedule{Name: "hourly", Cron: "@hourly"}, 0))
		env.Advance(150 * time.Minute)
	})
	before, after := c.named("durable.step.before"), c.named("durable.step.after")
	require.Len(t, before, 2)
	require.Len(t, after, 2)
	assert.Equal(t, before[0].SpanContext().TraceID(), after[0].SpanContext().TraceID())
	assert.NotEqual(t, before[0].SpanContext().TraceID(), before[1].SpanContext().TraceID())
}

// listener is a program's own observer.
type listener struct{ rig.Tally }

func (l *listener) Claimed(*durable.Identity, time.Duration, bool) { l.Add("claimed") }
func (l *listener) Ended(string, durable.Status)                   { l.Add("ended") }
func (l *listener) Stalled(string, string, *durable.Error)         { l.Add("stalled") }
func (l *listener) Step(ctx context.Context, _ *durable.Identity, _ string) (context.Context, func(error)) {
	return ctx, func(error) { l.Add("step") }
}

func TestInstrumentKeepsTheProgramsObserverAndSeesItsRefusals(t *testing.T) {
	c, own := collect(), &listener{}
	durabletest.Run(t, c.Instrument(durable.Config{
		Observer:  own,
		Workflows: []durable.Handler{order.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Do(ctx, "a", nothing) })},
		Interceptors: []durable.Interceptor{{Run: func(ctx context.Context, run *durable.Identity, next func(context.Context) error) error {
			if run.UID == "refused" {
				return durable.ErrNotAllowed
			}
			return next(ctx)
		}}},
	}), func(t *testing.T, env *durabletest.Env) {
		for _, uid := range []string{"allowed", "refused"} {
			_, err := order.Start(env.Ctx, env.Client, uid, 0)
			require.NoError(t, err)
			env.Advance(0)
		}
	})
	assert.Equal(t, map[string]int{"claimed": 2, "step": 1, "ended": 1, "stalled": 1}, own.All())
	assert.Equal(t, map[string]int64{"code=NOT_ALLOWED,workflow=Order": 1}, c.counts(t, "durable.stalls"))
	assert.Equal(t, "NOT_ALLOWED", c.named("durable.run")[1].Status().Description)
}
