package mistakes

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers"
)

type order struct{ Paid bool }

func captures(ctx durable.Context, o *order, seen map[string]bool) (total int, err error) {
	durable.Do(ctx, "a", func(context.Context) error {
		total++                     // want `^a step assigns to the captured total.*result of durable.Step$`
		o.Paid = true               // want `captured o.Paid`
		seen["a"] = true            // want `captured seen\["a"\]`
		delete(seen, "b")           // want `captured seen`
		json.Unmarshal(nil, &total) // want `captured total`
		return nil
	})
	durable.SQLDo(ctx, "sql", func(context.Context, *sql.Tx) error {
		total++ // want `captured total`
		return nil
	})
	durable.TxDo(ctx, "b", func(ctx context.Context, tx pgx.Tx) error {
		_, err = tx.Exec(ctx, "") // want `captured err`
		return err
	})
	count := func() { total++ } // want `a step assigns to the captured total`
	named := func(context.Context) (int, error) { count(); return 0, nil }
	durable.GoStep(ctx, "c", named)
	durable.Do(ctx, "d", logged(func(context.Context) error { total = 1; return nil })) // want `a step assigns`
	helpers.Retrying(ctx, "e", func() (int, error) { total = 1; return 0, nil })        // want `a step assigns`

	durable.Map(ctx, "f", []int{1}, 1, func(ctx durable.Context, n int) (int, error) {
		total += n // want `^a branch assigns to the captured total.*Future.Wait`
		return 0, durable.Do(ctx, "g", func(context.Context) error {
			total = 1 // want `a step assigns`
			return nil
		})
	})
	helpers.Async(ctx, func(durable.Context) (int, error) { total = 1; return 0, nil }) // want `a branch assigns`
	return total, err
}

func logged(step func(context.Context) error) func(context.Context) error { return step }

var lastReceipt string

func throughAGlobal(ctx durable.Context) string {
	durable.Do(ctx, "a", func(context.Context) error { lastReceipt = "r"; return nil }) // want `captured lastReceipt`
	return lastReceipt
}

func outerContext(ctx durable.Context, process context.Context, b bank) {
	durable.Do(ctx, "outer", func(context.Context) error {
		ctx.Now()                                            // want `^a step uses the outer durable.Context: make durable calls before or after`
		b.Charge(process, 1)                                 // want `outer context.Context.*the step's own parameter`
		return durable.Do(ctx, "inner", helpers.Remove("x")) // want `a step uses the outer durable.Context`
	})
	pay := func() error { return helpers.Pay(ctx, "ann") } // want `a branch uses the outer`
	durable.Go(ctx, "branch", func(durable.Context) (int, error) {
		durable.Sleep(ctx.WithoutCancel(), 1) // want `^a branch uses the outer durable.Context: use the branch's own parameter$`
		return 0, pay()
	})
}

func (h host) settle(context.Context) error { return h.ctx.Settle() }

func (h host) nested() {
	durable.Do(h.ctx, "a", h.settle)                                              // want `outer durable.Context \(mistakes.host.settle -> durable.Context.Settle\)`
	durable.Do(h.ctx, "b", func(context.Context) error { return h.nap() })        // want `outer durable.Context \(mistakes.host.nap -> durable.Sleep\)`
	durable.Do(h.ctx, "c", func(context.Context) error { return h.ctx.Settle() }) // want `a step uses the outer`
}

func deferred(ctx durable.Context) {
	defer durable.Do(ctx, "release", helpers.Remove("x")) // want `^durable.Do is deferred.*ctx.WithoutCancel`
	defer helpers.Pay(ctx, "ann")                         // want `durable.Do is deferred`
	defer func() {                                        // want `durable.State.Set is deferred`
		durable.State[string]{}.Set(ctx, "done")
	}()
}
