package exec

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Step decodes a step's recorded result into out, running the step first if it has none.
func (b *Branch) Step(s *steps.Step, out any) error {
	if err := b.begin("the step's name", s.Name, s.Check()); err != nil {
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
func (b *Branch) inventStep(s *steps.Step, op *journal.Operation, out any) (answer invention) {
	x := b.x
	switch {
	case op.Begun:
		return invention{Outcome: x.failed(op.Key, durabletype.ErrMayHaveRun)}
	case x.cancelled(s.IgnoresCancel):
		return x.inventCancel(op)
	case x.rehearsal.answer != nil && x.rehearsal.answer(s.Name) != nil:
		stub, record := steps.Step{Name: s.Name, Run: x.rehearsal.answer(s.Name)}, &store.Record{}
		if err := b.call(&stepContext{Context: x.config.StepContext, branch: b, key: op.Key, attempt: 1, over: true}, &stub, record, out); err != nil {
			return invention{Outcome: x.failed(op.Key, failure.Of(err)), stubbed: true}
		}
		return invention{Outcome: record.Outcome, stubbed: true}
	}
	return inventZero(out)
}

// inventZero leaves a zero value in out, which is a guess unless its type has no other.
func inventZero(out any) invention { return invention{guessed: payload.Zero(out)} }

// await blocks inside an operation until ready, its deadline, a cancel, or another worker's record of it.
func (b *Branch) await(op *journal.Operation, ignoresCancel bool, on blocker, ready func() bool) {
	x, deadline := b.x, on.deadline
	on.ready = func() bool {
		return op.Done != nil || x.cancelled(ignoresCancel) || !deadline.IsZero() && !deadline.After(x.now) || ready()
	}
	b.block(on)
}

// attempt runs a step once and records what came of it. It reports whether out holds its result.
func (b *Branch) attempt(s *steps.Step, key durabletype.Key, number int, out any) bool {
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
func (b *Branch) call(ctx context.Context, s *steps.Step, record *store.Record, out any) (err error) {
	b.x.unlocked(func() {
		b.inStep = true
		defer func() { b.inStep = false }()
		err = s.Call(ctx, b.x.config, &b.x.identity, record, out)
	})
	return err
}
