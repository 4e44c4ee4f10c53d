package durableotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// seconds are the histograms' bounds. The alerts' thresholds, 25 and 60, are among them.
var seconds = metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600, 1800, 3600)

type instruments struct {
	stepDuration, queueWait         metric.Float64Histogram
	recoveries, runs, steps, stalls metric.Int64Counter
}

func newInstruments(meter metric.Meter) (set instruments) {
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
}

// Claimed implements [durable.Observer].
func (t *Telemetry) Claimed(run *durable.Identity, waited time.Duration, recovered bool) {
	ctx := context.Background()
	t.queueWait.Record(ctx, waited.Seconds(), metric.WithAttributes(attribute.String("queue", run.Queue)))
	if recovered {
		t.countRecoveries(run.Workflow, 1)
	}
}

// Step implements [durable.Observer], and does nothing: an interceptor reports steps, since it also knows their attempts.
func (t *Telemetry) Step(ctx context.Context, _ *durable.Identity, _ string) (context.Context, func(error)) {
	return ctx, func(error) {}
}

// Ended implements [durable.Observer].
func (t *Telemetry) Ended(workflow string, status durable.Status) { t.countRuns(workflow, status, 1) }

// Stalled implements [durable.StallObserver].
func (t *Telemetry) Stalled(workflow, _ string, cause *durable.Error) {
	t.countStalls(workflow, cause.Code, 1)
}

var stallCauses = []*durable.Error{
	durable.ErrMismatch, durable.ErrPanic, durable.ErrBadValue, durable.ErrMisuse, durable.ErrNotAllowed, durable.ErrQuarantined,
}

// Declare starts a workflow's counters at zero. Prometheus' increase() misses a series' first value.
func (t *Telemetry) Declare(workflow string) {
	t.countRecoveries(workflow, 0)
	for _, cause := range stallCauses {
		t.countStalls(workflow, cause.Code, 0)
	}
	for _, status := range durabletype.Statuses() {
		if status.Ended() {
			t.countRuns(workflow, status, 0)
		}
	}
}

func (t *Telemetry) countRecoveries(workflow string, count int64) {
	t.recoveries.Add(context.Background(), count, metric.WithAttributes(attribute.String("workflow", workflow)))
}

func (t *Telemetry) countRuns(workflow string, status durable.Status, count int64) {
	t.runs.Add(context.Background(), count,
		metric.WithAttributes(attribute.String("workflow", workflow), attribute.String("status", string(status))))
}

func (t *Telemetry) countStalls(workflow, code string, count int64) {
	t.stalls.Add(context.Background(), count,
		metric.WithAttributes(attribute.String("workflow", workflow), attribute.String("code", code)))
}
