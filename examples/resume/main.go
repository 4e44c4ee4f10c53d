// Resume packs an order in eight steps. Kill it halfway and run it again: it goes on from the step
// that it was in.
//
//	go run ./examples/resume
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/examples/internal/database"
)

// Pack packs so many parcels, and returns their weight in grams.
var Pack = durable.Workflow[int, int]{Name: "Pack", Queue: "packing"}

func pack(ctx durable.Context, parcels int) (int, error) {
	total := 0 // A replay rebuilds it from the steps' stored results.
	for parcel := 1; parcel <= parcels; parcel++ {
		grams, err := durable.Step(ctx, "pack", func(context.Context) (int, error) {
			fmt.Printf("packing parcel %d of %d\n", parcel, parcels)
			time.Sleep(time.Second)
			return 100 * parcel, nil
		})
		if err != nil {
			return 0, err
		}
		total += grams
	}
	return total, nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	pool, closeDatabase, err := database.Open(ctx, ".datalayer-durable/example")
	if err != nil {
		return err
	}
	defer closeDatabase()
	client, err := durable.New(ctx, pool, durable.Config{
		Schema:    database.Schema,
		Workflows: []durable.Handler{Pack.Handle(pack)},
		Heartbeat: time.Second, // A killed worker's runs are taken over after three of these.
	})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)

	// The worker takes up an unfinished run by itself. This only finds out which one to wait for.
	open, err := client.List(ctx, durable.Filter{Workflow: Pack.Name, Statuses: []durable.Status{durable.Queued, durable.Running}})
	if err != nil {
		return err
	}
	uid := "" // A fresh one.
	if len(open.Runs) > 0 {
		uid = open.Runs[0].UID
		fmt.Println("Found an unfinished order. It goes on in a few seconds, once its last worker is known to be dead.")
	} else {
		fmt.Printf("Packing a new order. Press Ctrl-C or kill -9 %d, then run this again.\n", os.Getpid())
	}
	order, err := Pack.Start(ctx, client, uid, 8) // Starting a uid again gives the run that has it.
	if err != nil {
		return err
	}
	grams, err := order.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("packed %d g in all\n", grams)
	return nil
}
