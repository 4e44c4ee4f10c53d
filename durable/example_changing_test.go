package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	onboard  = durable.Workflow[string, string]{Name: "Onboard"}
	verified = durable.Signal[bool]{Name: "verified"}
)

// onboarding is one version of a workflow, whose first step has a name and options.
func onboarding(step string, options ...durable.Option) durable.Handler {
	return onboard.Handle(func(ctx durable.Context, name string) (string, error) {
		if err := durable.Do(ctx, step, func(context.Context) error { fmt.Println("mailing", name); return nil }, options...); err != nil {
			return "", err
		}
		_, err := verified.Receive(ctx, durable.Forever)
		return "welcome", err
	})
}

// A renamed step would stall the runs that have recorded it. The check finds them before the deploy,
// and one option lets them go on.
func ExampleCheckReplay() {
	ctx := context.Background()
	client, pool, stop := onPostgres(ctx, onboarding("send-mail"))
	defer stop()
	must(onboard.Start(ctx, client, "onboard-ada", "Ada"))
	for must(client.Describe(ctx, "onboard-ada")).Status != durable.Waiting {
		continue
	}

	schema := pool.Config().ConnConfig.RuntimeParams["search_path"]
	for _, next := range []durable.Handler{onboarding("invite"), onboarding("invite", durable.Was("send-mail"))} {
		report := must(durable.CheckReplay(ctx, pool, durable.Config{Schema: schema, Version: "next", Workflows: []durable.Handler{next}}, nil))
		for _, group := range report.Groups {
			fmt.Printf("%s %s %q\n", group.Examples, group.Outlook, group.Reason)
		}
	}
	// Output:
	// mailing Ada
	// [onboard-ada] stalls "step \"invite\" is new, and the recorded step \"send-mail\" is not reached"
	// [onboard-ada] fits ""
}

func ExampleClient_Terminate() {
	ctx := context.Background()
	broken := onboard.Handle(func(durable.Context, string) (string, error) { panic("a bug") })
	client := must(durable.NewInMemory(ctx, durable.Config{Workflows: []durable.Handler{broken}, Logger: slog.New(slog.DiscardHandler)}))
	defer client.Stop(ctx)

	run := must(onboard.Start(ctx, client, "", "Ada"))
	_, err := run.Result(ctx)
	fmt.Println(errors.Is(err, durable.ErrStalled), err)

	// A build without the bug would take the run on. To give it up instead:
	check(client.Terminate(ctx, run.UID, "it was only a test"))
	_, err = run.Result(ctx)
	fmt.Println(errors.Is(err, durable.ErrTerminated), err)
	// Output:
	// true the run is stalled: panic: a bug
	// true it was only a test
}
