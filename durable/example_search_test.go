package durable_test

import (
	"context"
	"errors"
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

func ExampleClient_StartBulk() {
	ctx := context.Background()
	client := invoiced(ctx)
	defer client.Stop(ctx)

	acme := durable.Filter{Labels: map[string]string{"customer": "acme"}}
	request := durable.BulkRequest{Action: durable.BulkDelete, By: "ann"}
	preview := must(client.PreviewBulk(ctx, acme, request))
	fmt.Println("to delete:", preview.Total)

	bulk := must(client.StartBulk(ctx, acme, request, preview.Total))
	for bulk.State == durable.BulkRunning {
		time.Sleep(10 * time.Millisecond)
		bulk = must(client.Bulk(ctx, bulk.ID))
	}
	fmt.Println("deleted:", bulk.Done, "left:", must(client.Count(ctx, durable.Filter{}, "")).Total)
	// Output:
	// to delete: 3
	// deleted: 3 left: 1
}

func ExampleClient_Handlers() {
	ctx := context.Background()
	type order struct {
		Item string `json:"item"`
		Gift bool   `json:"gift"`
	}
	ship := durable.Workflow[order, bool]{Name: "Ship"}
	client := inMemory(ctx, ship.Handle(func(_ durable.Context, o order) (bool, error) { return o.Gift, nil }))
	defer client.Stop(ctx)

	// Any client of the database can do this, without the types.
	for _, workflow := range must(client.Handlers(ctx)) {
		fmt.Println(workflow.Name, string(workflow.Schemas().Input))
		_, err := workflow.Start(ctx, client, "", []byte(`{"item": 7}`))
		fmt.Println(errors.Is(err, durable.ErrInvalid))
	}
	// Output:
	// Ship {"type":"object","properties":{"item":{"type":"string"},"gift":{"type":"boolean"}}}
	// true
}
