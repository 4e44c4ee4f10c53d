package durableotel_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
)

func ExampleInstrument() {
	otel.SetTracerProvider(sdktrace.NewTracerProvider()) // A real program gives it an exporter.
	audit := durable.Workflow[int, string]{Name: "Audit"}
	config := durable.Config{Workflows: []durable.Handler{audit.Handle(func(ctx durable.Context, _ int) (string, error) {
		return durable.Step(ctx, "look", func(ctx context.Context) (string, error) {
			return trace.SpanContextFromContext(ctx).TraceID().String(), nil
		})
	})}}

	ctx := context.Background()
	client, err := durable.NewInMemory(ctx, durableotel.Instrument(config))
	if err != nil {
		panic(err)
	}
	defer client.Stop(ctx)

	ctx, request := otel.Tracer("shop").Start(ctx, "POST /audits")
	defer request.End()
	run, err := audit.Start(ctx, client, "", 0)
	if err != nil {
		panic(err)
	}
	seen, err := run.Result(ctx)
	fmt.Println("the step is in the request's trace:", seen == request.SpanContext().TraceID().String(), err)
	// Output: the step is in the request's trace: true <nil>
}
