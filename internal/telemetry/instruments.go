package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// seconds are the histograms' bounds. The alerts' thresholds, 25 and 60, are among them.
var seconds = metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600, 1800, 3600)

type instrumentSet struct {
	stepDuration, queueWait         metric.Float64Histogram
	recoveries, runs, steps, stalls metric.Int64Counter
}

var instruments = sync.OnceValue(func() (set instrumentSet) {
	meter := otel.Meter(scope)
	var errs [6]error
	set.stepDuration, errs[0] = meter.Float64Histogram("durable.step.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("How long one call of a step took."))
	set.queueWait, errs[1] = meter.Float64Histogram("durable.queue.wait", metric.WithUnit("s"), seconds,
		metric.WithDescription("How long a run that was ready waited for a worker."))
	set.recoveries, errs[2] = meter.Int64Counter("durable.recoveries", metric.WithDescription("Runs resumed after their worker was lost."))
	set.runs, errs[3] = meter.Int64Counter("durable.runs", metric.WithDescription("Runs that ended."))
	set.steps, errs[4] = meter.Int64Counter("durable.steps", metric.WithDescription("Attempts of steps that finished."))
	set.stalls, errs[5] = meter.Int64Counter("durable.stalls", metric.WithDescription("Times that a build stalled on a run, or a run was quarantined."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return set
})

// Observer records the instruments that only an engine can: queue waits, recoveries, stalls and endings.
type Observer struct{}

var _ interface {
	durabletype.Observer
	durabletype.StallObserver
} = Observer{}

// Claimed implements [durabletype.Observer].
func (Observer) Claimed(run *durabletype.Identity, waited time.Duration, recovered bool) {
	ctx := context.Background()
	instruments().queueWait.Record(ctx, waited.Seconds(), metric.WithAttributes(attribute.String("queue", run.Queue)))
	if recovered {
		countRecoveries(run.Workflow, 1)
	}
}

// Step does nothing. The catalog reports its steps through [Step]: an engine sees neither their
// arguments nor their failures, which it stores as values.
func (Observer) Step(ctx context.Context, _ *durabletype.Identity, _ string) (context.Context, func(error)) {
	return ctx, func(error) {}
}

// Ended implements [durabletype.Observer].
func (Observer) Ended(workflow string, status durabletype.Status) { countRuns(workflow, status, 1) }

// Stalled implements [durabletype.StallObserver].
func (Observer) Stalled(workflow, _ string, cause *durabletype.Error) {
	countStalls(workflow, cause.Code, 1)
}

var stallCauses = []*durabletype.Error{
	durabletype.ErrMismatch, durabletype.ErrPanic, durabletype.ErrBadValue, durabletype.ErrMisuse, durabletype.ErrQuarantined,
}

// Declare starts a workflow's counters at zero. Prometheus' increase() misses a series' first value.
func Declare(workflow string) {
	countRecoveries(workflow, 0)
	for _, cause := range stallCauses {
		countStalls(workflow, cause.Code, 0)
	}
	for _, status := range durabletype.Statuses() {
		if status.Ended() {
			countRuns(workflow, status, 0)
		}
	}
}

func countRecoveries(workflow string, count int64) {
	instruments().recoveries.Add(context.Background(), count, metric.WithAttributes(attribute.String("workflow", workflow)))
}

func countRuns(workflow string, status durabletype.Status, count int64) {
	instruments().runs.Add(context.Background(), count,
		metric.WithAttributes(attribute.String("workflow", workflow), attribute.String("status", string(status))))
}

func countStalls(workflow, code string, count int64) {
	instruments().stalls.Add(context.Background(), count,
		metric.WithAttributes(attribute.String("workflow", workflow), attribute.String("code", code)))
}
