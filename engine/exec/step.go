package exec

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// backoff is the wait after so many failures. Up to a tenth more, by run, spreads a crowd out.
func backoff(p *durabletype.RetryPolicy, failures int, run store.ID) time.Duration {
	first := float64(cmp.Or(p.Delay, time.Second))
	limit := min(cmp.Or(float64(p.MaxDelay), 100*first), math.MaxInt64/2)
	delay := first * math.Pow(cmp.Or(p.Factor, 2), float64(failures-1))
	return time.Duration(min(delay*(1+float64(run[15])/2560), limit))
}

// Step is a function whose outcome is recorded.
type Step struct {
	Name string
	Run  StepFunc
	// Retry is nil for a single attempt.
	Retry *durabletype.RetryPolicy
	// Timeout bounds each attempt's context.
	Timeout    time.Duration
	AtMostOnce bool
	// IgnoresCancel has the step go on after a cancel.
	IgnoresCancel bool
	// Begin, if set, opens a transaction for each attempt, which the step's record then joins.
	Begin BeginTx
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
	done := b.operate(durabletype.KindStep, s.Name, func(key durabletype.Key, op *journal.Operation) {
		var retryAt time.Time
		if op.Failures > 0 && s.Retry != nil {
			retryAt = op.Since.Add(backoff(s.Retry, op.Failures, x.id))
		}
		switch {
		case op.Begun:
			b.fail(key, durabletype.ErrMayHaveRun)
		case x.cancelled(s.IgnoresCancel):
			b.fail(key, x.cancel)
		case retryAt.After(x.now):
			failures := op.Failures
			b.await(op, s.IgnoresCancel, blocker{topics: []string{"retry:" + s.Name}, deadline: retryAt},
				func() bool { return op.Failures != failures || op.Begun })
		case x.paused || x.draining:
			b.await(op, s.IgnoresCancel, blocker{beforeStep: true}, func() bool { return !x.paused && !x.draining })
		case s.AtMostOnce && len(x.journal.UnmatchedOnce) > 0:
			// Other branches may yet match them. If all come to a stop first, a step was renamed.
			x.newOnceWaits = true
			b.await(op, s.IgnoresCancel, blocker{newOnce: s.Name}, func() bool { return len(x.journal.UnmatchedOnce) == 0 })
		default:
			decoded = b.attempt(s, key, op.Failures+1, out)
		}
	})
	if decoded {
		return nil
	}
	return b.open(done.Key, done.Outcome, out)
}

// await blocks inside an operation until ready, its deadline, a cancel, or another worker's record of it.
func (b *Branch) await(op *journal.Operation, ignoresCancel bool, on blocker, ready func() bool) {
	x, deadline := b.x, on.deadline
	on.ready = func() bool {
		return op.Done != nil || x.cancelled(ignoresCancel) || !deadline.IsZero() && !deadline.After(x.now) || ready()
	}
	b.block(on)
}

// attempt runs a step once and records what came of it. It reports whether out holds its result.
func (b *Branch) attempt(s *Step, key durabletype.Key, number int, out any) bool {
	x := b.x
	if s.AtMostOnce {
		x.onceInFlight++
		defer func() { x.onceInFlight-- }()
		b.record(&store.Record{Key: key, Phase: store.PhaseBegun})
		if x.cancelled(s.IgnoresCancel) {
			b.fail(key, x.cancel)
			return false
		}
	}

	scope := &stepContext{Context: x.config.StepContext, branch: b, key: key, attempt: number}
	ctx, stop := context.WithCancelCause(scope)
	defer stop(durabletype.ErrInterrupted)
	b.stopStep, b.stepIgnoresCancel = stop, s.IgnoresCancel
	record := &store.Record{Key: key, Phase: store.PhaseDone}
	var err error
	if s.Begin == nil {
		err = b.call(ctx, s, record, out)
	} else {
		err = b.callInTx(ctx, s, record, out)
	}
	b.stopStep, scope.over = nil, true
	b.exitIfDead()

	switch _, refused := errors.AsType[failure.Refusal](err); {
	case err == nil && s.Begin != nil:
		return true
	case err == nil:
	case x.cancelled(s.IgnoresCancel):
		record.Outcome = x.failed(key, x.cancel)
	default:
		record.Outcome = x.failed(key, failure.Of(err))
		if !refused && s.Retry != nil && (s.Retry.Attempts == 0 || number < s.Retry.Attempts) {
			record.Phase = store.PhaseRetry
		}
	}
	b.record(record)
	return err == nil
}

// call runs the step's function, without mu, and leaves its result in record and, decoded, in out.
func (b *Branch) call(ctx context.Context, s *Step, record *store.Record, out any) (err error) {
	config := b.x.config
	b.x.unlocked(func() {
		b.inStep = true
		defer func() { b.inStep = false }()
		if s.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, durabletype.ErrTimeout)
			defer cancel()
		}
		if observer := config.Observer; observer != nil {
			var report func(error)
			ctx, report = observer.Step(ctx, &b.x.identity, s.Name)
			defer func() { report(err) }()
		}
		var result any
		began := time.Now()
		err = failure.Catch(func() (err error) {
			if config.Intercept != nil {
				result, err = config.Intercept(ctx, s.Name, s.Run)
			} else {
				result, err = s.Run(ctx)
			}
			return err
		})
		record.Took = time.Since(began)
		if err == nil {
			// The first execution, too, sees only what comes back out of the stored form.
			if record.Value, err = config.Coder.Encode(result); err == nil {
				err = config.Coder.Decode(record.Value, out)
			}
			err = failure.Refuse(err)
		} else if _, refused := errors.AsType[failure.Refusal](err); !refused && errors.Is(context.Cause(ctx), durabletype.ErrTimeout) {
			err = durabletype.ErrTimeout.Withf("timed out after %s: %v", s.Timeout, err)
		}
	})
	return err
}

// callInTx is call inside a transaction. When it returns nil, the record has committed with it.
func (b *Branch) callInTx(ctx context.Context, s *Step, record *store.Record, out any) error {
	x := b.x
	var called, interrupted bool
	err := x.ask(func(h Host) (err error) {
		interrupted, err = h.AppendInTx(ctx, s.Begin, func() (*store.Record, error) {
			x.mu.Lock()
			defer x.mu.Unlock()
			called = true
			if err := b.call(ctx, s, record, out); err != nil {
				return nil, err
			}
			b.exitIfDead()
			x.number(record)
			return record, nil
		})
		return err
	})
	if !called && errors.Is(err, durabletype.ErrMisuse) {
		return b.callWithoutTx(ctx, *s, record, out, err)
	}
	if err == nil {
		b.recorded(record, interrupted)
	}
	return err
}

// callWithoutTx is callInTx on a store that has no transactions, where only a test's stub can succeed.
func (b *Branch) callWithoutTx(ctx context.Context, s Step, record *store.Record, out any, reason error) error {
	s.Run = func(context.Context) (any, error) { return nil, failure.Refuse(reason) }
	if err := b.call(ctx, &s, record, out); err != nil {
		return err
	}
	b.exitIfDead()
	b.record(record)
	return nil
}
