package durable_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleAll() {
	trip, hotel := durable.Workflow[string, []string]{Name: "Trip"}, durable.Workflow[string, string]{Name: "Hotel"}
	ctx := context.Background()
	client := inMemory(ctx,
		hotel.Handle(func(_ durable.Context, city string) (string, error) { return "a room in " + city, nil }),
		trip.Handle(func(ctx durable.Context, city string) ([]string, error) {
			flight := durable.GoStep(ctx, "flight", func(context.Context) (string, error) { return "a seat to " + city, nil })
			room, err := hotel.Child(ctx, "", city)
			if err != nil {
				return nil, err
			}
			return durable.All(ctx, flight, room)
		}))
	defer client.Stop(ctx)

	fmt.Printf("%q\n", must(must(trip.Start(ctx, client, "", "Lima")).Result(ctx)))
	// Output: ["a seat to Lima" "a room in Lima"]
}

func ExampleRace() {
	bid := durable.Signal[int]{Name: "bid"}
	sale := durable.Workflow[int, string]{Name: "Sale"}
	ctx := context.Background()
	client := inMemory(ctx, sale.Handle(func(ctx durable.Context, _ int) (string, error) {
		dealer := durable.Go(ctx, "dealer", func(ctx durable.Context) (int, error) { return 80, durable.Sleep(ctx, time.Hour) })
		var price int
		winner, err := durable.Race(ctx, "first offer", bid.Into(&price), dealer, durable.After(24*time.Hour))
		switch winner {
		case 1:
			price, err = dealer.Wait(ctx)
		case 2:
			return "unsold", nil
		}
		return fmt.Sprint("sold for ", price), err
	}))
	defer client.Stop(ctx)

	run := must(sale.Start(ctx, client, "", 0))
	check(bid.Send(ctx, client, run.UID, 120))
	fmt.Println(run.Result(ctx))
	// Output: sold for 120 <nil>
}

func ExampleMap() {
	shout := durable.Workflow[[]string, []string]{Name: "Shout"}
	ctx := context.Background()
	client := inMemory(ctx, shout.Handle(func(ctx durable.Context, words []string) ([]string, error) {
		return durable.Map(ctx, "words", words, 2, func(ctx durable.Context, word string) (string, error) {
			return durable.Step(ctx, "shout", func(context.Context) (string, error) { return strings.ToUpper(word), nil })
		})
	}))
	defer client.Stop(ctx)

	fmt.Println(must(shout.Start(ctx, client, "", []string{"two", "at", "a", "time"})).Result(ctx))
	// Output: [TWO AT A TIME] <nil>
}
