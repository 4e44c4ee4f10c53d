package durable_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleCarried() {
	tenant := durable.Carried[string]{Name: "tenant"}
	bill := durable.Workflow[int, string]{Name: "Bill"}
	ctx := context.Background()
	client := inMemory(ctx, bill.Handle(func(ctx durable.Context, euros int) (string, error) {
		return durable.Step(ctx, "invoice", func(ctx context.Context) (string, error) {
			name, err := tenant.From(ctx)
			return fmt.Sprintf("%s owes %d euros", name, euros), err
		})
	}))
	defer client.Stop(ctx)

	ctx = tenant.With(ctx, "acme") // As an HTTP middleware would.
	fmt.Println(must(bill.Start(ctx, client, "", 40)).Result(ctx))
	// Output: acme owes 40 euros <nil>
}

func ExampleInterceptor() {
	tenant := durable.Carried[string]{Name: "tenant"}
	guard := durable.Interceptor{
		Start: func(ctx context.Context, call durable.StartCall, next func(context.Context) error) error {
			if _, err := tenant.From(ctx); err != nil {
				return errors.New(call.Workflow + " needs a tenant")
			}
			return next(ctx)
		},
		Step: func(ctx context.Context, call durable.StepCall, next func(context.Context) error) error {
			fmt.Println("step", call.Name, "for", must(tenant.From(ctx)))
			return next(ctx)
		},
	}
	bill := durable.Workflow[int, int]{Name: "Bill"}
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Interceptors: []durable.Interceptor{guard},
		Workflows: []durable.Handler{bill.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "invoice", func(context.Context) error { return nil })
		})},
	}))
	defer client.Stop(ctx)

	_, err := bill.Start(ctx, client, "", 40)
	fmt.Println(err)
	must(must(bill.Start(tenant.With(ctx, "acme"), client, "", 40)).Result(ctx))
	// Output:
	// Bill needs a tenant
	// step invoice for acme
}

func ExampleCarried_OfSender() {
	tenant := durable.Carried[string]{Name: "tenant"}
	approved := durable.Signal[bool]{Name: "approved"}
	refund := durable.Workflow[int, string]{Name: "Refund"}
	ctx := context.Background()
	client := inMemory(ctx, refund.Handle(func(ctx durable.Context, _ int) (string, error) {
		_, err := approved.Receive(ctx, durable.Forever)
		own, _ := tenant.Of(ctx)
		sender, _ := tenant.OfSender(ctx)
		return own + "'s refund, approved by " + sender, err
	}))
	defer client.Stop(ctx)

	run := must(refund.Start(tenant.With(ctx, "acme"), client, "", 40))
	check(approved.Send(tenant.With(ctx, "support"), client, run.UID, true))
	fmt.Println(run.Result(ctx))
	// Output: acme's refund, approved by support <nil>
}
