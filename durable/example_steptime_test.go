package durable_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleRetryAfter() {
	quote := durable.Workflow[int, int]{Name: "Quote"}
	ctx := context.Background()
	client := inMemory(ctx, quote.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Step(ctx, "ask", func(ctx context.Context) (int, error) {
			if durable.StepAttempt(ctx) == 1 {
				return 0, durable.RetryAfter(errors.New("slow down"), time.Millisecond)
			}
			// That is past the step's total time, so it fails at once.
			return 0, durable.RetryAfter(errors.New("out of quota"), 24*time.Hour)
		}, durable.Retry(durable.RetryPolicy{}), durable.TotalTimeout(time.Hour))
	}))
	defer client.Stop(ctx)

	_, err := must(quote.Start(ctx, client, "", 0)).Result(ctx)
	fmt.Println(errors.Is(err, durable.ErrTimeout), err)
	// Output: true step ask: did not succeed within 1h0m0s in all: out of quota
}

func ExampleProgressTimeout() {
	copying := durable.Workflow[int, int]{Name: "Copy"}
	var copied durable.Progress[int]
	ctx := context.Background()
	client := inMemory(ctx, copying.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Step(ctx, "copy", func(ctx context.Context) (int, error) {
			if rows, err := copied.Load(ctx); rows > 0 || err != nil {
				return rows, err // A later attempt goes on from here.
			}
			if err := copied.Save(ctx, 500); err != nil {
				return 0, err
			}
			<-ctx.Done() // The source has gone silent.
			return 0, ctx.Err()
		}, durable.ProgressTimeout(200*time.Millisecond), durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
	}))
	defer client.Stop(ctx)

	fmt.Println(must(copying.Start(ctx, client, "", 0)).Result(ctx))
	// Output: 500 <nil>
}
