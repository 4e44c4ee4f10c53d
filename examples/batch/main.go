// Batch fans a list out to child runs, on a queue that lets ten begin each second however many
// workers there are. One item's failure doesn't stop the rest.
//
//	go run ./examples/batch
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/examples/internal/database"
)

// The workflows: a Mailing has a Delivery for each address.
var (
	Mailing  = durable.Workflow[[]string, Report]{Name: "Mailing", Queue: "mailings"}
	Delivery = durable.Workflow[string, Receipt]{Name: "Delivery", Queue: "deliveries"}
)

// Receipts has an item for each delivery, as it ends.
var Receipts = durable.Stream[Receipt]{Name: "receipts"}

// ErrBadAddress is the one failure that a mailing expects.
var ErrBadAddress = &durable.Error{Code: "BAD_ADDRESS", Message: "no such mailbox"}

// Receipt is what became of one message.
type Receipt struct {
	Address string
	Sent    bool
}

// Report sums a mailing up.
type Report struct {
	Sent    int
	Bounced []string
}

func mailing(ctx durable.Context, addresses []string) (report Report, err error) {
	// Map's limit bounds this mailing's open children. The queue's limits bound all mailings together.
	receipts, err := durable.Map(ctx, "deliver", addresses, 20, func(ctx durable.Context, address string) (Receipt, error) {
		receipt, err := Delivery.Call(ctx, "", address)
		if errors.Is(err, ErrBadAddress) {
			receipt = Receipt{Address: address}
		} else if err != nil {
			return receipt, err
		}
		return receipt, Receipts.Append(ctx, receipt)
	})
	for _, receipt := range receipts {
		if receipt.Sent {
			report.Sent++
		} else {
			report.Bounced = append(report.Bounced, receipt.Address)
		}
	}
	return report, err
}

func delivery(ctx durable.Context, address string) (Receipt, error) {
	return durable.Step(ctx, "send", func(context.Context) (Receipt, error) {
		// Your mail service goes here, with durable.StepKey as its idempotency key.
		if !strings.Contains(address, "@") {
			return Receipt{}, durable.Refuse(ErrBadAddress)
		}
		return Receipt{Address: address, Sent: true}, nil
	}, durable.Retry(durable.RetryPolicy{Attempts: 5}))
}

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
	client, err := durable.New(ctx, pool, durable.Config{
		Schema:    database.Schema,
		Workflows: []durable.Handler{Mailing.Handle(mailing), Delivery.Handle(delivery)},
		Queues: map[string]durable.Queue{
			Mailing.Queue:  {},
			Delivery.Queue: {Limits: durable.Limits{Rate: 10, Period: time.Second, Concurrency: 4}},
		},
	})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)

	addresses := []string{"nobody"}
	for i := range 29 {
		addresses = append(addresses, fmt.Sprintf("reader%d@example.com", i+1))
	}
	began := time.Now()
	run, err := Mailing.Start(ctx, client, "", addresses)
	if err != nil {
		return err
	}
	for item, err := range Receipts.Follow(ctx, client, run.UID, 0) {
		if err != nil {
			return err
		}
		fmt.Printf("%4.1fs %-22s sent: %t\n", time.Since(began).Seconds(), item.Value.Address, item.Value.Sent)
	}
	report, err := run.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%d sent, and these bounced: %v\n", report.Sent, report.Bounced)
	return nil
}
