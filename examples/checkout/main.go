// Checkout is a saga: it reserves stock, charges a card and ships, and undoes what it has done when
// a later step fails.
//
//	go run ./examples/checkout
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/examples/internal/database"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	pool, closeDatabase, err := database.Open(ctx, "")
	if err != nil {
		return err
	}
	defer closeDatabase()
	shop := &Shop{bank: &Bank{}}
	client, err := durable.New(ctx, pool, durable.Config{Schema: database.Schema, Workflows: []durable.Handler{Checkout.Handle(shop.Checkout)}})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)
	if _, err := pool.Exec(ctx, `
		CREATE TABLE IF NOT EXISTS durable_examples.stock (item text PRIMARY KEY, units integer NOT NULL);
		INSERT INTO durable_examples.stock VALUES ('lamp', 3) ON CONFLICT (item) DO UPDATE SET units = 3`); err != nil {
		return err
	}

	for _, order := range []Order{{"lamp", 40_00, "Paris"}, {"lamp", 400_00, "Oslo"}, {"lamp", 40_00, "Atlantis"}, {"sofa", 90_00, "Rome"}} {
		if err := place(ctx, client, order); err != nil {
			return err
		}
	}
	var lamps int
	if err := pool.QueryRow(ctx, "SELECT units FROM durable_examples.stock WHERE item = 'lamp'").Scan(&lamps); err != nil {
		return err
	}
	fmt.Printf("%d lamps are left, and the bank holds %d cents\n", lamps, shop.bank.Takings())
	return nil
}

// place checks an order out, and prints what became of it.
func place(ctx context.Context, client *durable.Client, order Order) error {
	run, err := Checkout.Start(ctx, client, "", order)
	if err != nil {
		return err
	}
	outcome, err := run.Result(ctx)
	switch {
	case errors.Is(err, ErrOutOfStock), errors.Is(err, ErrDeclined), errors.Is(err, ErrUndeliverable):
		outcome = err.Error()
	case err != nil:
		return err
	}
	ended, err := client.Describe(ctx, run.UID)
	if err != nil {
		return err
	}
	var steps []string
	for _, step := range ended.Steps {
		steps = append(steps, step.Name)
	}
	fmt.Printf("a %s to %s: %v %s\n", order.Item, order.Address, steps, outcome)
	return nil
}
