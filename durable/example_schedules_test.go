package durable_test

import (
	"context"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func ExampleClient_BackfillSchedule() {
	report := durable.Workflow[string, string]{Name: "Report"}
	ctx := context.Background()
	reported := make(chan string)
	client := inMemory(ctx, report.Handle(func(ctx durable.Context, _ string) (string, error) {
		tick := ctx.Labels()["tick"]
		return "done", durable.Do(ctx, "report", func(context.Context) error { reported <- tick; return nil })
	}))
	defer client.Stop(ctx)
	check(report.Schedule(ctx, client, durable.Schedule{Name: "nightly", Cron: "@daily"}, ""))
	check(client.PauseSchedule(ctx, "nightly", durable.By("ana"), durable.Because("the warehouse is moving")))

	// One run now, by hand.
	run := must(client.TriggerSchedule(ctx, "nightly", "trial-1"))
	<-reported
	fmt.Println(string(must(run.Result(ctx))))

	// And one for each of two nights that were missed, one after the other.
	from := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	check(client.BackfillSchedule(ctx, "nightly", from, from.AddDate(0, 0, 1)))
	fmt.Println(<-reported, <-reported)
	check(client.ResumeSchedule(ctx, "nightly"))
	// Output:
	// "done"
	// 2024-03-01T00:00:00Z 2024-03-02T00:00:00Z
}
