package durable_test

import (
	"context"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleLimits() {
	export := durable.Workflow[time.Duration, int]{Name: "Export", Queue: "exports"}
	handler := export.Handle(func(ctx durable.Context, work time.Duration) (int, error) {
		return 0, durable.Do(ctx, "export", func(ctx context.Context) error {
			select {
			case <-time.After(work):
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	})
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Workflows: []durable.Handler{handler},
		Queues: map[string]durable.Queue{
			"exports": {Limits: durable.Limits{Concurrency: 10, PerKey: 1, Rate: 100, Period: time.Minute}},
		},
		StepGrace: time.Millisecond,
	}))
	defer client.Stop(ctx)

	must(export.Start(ctx, client, "big-1", time.Hour, durable.Key("big tenant")))
	must(export.Start(ctx, client, "big-2", time.Hour, durable.Key("big tenant")))
	must(must(export.Start(ctx, client, "small-1", 0, durable.Key("small tenant"))).Result(ctx))
	for _, uid := range []string{"big-1", "big-2", "small-1"} {
		fmt.Println(uid, must(client.Describe(ctx, uid)).Status)
	}
	// Output:
	// big-1 running
	// big-2 queued
	// small-1 completed
}

func ExamplePrioritize() {
	ticket := durable.Workflow[string, int]{Name: "Ticket"}
	answering := make(chan string)
	handler := ticket.Handle(func(ctx durable.Context, subject string) (int, error) {
		return 0, durable.Do(ctx, "answer", func(context.Context) error { answering <- subject; <-answering; return nil })
	})
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Workflows: []durable.Handler{handler}, Queues: map[string]durable.Queue{"default": {Limits: durable.Limits{Concurrency: 1}}},
	}))
	defer client.Stop(ctx)

	must(ticket.Start(ctx, client, "", "in hand"))
	fmt.Println(<-answering)
	must(ticket.Start(ctx, client, "", "a typo", durable.Prioritize(durable.Low)))
	must(ticket.Start(ctx, client, "", "an outage", durable.Prioritize(durable.Urgent)))
	for range 2 {
		answering <- "done"
		fmt.Println(<-answering)
	}
	answering <- "done"
	// Output:
	// in hand
	// an outage
	// a typo
}

func ExampleDelay() {
	remind := durable.Workflow[string, int]{Name: "Remind"}
	ctx := context.Background()
	client := inMemory(ctx) // With no workflows, it only starts and reads runs.
	defer client.Stop(ctx)

	must(remind.Start(ctx, client, "remind-ada", "Ada", durable.Delay(48*time.Hour)))
	run := must(client.Describe(ctx, "remind-ada"))
	fmt.Println(run.Status, "for", run.WakeAt.Sub(run.CreatedAt))
	// Output: queued for 48h0m0s
}

func ExampleWorkflow_Schedule() {
	digest := durable.Workflow[string, int]{Name: "Digest"}
	sent := make(chan string, 100)
	ctx := context.Background()
	client := inMemory(ctx, digest.Handle(func(ctx durable.Context, audience string) (int, error) {
		return 0, durable.Do(ctx, "send", func(context.Context) error { sent <- audience; return nil })
	}))
	defer client.Stop(ctx)

	check(digest.Schedule(ctx, client, durable.Schedule{
		Name:     "digest",
		Cron:     "* * * * * *", // Each second. "0 9 * * MON-FRI" is nine on weekdays.
		TimeZone: "Europe/Paris",
		Overlap:  durable.OverlapWait,
		CatchUp:  durable.CatchUpLatest,
	}, "subscribers"))
	fmt.Println("sent to", <-sent)
	check(client.Unschedule(ctx, "digest"))
	// Output: sent to subscribers
}
