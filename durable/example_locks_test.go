package durable_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleLock() {
	account, balance := durable.Lock{Name: "account"}, 100
	withdraw := durable.Workflow[int, struct{}]{Name: "Withdraw"}
	ctx := context.Background()
	client := inMemory(ctx, withdraw.Handle(func(ctx durable.Context, amount int) (struct{}, error) {
		return struct{}{}, account.Hold(ctx, "ada", time.Minute, func(ctx durable.Context) error {
			before, err := durable.Step(ctx, "read", func(context.Context) (int, error) { return balance, nil })
			if err != nil {
				return err
			}
			if err := durable.Sleep(ctx, 10*time.Millisecond); err != nil { // No other run gets in meanwhile.
				return err
			}
			return durable.Do(ctx, "write", func(context.Context) error { balance = before - amount; return nil })
		})
	}))
	defer client.Stop(ctx)

	first, second := must(withdraw.Start(ctx, client, "", 30)), must(withdraw.Start(ctx, client, "", 50))
	must(first.Result(ctx))
	must(second.Result(ctx))
	fmt.Println(balance)
	// Output: 20
}

func ExampleOneAtATime() {
	deploy, approved := durable.Workflow[string, string]{Name: "Deploy"}, durable.Signal[bool]{Name: "approved"}
	ctx := context.Background()
	client := inMemory(ctx, deploy.Handle(func(ctx durable.Context, version string) (string, error) {
		_, err := approved.Receive(ctx, time.Hour)
		return "deployed " + version, err
	}))
	defer client.Stop(ctx)

	first := must(deploy.Start(ctx, client, "deploy-1", "v1", durable.OneAtATime("staging", durable.OverlapWait)))
	second := must(deploy.Start(ctx, client, "deploy-2", "v2", durable.OneAtATime("staging", durable.OverlapSkip)))
	_, err := second.Result(ctx)
	fmt.Println("skipped:", errors.Is(err, durable.ErrSkipped))

	third := must(deploy.Start(ctx, client, "deploy-3", "v3", durable.OneAtATime("staging", durable.OverlapReplace)))
	_, err = first.Result(ctx)
	fmt.Println(err)
	must(0, approved.Send(ctx, client, third.UID, true))
	fmt.Println(third.Result(ctx))
	// Output:
	// skipped: true
	// the run "deploy-3" replaced it
	// deployed v3 <nil>
}

func ExampleThrottle() {
	notify := durable.Workflow[string, string]{Name: "Notify"}
	ctx := context.Background()
	client := inMemory(ctx, notify.Handle(func(_ durable.Context, user string) (string, error) { return "notified " + user, nil }))
	defer client.Stop(ctx)

	start := func(user string) *durable.Run[string] {
		return must(notify.Start(ctx, client, "", user, durable.Throttle(user, 1, time.Hour)))
	}
	first, again, other := start("ada"), start("ada"), start("bob")
	fmt.Println(first.Result(ctx))
	fmt.Println(other.Result(ctx))
	fmt.Println(must(client.Describe(ctx, again.UID)).WaitingOn)
	// Output:
	// notified ada <nil>
	// notified bob <nil>
	// [rate:Notify/ada]
}

func ExampleRateLimit() {
	alert := durable.Workflow[string, string]{Name: "Alert"}
	ctx := context.Background()
	client := inMemory(ctx, alert.Handle(func(_ durable.Context, host string) (string, error) { return host, nil }))
	defer client.Stop(ctx)

	for range 2 {
		_, err := must(alert.Start(ctx, client, "", "db-1", durable.RateLimit("db-1", 1, time.Hour))).Result(ctx)
		fmt.Println("skipped:", errors.Is(err, durable.ErrSkipped))
	}
	// Output:
	// skipped: false
	// skipped: true
}
