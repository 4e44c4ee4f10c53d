package features

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// limit is what each of the slow steps has to wait for.
	limit = 500 * time.Millisecond
	// backOff is the delay of their retry policy.
	backOff = 20 * time.Millisecond
)

var (
	slowSteps    = durable.Workflow[struct{}, string]{Name: "SlowSteps", Queue: Queue}
	retryQuickly = durable.Retry(durable.RetryPolicy{Delay: backOff, Factor: 1})
	errBusy      = errors.New("busy")
)

var timedSteps = []struct {
	name    string
	work    func(context.Context) (string, error)
	options []durable.Option
	outcome string
	// takes is the least time that it can take, whatever crashes.
	takes time.Duration
}{
	{"retry-after", askForDelay, []durable.Option{retryQuickly}, done, limit},
	// It fails as soon as no attempt could begin in time.
	{"total", failThenHang, []durable.Option{retryQuickly, durable.TotalTimeout(limit)}, durable.ErrTimeout.Code, limit - backOff},
	{"silent", hang, []durable.Option{durable.ProgressTimeout(limit)}, durable.ErrTimeout.Code, limit},
	// A crash after its save spares it the wait.
	{"resumed", saveThenHang, []durable.Option{retryQuickly, durable.ProgressTimeout(limit)}, done, 0},
}

func askForDelay(ctx context.Context) (string, error) {
	if durable.StepAttempt(ctx) == 1 {
		return "", durable.RetryAfter(errBusy, limit)
	}
	return done, nil
}

func hang(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", context.Cause(ctx)
}

func failThenHang(ctx context.Context) (string, error) {
	if durable.StepAttempt(ctx) < 3 {
		return "", errBusy
	}
	return hang(ctx)
}

func saveThenHang(ctx context.Context) (string, error) {
	var progress durable.Progress[string]
	if saved, err := progress.Load(ctx); err != nil || saved != "" {
		return saved, err
	}
	if err := progress.Save(ctx, done); err != nil {
		return "", err
	}
	return hang(ctx)
}

func runSlowSteps(ctx durable.Context, _ struct{}) (string, error) {
	if err := record(ctx, began, ""); err != nil {
		return "", err
	}
	for _, step := range timedSteps {
		if err := record(ctx, outcome, describe(durable.Step(ctx, step.name, step.work, step.options...))); err != nil {
			return "", err
		}
	}
	return done, nil
}

func playTimeouts(ctx context.Context, c *caller) {
	start(ctx, c, slowSteps, "steps", struct{}{})
	c.await(ctx, "steps")
}

func checkTimeouts(c *checker) {
	var want []string
	since, outcomes := c.when(began), c.all(outcome)
	for i, step := range timedSteps {
		if want = append(want, step.outcome); i >= len(outcomes) {
			continue
		}
		if took := outcomes[i].At.Sub(since); took < step.takes {
			c.violate(workload.TooEarly, "the step %s took %s of %s", step.name, took, step.takes)
		}
		since = outcomes[i].At
	}
	c.expect(wrongOutcome, c.values(outcome), want...)
	c.expectEnding(done, "steps")
}
