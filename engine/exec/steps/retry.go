package steps

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Tries is where a step stands among its attempts. Its times are on the store's clock.
type Tries struct {
	step     *Step
	failures int
	spread   float64
	// RetryAt is when the next attempt may begin, and is zero for the first.
	RetryAt time.Time
	// deadline ends the step's total time, and is zero if that has no bound or has yet to begin.
	deadline time.Time
}

// Tries reads a step's attempts from its records. spread is as in [durabletype.RetryPolicy.Backoff].
func (s *Step) Tries(op *journal.Operation, spread float64) Tries {
	t := Tries{step: s, failures: op.Failures, spread: spread}
	if op.Failures > 0 && s.Retry != nil {
		t.RetryAt = op.Since.Add(t.delay(op.Failures, op.AskedDelay))
	}
	if s.TotalTimeout > 0 && !op.Started.IsZero() {
		t.deadline = op.Started.Add(s.TotalTimeout)
	}
	return t
}

func (t *Tries) delay(failures int, asked time.Duration) time.Duration {
	if asked > 0 {
		return asked
	}
	return t.step.Retry.Backoff(failures, t.spread)
}

// Number is that of the next attempt, from 1.
func (t *Tries) Number() int { return t.failures + 1 }

// MustRecordStart reports whether the step's total time has a bound, and no record yet to count from.
func (t *Tries) MustRecordStart() bool { return t.step.TotalTimeout > 0 && t.deadline.IsZero() }

// OutOfTime returns the step's error if no attempt can begin within its total time, and otherwise nil.
func (t *Tries) OutOfTime(now func() time.Time) *durabletype.Error {
	if t.deadline.IsZero() || now().Before(t.deadline) && t.RetryAt.Before(t.deadline) {
		return nil
	}
	return durabletype.ErrTimeout.Withf("did not succeed within %s in all", t.step.TotalTimeout)
}

var errOutOfTime = durabletype.ErrTimeout.Withf("the step's total time is up")

// Bound ends an attempt's context with the step's total time.
func (t *Tries) Bound(ctx context.Context, now func() time.Time) (context.Context, context.CancelFunc) {
	if t.deadline.IsZero() {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, t.deadline.Sub(now()), errOutOfTime)
}

// Failed judges an attempt that has failed, whose context is from Bound. It returns the failure
// to record, and makes record that of a retry if one follows.
func (t *Tries) Failed(ctx context.Context, err error, now func() time.Time, record *store.Record) *durabletype.Error {
	if _, refused := errors.AsType[failure.Refusal](err); refused {
		return failure.Of(err)
	}
	policy, asked, next := t.step.Retry, failure.AskedDelay(err), *t
	retries := policy != nil && (policy.Attempts == 0 || t.Number() < policy.Attempts)
	if retries {
		next.RetryAt = now().Add(t.delay(t.Number(), asked))
	}
	if endedBy(ctx, errOutOfTime) {
		next.RetryAt = t.deadline
	}
	if timeout := next.OutOfTime(now); timeout != nil {
		return timeout.Withf("%s: %s", timeout.Message, failure.Of(err).Message)
	}
	if retries {
		if record.Phase = store.PhaseRetry; asked > 0 {
			record.Value = store.PlainValue(asked).Value
		}
	}
	return failure.Of(err)
}

// endedBy tells apart causes that have the same code, which errors.Is can't.
func endedBy(ctx context.Context, cause *durabletype.Error) bool {
	found, _ := errors.AsType[*durabletype.Error](context.Cause(ctx))
	return found == cause
}
