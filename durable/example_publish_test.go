package durable_test

import (
	"context"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleState() {
	whereabouts := durable.State[string]{Name: "whereabouts"}
	deliver := durable.Workflow[string, int]{Name: "Deliver"}
	ctx := context.Background()
	client := inMemory(ctx, deliver.Handle(func(ctx durable.Context, city string) (int, error) {
		return 0, whereabouts.Set(ctx, "on its way to "+city)
	}))
	defer client.Stop(ctx)

	must(deliver.Start(ctx, client, "parcel-1", "Accra"))
	check(client.Wait(ctx, "parcel-1"))
	fmt.Println(whereabouts.Get(ctx, client, "parcel-1"))
	// Output: on its way to Accra true <nil>
}

func ExampleStream() {
	tokens := durable.Stream[string]{Name: "tokens"}
	answer := durable.Workflow[int, int]{Name: "Answer"}
	ctx := context.Background()
	client := inMemory(ctx, answer.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "generate", func(ctx context.Context) error { return tokens.AppendInStep(ctx, "It", "is", "42.") })
	}))
	defer client.Stop(ctx)

	run := must(answer.Start(ctx, client, "", 0))
	for item, err := range tokens.Follow(ctx, client, run.UID, 0) { // After a break, pass the last Offset seen.
		check(err)
		fmt.Println(item.Offset, item.Value)
	}
	// Output:
	// 1 It
	// 2 is
	// 3 42.
}
