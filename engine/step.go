package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// backoff is the wait after so many failures. Up to a tenth more, by run, spreads a crowd out.
func backoff(p *durabletype.RetryPolicy, failures int, run ID) time.Duration {
	first := float64(cmp.Or(p.Delay, time.Second))
	limit := min(cmp.Or(float64(p.MaxDelay), 100*first), math.MaxInt64/2)
	delay := first * math.Pow(cmp.Or(p.Factor, 2), float64(failures-1))
	return time.Duration(min(delay*(1+float64(run[15])/2560), limit))
}

// Step is a function whose outcome is recorded.
type Step struct {
	Name string
	Run  func(ctx context.Context) (any, error)
	// Retry is nil for a single attempt.
	Retry *durabletype.RetryPolicy
	// Timeout bounds each attempt's context.
	Timeout    time.Duration
	AtMostOnce bool
	// Shielded steps go on after a cancel.
	Shielded bool
	// Begin, if set, opens a transaction for each attempt, which the step's record then joins.
	Begin func(ctx context.Context) (StepTx, error)
}

func (s *Step) check() error {
	switch p := s.Retry; {
	case s.Timeout < 0:
		return durabletype.ErrInvalid.Withf("step %q has a negative timeout", s.Name)
	case s.Begin != nil && s.AtMostOnce:
		return durabletype.ErrInvalid.Withf("step %q is transactional, so it already takes effect exactly once", s.Name)
	case p != nil && s.AtMostOnce:
		return durabletype.ErrInvalid.Withf("step %q can't both be retried and run at most once", s.Name)
	case p != nil && (p.Attempts < 0 || p.Delay < 0 || p.MaxDelay < 0 || p.Factor != 0 && !(p.Factor >= 1)):
		return durabletype.ErrInvalid.Withf("the retry policy of step %q has a negative field, or a factor below 1", s.Name)
	}
	return nil
}

// Step decodes a step's recorded result into out, running the step first if it has none.
func (b *Branch) Step(s *Step, out any) error {
	if err := b.begin("the step's name", s.Name, s.check()); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	decoded := false
	done := b.operate(durabletype.KindStep, s.Name, func(key durabletype.Key, op *operation) {
		var retryAt time.Time
		if op.failures > 0 && s.Retry != nil {
			retryAt = op.since.Add(backoff(s.Retry, op.failures, x.id))
		}
		switch {
		case op.begun:
			b.fail(key, durabletype.ErrMayHaveRun)
		case x.cancelled(s.Shielded):
			b.fail(key, x.cancel)
		case retryAt.After(x.now):
			failures := op.failures
			b.await(op, s.Shielded, blocker{topics: []string{"retry:" + s.Name}, deadline: retryAt},
				func() bool { return op.failures != failures || op.begun })
		case x.paused || x.draining:
			b.await(op, s.Shielded, blocker{yielded: true}, func() bool { return !x.paused && !x.draining })
		case s.AtMostOnce && len(x.journal.unmatchedOnce) > 0:
			// Other branches may yet match them. If all come to a stop first, a step was renamed.
			x.newOnceWaits = true
			b.await(op, s.Shielded, blocker{newOnce: s.Name}, func() bool { return len(x.journal.unmatchedOnce) == 0 })
		default:
			decoded = b.attempt(s, key, op.failures+1, out)
		}
	})
	if decoded {
		return nil
	}
	return b.open(done.Key, done.Outcome, out)
}

// await blocks inside an operation until ready, its deadline, a cancel, or another worker's record of it.
func (b *Branch) await(op *operation, shielded bool, on blocker, ready func() bool) {
	x, deadline := b.x, on.deadline
	on.ready = func() bool {
		return op.done != nil || x.cancelled(shielded) || !deadline.IsZero() && !deadline.After(x.now) || ready()
	}
	b.block(on)
}

// attempt runs a step once and records what came of it. It reports whether out holds its result.
func (b *Branch) attempt(s *Step, key durabletype.Key, number int, out any) bool {
	x := b.x
	if s.AtMostOnce {
		x.onceInFlight++
		defer func() { x.onceInFlight-- }()
		b.record(&Record{Key: key, Phase: PhaseBegun})
		if x.cancelled(s.Shielded) {
			b.fail(key, x.cancel)
			return false
		}
	}

	scope := &stepContext{Context: x.worker.stepBase, branch: b, key: key, attempt: number}
	ctx, stop := context.WithCancelCause(scope)
	defer stop(durabletype.ErrInterrupted)
	b.stopStep, b.stepShielded = stop, s.Shielded
	record := &Record{Key: key, Phase: PhaseDone}
	var err error
	if s.Begin == nil {
		err = b.call(ctx, s, record, out)
	} else {
		err = b.callInTx(ctx, s, record, out)
	}
	b.stopStep, scope.over = nil, true
	b.exitIfDead()

	switch _, refused := errors.AsType[Refusal](err); {
	case err == nil && s.Begin != nil:
		return true
	case err == nil:
	case x.cancelled(s.Shielded):
		record.Outcome = x.failed(key, x.cancel)
	default:
		record.Outcome = x.failed(key, failureOf(err))
		if !refused && s.Retry != nil && (s.Retry.Attempts == 0 || number < s.Retry.Attempts) {
			record.Phase = PhaseRetry
		}
	}
	b.record(record)
	return err == nil
}

// call runs the step's function, without mu, and leaves its result in record and, decoded, in out.
func (b *Branch) call(ctx context.Context, s *Step, record *Record, out any) (err error) {
	w := b.x.worker
	b.x.unlocked(func() {
		b.inStep = true
		defer func() { b.inStep = false }()
		if s.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, durabletype.ErrTimeout)
			defer cancel()
		}
		if observer := w.engine.options.Observer; observer != nil {
			var report func(error)
			ctx, report = observer.Step(ctx, &b.x.identity, s.Name)
			defer func() { report(err) }()
		}
		var result any
		began := time.Now()
		err = shielded(func() (err error) {
			if w.options.Intercept != nil {
				result, err = w.options.Intercept(ctx, s.Name, s.Run)
			} else {
				result, err = s.Run(ctx)
			}
			return err
		})
		record.Took = time.Since(began)
		if err == nil {
			// The first execution, too, sees only what comes back out of the stored form.
			if record.Value, err = w.engine.payloads.encode(result); err == nil {
				err = w.engine.payloads.decode(record.Value, out)
			}
			err = Refuse(err)
		} else if _, refused := errors.AsType[Refusal](err); !refused && errors.Is(context.Cause(ctx), durabletype.ErrTimeout) {
			err = durabletype.ErrTimeout.Withf("timed out after %s: %v", s.Timeout, err)
		}
	})
	return err
}

// stepContext is how code inside a step finds its run.
type stepContext struct {
	context.Context
	branch  *Branch
	key     durabletype.Key
	attempt int
	// over is guarded by the execution's mu.
	over bool
}

type stepContextKey struct{}

func (c *stepContext) Value(key any) any {
	if key == (stepContextKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func stepOf(ctx context.Context) (*stepContext, error) {
	if step, ok := ctx.Value(stepContextKey{}).(*stepContext); ok {
		return step, nil
	}
	return nil, durabletype.ErrMisuse.Withf("the context did not come from a step")
}

// StepKey returns the idempotency key of the step that ctx belongs to, or "" outside a step.
func StepKey(ctx context.Context) string {
	step, err := stepOf(ctx)
	if err != nil {
		return ""
	}
	return step.branch.x.operationID(step.key)
}

// StepAttempt numbers the attempt that ctx belongs to from 1, and is 0 outside a step.
func StepAttempt(ctx context.Context) int {
	step, err := stepOf(ctx)
	if err != nil {
		return 0
	}
	return step.attempt
}
