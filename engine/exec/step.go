package exec

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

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
	Begin host.BeginTx
	Edit
}

func (s *Step) check() error {
	switch p := s.Retry; {
	case s.Was != nil && s.Added:
		return durabletype.ErrInvalid.Withf("step %q can't both be new and have had another name", s.Name)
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
	advance := func(op *journal.Operation) {
		key := op.Key
		var retryAt time.Time
		if op.Failures > 0 && s.Retry != nil {
			retryAt = op.Since.Add(s.Retry.Backoff(op.Failures, float64(x.id[15])/256))
		}
		switch {
		case op.Begun:
			b.fail(key, durabletype.ErrMayHaveRun)
		case x.cancelled(s.IgnoresCancel):
			b.fail(key, x.cancel)
		case retryAt.After(x.now):
			failures := op.Failures
			b.await(op, s.IgnoresCancel, blocker{topics: []string{store.RetryPrefix + s.Name}, deadline: retryAt},
				func() bool { return op.Failures != failures || op.Begun })
		case x.paused || x.draining:
			b.await(op, s.IgnoresCancel, blocker{beforeStep: true}, func() bool { return !x.paused && !x.draining })
		default:
			decoded = b.attempt(s, key, op.Failures+1, out)
		}
	}
	done, _ := b.operate(&request{kind: durabletype.KindStep, name: s.Name, Edit: s.Edit},
		actions{advance: advance, invent: func(op *journal.Operation) invention { return b.inventStep(s, op, out) }})
	if decoded {
		return nil
	}
	return b.open(done.Key, done.Outcome, out)
}

// inventStep answers a step in a rehearsal: with a test's stub, or else with its zero value.
func (b *Branch) inventStep(s *Step, op *journal.Operation, out any) (answer invention) {
	x := b.x
	switch {
	case op.Begun:
		return invention{Outcome: x.failed(op.Key, durabletype.ErrMayHaveRun)}
	case x.cancelled(s.IgnoresCancel):
		return x.inventCancel(op)
	case x.rehearsal.answer != nil && x.rehearsal.answer(s.Name) != nil:
		stub, record := Step{Name: s.Name, Run: x.rehearsal.answer(s.Name)}, &store.Record{}
		if err := b.call(&stepContext{Context: x.config.StepContext, branch: b, key: op.Key, attempt: 1, over: true}, &stub, record, out); err != nil {
			return invention{Outcome: x.failed(op.Key, failure.Of(err)), stubbed: true}
		}
		return invention{Outcome: record.Outcome, stubbed: true}
	}
	return inventZero(out)
}

// inventZero leaves a zero value in out. A pointer gets one to point to, since code rarely expects nil with no error.
func inventZero(out any) invention {
	value := reflect.ValueOf(out).Elem()
	if value.Kind() == reflect.Pointer {
		value.Set(reflect.New(value.Type().Elem()))
	}
	return invention{guessed: value.Type().Size() > 0}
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
	if err := payload.CheckType(reflect.TypeOf(out).Elem()); err != nil {
		b.fail(key, failure.Of(err)) // Before the step has had an effect whose result would be lost.
		return false
	}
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
	b.stopStep, b.stepIgnoresCancel, b.misused = stop, s.IgnoresCancel, false
	record := &store.Record{Key: key, Phase: store.PhaseDone}
	var err error
	if s.Begin == nil {
		err = b.call(ctx, s, record, out)
	} else {
		err = b.callInTx(ctx, s, record, out)
	}
	b.stopStep, scope.over = nil, true
	b.exitIfDead()

	if err != nil && b.misused && !errors.Is(err, errInsideStep) {
		err = fmt.Errorf("%w: %v", errInsideStep, err)
	}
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
