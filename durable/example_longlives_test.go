package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleTimeout() {
	nap := durable.Workflow[int, int]{Name: "Nap"}
	ctx := context.Background()
	client := inMemory(ctx, nap.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, time.Hour) }))
	defer client.Stop(ctx)

	_, err := must(nap.Start(ctx, client, "", 0, durable.Timeout(10*time.Millisecond))).Result(ctx)
	fmt.Println(errors.Is(err, durable.ErrDeadline), err)
	// Output: true the run passed its deadline
}

func ExampleWorkflow_ContinueAsNew() {
	add := durable.Signal[int]{Name: "add"}
	total := durable.Workflow[int, int]{Name: "Total"}
	ctx := context.Background()
	client := inMemory(ctx, total.Handle(func(ctx durable.Context, sum int) (int, error) {
		for ctx.HistoryLength() < 2 { // A real bound is in the thousands.
			n, err := add.Receive(ctx, durable.Forever)
			if err != nil || n == 0 {
				return sum, err
			}
			sum += n
		}
		return 0, total.ContinueAsNew(sum)
	}))
	defer client.Stop(ctx)

	run := must(total.Start(ctx, client, "", 0))
	for _, n := range []int{1, 2, 3, 4, 0} {
		check(add.Send(ctx, client, run.UID, n))
	}
	fmt.Println(must(run.Result(ctx)), "after", must(client.Describe(ctx, run.UID)).Round, "fresh starts")
	// Output: 10 after 2 fresh starts
}

func ExampleContext_Now() {
	jitter := durable.Workflow[int, bool]{Name: "Jitter"}
	ctx := context.Background()
	client := inMemory(ctx, jitter.Handle(func(ctx durable.Context, _ int) (bool, error) {
		// A replay computes the very same time.
		due := ctx.Now().Add(time.Duration(ctx.Random().IntN(10)) * time.Millisecond)
		_, err := durable.Race(ctx, "jitter", durable.At(due))
		return !ctx.Now().Before(due), err
	}))
	defer client.Stop(ctx)

	fmt.Println(must(jitter.Start(ctx, client, "", 0)).Result(ctx))
	// Output: true <nil>
}

func ExampleContext_Logger() {
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	greet := durable.Workflow[string, int]{Name: "Greet"}
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Logger: slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime})),
		Workflows: []durable.Handler{greet.Handle(func(ctx durable.Context, name string) (int, error) {
			ctx.Logger().Info("hello", "name", name)
			return 0, nil
		})},
	}))
	defer client.Stop(ctx)

	must(must(greet.Start(ctx, client, "greet-1", "Ada")).Result(ctx))
	// Output: level=INFO msg=hello workflow=Greet uid=greet-1 name=Ada
}

func ExampleContext_Patched() {
	bill := durable.Workflow[int, int]{Name: "Bill"}
	ctx := context.Background()
	client := inMemory(ctx, bill.Handle(func(ctx durable.Context, cents int) (int, error) {
		// A run that was charged before this was deployed must not be shown another price.
		if ctx.Patched("add tax") {
			cents += cents / 5
		}
		return cents, durable.Do(ctx, "charge", func(context.Context) error { return nil })
	}))
	defer client.Stop(ctx)

	fmt.Println(must(bill.Start(ctx, client, "", 1000)).Result(ctx))
	// Output: 1200 <nil>
}

func ExampleProgress() {
	var copied durable.Progress[int]
	copyPages := func(ctx context.Context) error {
		page, err := copied.Load(ctx)
		for ; err == nil && page < 3; page++ {
			if page == 2 && durable.StepAttempt(ctx) == 1 {
				return errors.New("the connection broke")
			}
			fmt.Println("attempt", durable.StepAttempt(ctx), "copies page", page)
			err = copied.Save(ctx, page+1)
		}
		return err
	}
	backup := durable.Workflow[int, int]{Name: "Backup"}
	ctx := context.Background()
	client := inMemory(ctx, backup.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "copy", copyPages, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
	}))
	defer client.Stop(ctx)

	must(must(backup.Start(ctx, client, "", 0)).Result(ctx))
	// Output:
	// attempt 1 copies page 0
	// attempt 1 copies page 1
	// attempt 2 copies page 2
}
