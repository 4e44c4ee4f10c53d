package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Step decodes a step's recorded result into out, running the step first if it has none.
func (b *Branch) Step(s *steps.Step, out any) error {
	if err := b.Begin("the step's name", s.Name, s.Check()); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	decoded := false
	advance := func(op *journal.Operation) {
		key, tries := op.Key, s.Tries(op, float64(x.id[15])/256)
		switch timeout := tries.OutOfTime(x.storeTime); {
		case op.Begun:
			b.Fail(key, durabletype.ErrMayHaveRun)
		case b.Cancel(s.IgnoresCancel) != nil:
			b.Fail(key, b.Cancel(false))
		case timeout != nil:
			b.Fail(key, timeout)
		case tries.RetryAt.After(x.now):
			failures := op.Failures
			b.Await(op, s.IgnoresCancel, Blocker{Topics: []string{store.RetryPrefix + s.Name}, Deadline: tries.RetryAt},
				func() bool { return op.Failures != failures || op.Begun })
		case b.HeldBack():
			b.Await(op, s.IgnoresCancel, Blocker{BeforeStep: true}, func() bool { return !b.HeldBack() })
		case tries.MustRecordStart():
			b.Record(&store.Record{Key: key, Phase: store.PhaseStarted})
		default:
			decoded = b.attempt(s, key, &tries, out)
		}
	}
	done, _ := b.Operate(&Request{Kind: durabletype.KindStep, Name: s.Name, Edit: s.Edit, GivesWay: !s.IgnoresCancel},
		Actions{Advance: advance, Invent: func(op *journal.Operation) Invention { return b.inventStep(s, op, out) }})
	if decoded {
		return nil
	}
	return b.Open(done.Key, done.Outcome, out)
}

// HeldBack reports whether a pause or a drain keeps steps from beginning. It needs mu.
func (b *Branch) HeldBack() bool { return b.x.paused || b.x.draining }

// inventStep answers a step in a rehearsal: with a test's stub, or else with its zero value.
func (b *Branch) inventStep(s *steps.Step, op *journal.Operation, out any) (answer Invention) {
	x := b.x
	switch {
	case op.Begun:
		return Invention{Outcome: b.Failed(op.Key, durabletype.ErrMayHaveRun)}
	case b.Cancel(s.IgnoresCancel) != nil:
		return b.InventCancel(op)
	case x.rehearsal.answer != nil && x.rehearsal.answer(s.Name) != nil:
		stub, record := steps.Step{Name: s.Name, Run: x.rehearsal.answer(s.Name)}, &store.Record{}
		if err := b.call(&stepContext{Context: b.stepParent(), branch: b, key: op.Key, attempt: 1}, &stub, record, out); err != nil {
			return Invention{Outcome: b.Failed(op.Key, failure.Of(err)), Stubbed: true}
		}
		return Invention{Outcome: record.Outcome, Stubbed: true}
	}
	return InventZero(out)
}

// InventZero leaves a zero value in out, which is a guess unless its type has no other.
func InventZero(out any) Invention { return Invention{Guessed: payload.Zero(out)} }

// Await blocks inside an operation until ready, its deadline, a cancel, or another worker's record of it.
func (b *Branch) Await(op *journal.Operation, ignoresCancel bool, on Blocker, ready func() bool) {
	x, deadline := b.x, on.Deadline
	on.ready = func() bool {
		return op.Done != nil || b.Cancel(ignoresCancel) != nil || !deadline.IsZero() && !deadline.After(x.now) || ready()
	}
	b.block(on)
}

// attempt runs a step once and records what came of it. It reports whether out holds its result.
func (b *Branch) attempt(s *steps.Step, key durabletype.Key, tries *steps.Tries, out any) bool {
	x := b.x
	if err := payload.CheckType(reflect.TypeOf(out).Elem()); err != nil {
		b.Fail(key, failure.Of(err)) // Before the step has had an effect whose result would be lost.
		return false
	}
	if s.AtMostOnce {
		x.onceInFlight++
		defer func() { x.onceInFlight-- }()
		b.Record(&store.Record{Key: key, Phase: store.PhaseBegun})
		if b.Cancel(s.IgnoresCancel) != nil {
			b.Fail(key, b.Cancel(false))
			return false
		}
	}

	scope := &stepContext{Context: b.stepParent(), branch: b, key: key, attempt: tries.Number(), inTx: s.Begin != nil}
	ctx, stop := context.WithCancelCause(scope)
	ctx, release := tries.Bound(ctx, x.storeTime)
	defer func() { stop(durabletype.ErrInterrupted); release() }()
	b.stopStep, b.stepIgnoresCancel, b.misused = stop, s.IgnoresCancel, false
	record := &store.Record{Key: key, Phase: store.PhaseDone}
	var err error
	if s.Begin == nil {
		err = b.call(ctx, s, record, out)
	} else {
		err = b.callInTx(ctx, s, record, out)
	}
	b.stopStep = nil
	b.ExitIfDead()

	if err != nil && b.misused && !errors.Is(err, errInsideStep) {
		err = fmt.Errorf("%w: %v", errInsideStep, err)
	}
	switch {
	case err == nil && s.Begin != nil:
		return true
	case err == nil:
	case b.Cancel(s.IgnoresCancel) != nil:
		record.Outcome = b.Failed(key, b.Cancel(false))
	default:
		record.Value = "" // An attempt may fail after it has a result, as in its commit.
		record.Failure = b.Failed(key, tries.Failed(ctx, err, x.storeTime, record)).Failure
	}
	b.Record(record)
	return err == nil
}

// call runs the step's function, without mu, and leaves its result in record and, decoded, in out.
func (b *Branch) call(ctx context.Context, s *steps.Step, record *store.Record, out any) (err error) {
	step, _ := stepOf(ctx)
	step.calling = b.x.rehearsal == nil
	b.x.unlocked(func() {
		b.inStep = true
		defer func() { b.inStep = false }()
		err = s.Call(ctx, b.x.config, durabletype.StepCall{Run: &b.x.identity, Name: s.Name, Attempt: step.attempt}, record, out)
	})
	return cmp.Or(err, step.endCall())
}
