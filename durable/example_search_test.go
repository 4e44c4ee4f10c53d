package durable_test

import (
	"context"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	invoice = durable.Workflow[int, int]{Name: "Invoice"}

	errOverLimit = &durable.Error{Code: "OVER_LIMIT"}
)

// invoiced returns a client with three runs for acme, of which two failed, and one for another customer.
func invoiced(ctx context.Context) *durable.Client {
	client := inMemory(ctx, invoice.Handle(func(_ durable.Context, amount int) (int, error) {
		if amount > 100 {
			return 0, errOverLimit
		}
		return amount, nil
	}))
	for i, customer := range []string{"acme", "acme", "acme", "zenith"} {
		run := must(invoice.Start(ctx, client, fmt.Sprint("invoice-", i), 100+i, durable.Labels(map[string]string{"customer": customer})))
		check(client.Wait(ctx, run.UID))
	}
	return client
}

func ExampleClient_Count() {
	ctx := context.Background()
	client := invoiced(ctx)
	defer client.Stop(ctx)

	filter := durable.Filter{Labels: map[string]string{"customer": "acme"}, EndedAfter: time.Now().Add(-time.Hour)}
	for _, group := range must(client.Count(ctx, filter, durable.ByStatus)).Groups {
		fmt.Println(group.Runs, group.Value)
	}
	filter.ErrorCode = errOverLimit.Code
	for _, run := range must(client.List(ctx, filter)).Runs {
		fmt.Println(run.UID)
	}
	// Output:
	// 2 failed
	// 1 completed
	// invoice-2
	// invoice-1
}

func ExampleClient_Delete() {
	ctx := context.Background()
	client := invoiced(ctx)
	defer client.Stop(ctx)

	check(client.Delete(ctx, "invoice-3"))
	_, err := client.Describe(ctx, "invoice-3")
	fmt.Println(err)
	// Output: no such run
}

func ExampleRetentionRule() {
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Workflows:      []durable.Handler{invoice.Handle(func(durable.Context, int) (int, error) { return 0, errOverLimit })},
		Retention:      time.Millisecond,
		RetentionRules: []durable.RetentionRule{{Workflow: "Invoice", Status: durable.Failed, Keep: 90 * 24 * time.Hour}},
	}))
	defer client.Stop(ctx)

	check(client.Wait(ctx, must(invoice.Start(ctx, client, "kept", 0)).UID))
	fmt.Println(must(client.Describe(ctx, "kept")).Status)
	// Output: failed
}
