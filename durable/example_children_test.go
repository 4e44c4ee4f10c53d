package durable_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleWorkflow_FindChild() {
	// The input is the uid of the invoice that the last round left open.
	account, invoice := durable.Workflow[string, int]{Name: "Account"}, durable.Workflow[int, int]{Name: "Invoice"}
	ctx := context.Background()
	client := inMemory(ctx,
		invoice.Handle(func(_ durable.Context, seats int) (int, error) { return 12 * seats, nil }),
		account.Handle(func(ctx durable.Context, open string) (int, error) {
			if open == "" {
				started, err := invoice.Child(ctx, "", 3)
				if err != nil {
					return 0, err
				}
				return 0, account.ContinueAsNew(started.UID())
			}
			found, err := invoice.FindChild(ctx, open)
			if err != nil {
				return 0, err
			}
			return found.Wait(ctx)
		}))
	defer client.Stop(ctx)

	fmt.Println(must(account.Start(ctx, client, "", "")).Result(ctx))
	// Output: 36 <nil>
}

func ExampleFuture_Cancel() {
	paid := durable.Signal[int]{Name: "paid"}
	bill := durable.Workflow[int, string]{Name: "Bill"}
	ctx := context.Background()
	client := inMemory(ctx, bill.Handle(func(ctx durable.Context, _ int) (string, error) {
		reminders := durable.Go(ctx, "reminders", func(ctx durable.Context) (string, error) {
			if err := durable.Sleep(ctx, 24*time.Hour); !errors.Is(err, durable.ErrCancelled) {
				return "reminded", err
			}
			return durable.Step(ctx.WithoutCancel(), "thank", func(context.Context) (string, error) { return "thanked", nil })
		})
		if _, err := paid.Receive(ctx, durable.Forever); err != nil {
			return "", err
		}
		if err := reminders.Cancel(ctx); err != nil {
			return "", err
		}
		return reminders.Wait(ctx)
	}))
	defer client.Stop(ctx)

	run := must(bill.Start(ctx, client, "", 0))
	check(paid.Send(ctx, client, run.UID, 36))
	fmt.Println(run.Result(ctx))
	// Output: thanked <nil>
}

func ExampleOnParentEnd() {
	deploy, monitor := durable.Workflow[int, int]{Name: "Deploy"}, durable.Workflow[int, int]{Name: "Monitor"}
	ctx := context.Background()
	client := inMemory(ctx,
		monitor.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, time.Hour) }),
		deploy.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := monitor.Child(ctx, "monitor", 0, durable.OnParentEnd(durable.CancelChild))
			return 0, err
		}))
	defer client.Stop(ctx)

	must(must(deploy.Start(ctx, client, "", 0)).Result(ctx))
	fmt.Println(monitor.Run(client, "monitor").Result(ctx))
	// Output: 0 its parent ended
}

func ExampleContext_SetLabels() {
	signUp := durable.Workflow[string, int]{Name: "SignUp"}
	ctx := context.Background()
	client := inMemory(ctx, signUp.Handle(func(ctx durable.Context, plan string) (int, error) {
		return 0, ctx.SetLabels(map[string]string{"plan": plan, "trial": ""})
	}))
	defer client.Stop(ctx)

	must(must(signUp.Start(ctx, client, "ann", "pro", durable.Labels(map[string]string{"tenant": "acme", "trial": "yes"}))).Result(ctx))
	fmt.Println(must(client.Describe(ctx, "ann")).Labels)
	// Output: map[plan:pro tenant:acme]
}

func ExampleContext_CancelRun() {
	trial, upgrade := durable.Workflow[int, int]{Name: "Trial"}, durable.Workflow[string, int]{Name: "Upgrade"}
	ctx := context.Background()
	client := inMemory(ctx,
		trial.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, 30*24*time.Hour) }),
		upgrade.Handle(func(ctx durable.Context, user string) (int, error) {
			return 0, ctx.CancelRun("trial-"+user, "upgraded")
		}))
	defer client.Stop(ctx)

	run := must(trial.Start(ctx, client, "trial-ann", 0))
	must(upgrade.Start(ctx, client, "", "ann"))
	fmt.Println(run.Result(ctx))
	// Output: 0 upgraded
}

func ExampleSignal_SendFrom() {
	shipped := durable.Signal[string]{Name: "shipped"}
	order, parcel := durable.Workflow[int, string]{Name: "Order"}, durable.Workflow[string, int]{Name: "Parcel"}
	ctx := context.Background()
	client := inMemory(ctx,
		order.Handle(func(ctx durable.Context, _ int) (string, error) { return shipped.Receive(ctx, durable.Forever) }),
		parcel.Handle(func(ctx durable.Context, orderUID string) (int, error) {
			return 0, shipped.SendFrom(ctx, orderUID, "by sea")
		}))
	defer client.Stop(ctx)

	run := must(order.Start(ctx, client, "order-42", 0))
	must(parcel.Start(ctx, client, "", run.UID))
	fmt.Println(run.Result(ctx))
	// Output: by sea <nil>
}
