package durable_test

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// An account is a run that starts with its first withdrawal, and answers each.
func ExampleUpdate() {
	account := durable.Workflow[int, struct{}]{Name: "Account"}
	withdraw := durable.Update[int, int]{Name: "withdraw"}

	ctx := context.Background()
	client := inMemory(ctx, account.Handle(func(ctx durable.Context, balance int) (struct{}, error) {
		for ctx.HistoryLength() < 1000 {
			call, err := withdraw.Receive(ctx, durable.Forever)
			if err == nil && call.Request > balance {
				err = call.Refuse(ctx, fmt.Errorf("only %d is left", balance))
			} else if err == nil {
				balance -= call.Request
				err = call.Reply(ctx, balance)
			}
			if err != nil {
				return struct{}{}, err
			}
		}
		return struct{}{}, account.ContinueAsNew(balance)
	}, withdraw))
	defer client.Stop(ctx)

	for _, order := range []string{"order-1", "order-1", "order-2"} {
		left, err := withdraw.Call(ctx, client, "ann", 70, account.OrStart(100), durable.IdempotencyKey(order))
		fmt.Println(left, err)
	}
	// Output:
	// 30 <nil>
	// 30 <nil>
	// 0 only 30 is left
}

// Each run handles one batch. What it leaves unread starts the next.
func ExampleSignal_Batch() {
	flush := durable.Workflow[struct{}, struct{}]{Name: "Flush"}
	event := durable.Signal[int]{Name: "event"}
	flushed := make(chan []int)

	ctx := context.Background()
	client := inMemory(ctx, flush.Handle(func(ctx durable.Context, _ struct{}) (struct{}, error) {
		events, err := event.Batch(ctx, 2, time.Minute)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, durable.Do(ctx, "write", func(context.Context) error { flushed <- events; return nil })
	}))
	defer client.Stop(ctx)

	for i := range 4 {
		check(event.Send(ctx, client, "tenant-7", i, flush.OrStart(struct{}{})))
	}
	fmt.Println(<-flushed, <-flushed)
	// Output: [0 1] [2 3]
}

func ExampleSignal_Debounce() {
	index := durable.Workflow[struct{}, string]{Name: "Index"}
	edited := durable.Signal[string]{Name: "edited"}

	ctx := context.Background()
	client := inMemory(ctx, index.Handle(func(ctx durable.Context, _ struct{}) (string, error) {
		texts, err := edited.Debounce(ctx, time.Second, time.Minute)
		if err != nil {
			return "", err
		}
		return texts[len(texts)-1], nil
	}))
	defer client.Stop(ctx)

	for _, text := range []string{"H", "He", "Hello"} {
		check(edited.Send(ctx, client, "page-3", text, index.OrStart(struct{}{})))
	}
	fmt.Println(must(index.Run(client, "page-3").Result(ctx)))
	// Output: Hello
}

func ExampleStartAgain() {
	report := durable.Workflow[string, string]{Name: "Report"}

	ctx := context.Background()
	client := inMemory(ctx, report.Handle(func(_ durable.Context, month string) (string, error) { return month, nil }))
	defer client.Stop(ctx)

	for _, month := range []string{"May", "June"} {
		must(must(report.Start(ctx, client, "acme", month, durable.StartAgain())).Result(ctx))
	}
	latest := must(client.Describe(ctx, "acme"))
	fmt.Println(string(latest.Result), string(must(client.Describe(ctx, latest.Previous)).Result))
	// Output: "June" "May"
}

// An order takes its number from a run that the first order starts.
func ExampleUpdate_CallFrom() {
	order, numbers := durable.Workflow[string, string]{Name: "Order"}, durable.Workflow[int, struct{}]{Name: "Numbers"}
	next := durable.Update[struct{}, int]{Name: "next"}

	ctx := context.Background()
	client := inMemory(ctx, order.Handle(func(ctx durable.Context, item string) (string, error) {
		number, err := next.CallFrom(ctx, "order-numbers", struct{}{}, time.Minute, numbers.OrStart(1000))
		return fmt.Sprintf("#%d: %s", number, item), err
	}), numbers.Handle(func(ctx durable.Context, number int) (struct{}, error) {
		call, err := next.Receive(ctx, durable.Forever)
		if err == nil {
			err = call.Reply(ctx, number)
		}
		return struct{}{}, cmp.Or(err, numbers.ContinueAsNew(number+1))
	}))
	defer client.Stop(ctx)

	for _, item := range []string{"tea", "milk"} {
		fmt.Println(must(must(order.Start(ctx, client, "", item)).Result(ctx)))
	}
	// Output:
	// #1000: tea
	// #1001: milk
}

func ExampleWorkflow_LastResult() {
	total := durable.Workflow[int, int]{Name: "Total"}

	ctx := context.Background()
	client := inMemory(ctx, total.Handle(func(ctx durable.Context, amount int) (int, error) {
		sum, _, err := total.LastResult(ctx)
		return sum + amount, err
	}))
	defer client.Stop(ctx)

	for _, amount := range []int{5, 7} {
		fmt.Println(must(total.Start(ctx, client, "acme", amount, durable.StartAgain())).Result(ctx))
	}
	// Output:
	// 5 <nil>
	// 12 <nil>
}
