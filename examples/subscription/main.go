// Subscription is one run for each customer that bills them for years, and checks and answers their changes
// of plan. This program shows the first day, and its test the years. The bank is pretend.
//
//	go run ./examples/subscription
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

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
	billing := &Billing{bank: &Bank{}}
	client, err := durable.New(ctx, pool, durable.Config{Schema: database.Schema, Workflows: []durable.Handler{billing.Handler()}})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)

	// All that follows could be in another process, such as a web server. StartAgain lets a customer who has left come back.
	customer := "customer-" + rand.Text()
	if _, err := Subscribe.Start(ctx, client, customer, Subscription{Next: Basic}, durable.StartAgain()); err != nil {
		return err
	}
	for _, click := range []struct {
		form string
		plan Plan
	}{{"a", "gold"}, {"b", Pro}, {"b", Pro}, {"c", Pro}, {"d", Basic}, {"e", None}} {
		// A form that is sent twice has one key, so it is charged once and answered the same.
		change, err := ChangePlan.Call(ctx, client, customer, click.plan, durable.IdempotencyKey(click.form))
		switch {
		case errors.Is(err, durable.ErrRefused):
			fmt.Printf("form %s, %s: refused: %v\n", click.form, click.plan, err)
		case err != nil:
			return err
		default:
			fmt.Printf("form %s, %s: begins in %d days, for %d cents now\n", click.form, click.plan, time.Until(change.From).Round(day)/day, change.Charged)
		}
	}
	fmt.Printf("the bank holds %d cents\n", billing.bank.Takings())
	return nil
}
