package durable_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func Example() {
	welcome := durable.Workflow[string, string]{Name: "Welcome"}
	handler := welcome.Handle(func(ctx durable.Context, name string) (string, error) {
		account, err := durable.Step(ctx, "open account", func(context.Context) (int, error) { return 42, nil })
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s has account %d", name, account), durable.Sleep(ctx, time.Millisecond)
	})

	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{Workflows: []durable.Handler{handler}})) // Or New, with a pool.
	defer client.Stop(ctx)
	run := must(welcome.Start(ctx, client, "welcome-ada", "Ada"))
	fmt.Println(run.Result(ctx))
	// Output: Ada has account 42 <nil>
}

func ExampleRetry() {
	errDeclined := &durable.Error{Code: "DECLINED", Message: "the card was declined"}
	charge := durable.Workflow[int, int]{Name: "Charge"}
	ctx := context.Background()
	client := inMemory(ctx, charge.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "charge", func(ctx context.Context) error {
			fmt.Println("attempt", durable.StepAttempt(ctx))
			if durable.StepAttempt(ctx) == 1 {
				return errors.New("the bank is away")
			}
			return durable.Refuse(errDeclined)
		}, durable.Retry(durable.RetryPolicy{Attempts: 5, Delay: time.Millisecond}))
	}))
	defer client.Stop(ctx)

	_, err := must(charge.Start(ctx, client, "", 0)).Result(ctx)
	fmt.Println(errors.Is(err, errDeclined), err)
	// Output:
	// attempt 1
	// attempt 2
	// true step charge: the card was declined
}

func ExampleSignal() {
	decision := durable.Signal[bool]{Name: "decision", Once: true}
	review := durable.Workflow[string, bool]{Name: "Review"}
	ctx := context.Background()
	client := inMemory(ctx, review.Handle(func(ctx durable.Context, _ string) (bool, error) {
		return decision.Receive(ctx, 72*time.Hour)
	}))
	defer client.Stop(ctx)

	run := must(review.Start(ctx, client, "review-7", "a draft"))
	check(decision.Send(ctx, client, "review-7", true))
	fmt.Println(run.Result(ctx))
	// Output: true <nil>
}

func ExampleClient_Cancel() {
	rent := durable.Workflow[int, int]{Name: "Rent"}
	rented := make(chan struct{})
	ctx := context.Background()
	client := inMemory(ctx, rent.Handle(func(ctx durable.Context, _ int) (int, error) {
		err := durable.Do(ctx, "rent", func(context.Context) error { close(rented); return nil })
		if err == nil {
			err = durable.Sleep(ctx, time.Hour)
		}
		release := func(context.Context) error { fmt.Println("released"); return nil }
		return 0, errors.Join(err, durable.Do(ctx.WithoutCancel(), "release", release))
	}))
	defer client.Stop(ctx)

	run := must(rent.Start(ctx, client, "", 0))
	<-rented
	check(client.Cancel(ctx, run.UID, "no longer needed"))
	_, err := run.Result(ctx)
	fmt.Println(errors.Is(err, durable.ErrCancelled), err)
	// Output:
	// released
	// true no longer needed
}

func ExampleStepClient() {
	done := durable.Signal[string]{Name: "done"}
	listen, tell := durable.Workflow[int, string]{Name: "Listen"}, durable.Workflow[string, int]{Name: "Tell"}
	ctx := context.Background()
	client := inMemory(ctx,
		listen.Handle(func(ctx durable.Context, _ int) (string, error) { return done.Receive(ctx, durable.Forever) }),
		tell.Handle(func(ctx durable.Context, uid string) (int, error) {
			return 0, durable.Do(ctx, "tell", func(ctx context.Context) error {
				// With the step's key, a repeat after a crash delivers nothing more.
				return done.Send(ctx, durable.StepClient(ctx), uid, "ready", durable.IdempotencyKey(durable.StepKey(ctx)))
			})
		}))
	defer client.Stop(ctx)

	listener := must(listen.Start(ctx, client, "", 0))
	must(must(tell.Start(ctx, client, "", listener.UID)).Result(ctx))
	fmt.Println(listener.Result(ctx))
	// Output: ready <nil>
}
