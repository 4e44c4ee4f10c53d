package durable_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleSQLTx() {
	ship := durable.Workflow[int, string]{Name: "Ship"}
	ctx := context.Background()
	client, pool, stop := onPostgres(ctx, ship.Handle(func(ctx durable.Context, order int) (string, error) {
		return durable.SQLStep(ctx, "mark", func(ctx context.Context, tx *sql.Tx) (status string, err error) {
			err = tx.QueryRowContext(ctx, "UPDATE orders SET status = 'shipped' WHERE id = $1 RETURNING status", order).Scan(&status)
			return status, err
		})
	}))
	defer stop()
	db := stdlib.OpenDBFromPool(pool) // Or sql.Open("pgx", url).
	must(db.ExecContext(ctx, "CREATE TABLE orders (id integer, status text)"))

	// There is never an order without its run, nor a run without its order.
	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, "INSERT INTO orders VALUES (7, 'new')"))
	run := must(ship.StartTx(ctx, client, durable.SQLTx(tx), "ship-7", 7))
	check(tx.Commit())

	fmt.Println(run.Result(ctx))
	// Output: shipped <nil>
}
