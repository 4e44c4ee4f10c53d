package durable_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleTxStep() {
	deposit := durable.Workflow[int, int]{Name: "Deposit"}
	ctx := context.Background()
	client, pool, stop := onPostgres(ctx, deposit.Handle(func(ctx durable.Context, cents int) (int, error) {
		// Whatever crashes, the balance rises once.
		return durable.TxStep(ctx, "credit", func(ctx context.Context, tx pgx.Tx) (balance int, err error) {
			err = tx.QueryRow(ctx, "UPDATE account SET balance = balance + $1 RETURNING balance", cents).Scan(&balance)
			return balance, err
		})
	}))
	defer stop()
	must(pool.Exec(ctx, "CREATE TABLE account AS SELECT 100 AS balance"))

	fmt.Println(must(deposit.Start(ctx, client, "", 25)).Result(ctx))
	// Output: 125 <nil>
}

func ExampleSignal_SendTx() {
	paid := durable.Signal[int]{Name: "paid"}
	invoice, reminder := durable.Workflow[int, int]{Name: "Invoice"}, durable.Workflow[int, int]{Name: "Reminder"}
	ctx := context.Background()
	client, pool, stop := onPostgres(ctx, invoice.Handle(func(ctx durable.Context, _ int) (int, error) {
		return paid.Receive(ctx, durable.Forever)
	}))
	defer stop()

	// Each transaction could also write to your own tables. All of it happens, or none.
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		must(invoice.StartTx(ctx, client, tx, "invoice-7", 0))
		must(reminder.StartTx(ctx, client, tx, "reminder-7", 0))
		return nil
	}))
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		check(paid.SendTx(ctx, client, tx, "invoice-7", 250))
		return client.CancelTx(ctx, tx, "reminder-7", "it is paid")
	}))
	fmt.Println(invoice.Run(client, "invoice-7").Result(ctx))
	fmt.Println(reminder.Run(client, "reminder-7").Result(ctx))
	// Output:
	// 250 <nil>
	// 0 it is paid
}
