package evals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// announce tells the person how the run ended. They cancelled it themselves if it was cancelled.
func (e *evaluation) announce(ctx context.Context, sum tally, result Result) {
	var (
		name  = cmp.Or(e.EvalsetName, "A benchmark")
		link  = rest.Path("/runs/%s/experiments/%s", e.LaunchUID, e.RunUID)
		score = fmt.Sprintf("%d of %d tasks passed.", result.Metrics.Passed, result.Metrics.TotalCases)
	)
	switch {
	case result.BlockedReason == ReasonBudget:
		e.notify(ctx, "budget.reached", "warning", link, name+" reached its budget",
			fmt.Sprintf("%g credits were spent, and %d tasks were not run. %s", result.Progress.Cost, result.Progress.Blocked, score))
	case result.Status == statusBlocked:
		e.notify(ctx, "run.blocked", "warning", link, name+" is blocked", result.Summary.FailureCause.Message)
	case result.Status == statusFailed:
		e.notify(ctx, "run.completed", "error", link, name+" failed", result.Summary.FailureCause.Message)
	case result.Status == statusCompleted:
		e.notify(ctx, "run.completed", "success", link, name+" completed", score)
	}
	if len(sum.Review) > 0 {
		tasks := "/tasks?status=review"
		if len(sum.Review) == 1 {
			tasks = rest.Path("/tasks/%s", sum.Review[0])
		}
		e.notify(ctx, "task.review", "warning", link+tasks, name+" needs a review",
			fmt.Sprintf("The judge gave no verdict on %d of its tasks.", len(sum.Review)))
	}
}

// notify never fails a run.
func (e *evaluation) notify(ctx context.Context, kind, level, link, title, body string) {
	err := e.p.AIAgents.Notify(ctx, e.as, platform.Notification{
		Title: title, Body: body, Level: level, Category: "benchmarks", Metadata: map[string]any{"kind": kind, "link": link},
	})
	if err != nil {
		e.Log.Warn("a notification was not sent", "kind", kind, "error", err)
	}
}

// measure records the run's three metrics.
func (e *evaluation) measure(ctx context.Context, sum tally, result Result) {
	meter := otel.Meter(scope)
	settled, settledErr := meter.Int64Counter("evals.runs.settled", metric.WithDescription("Benchmark runs that ended."))
	executed, executedErr := meter.Int64Histogram("evals.tasks_per_run", metric.WithDescription("Tasks that a run executed."))
	waited, waitedErr := meter.Float64Histogram("evals.time_to_first_task", metric.WithUnit("s"),
		metric.WithDescription("From a run being queued to its first task running."))
	if err := errors.Join(settledErr, executedErr, waitedErr); err != nil {
		e.Log.Warn("the run is not measured", "error", err)
		return
	}
	// A label takes a closed set of values, whatever a caller sends.
	mode := strings.ToLower(cmp.Or(e.RunMode, "batch"))
	if !slices.Contains([]string{"batch", "interactive"}, mode) {
		mode = "other"
	}
	infrastructure := "ok"
	if sum.infrastructureFailure() != nil {
		infrastructure = statusFailed
	}
	labels := metric.WithAttributes(attribute.String("status", result.Status), attribute.String("run_mode", mode))
	settled.Add(ctx, 1, labels, metric.WithAttributes(attribute.String("infrastructure", infrastructure)))
	executed.Record(ctx, int64(sum.Executed), labels)
	if !sum.FirstTaskAt.IsZero() {
		waited.Record(ctx, max(0, sum.FirstTaskAt.Sub(e.QueuedAt).Seconds()), labels)
	}
}
