package catalog

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// MaxValueBytes bounds a step's value, and its state.
const MaxValueBytes = 15 << 20

// Answer is what a step says when it does not fail. Make one with [Done], [Result], [Finish], [Rescue], [RefuseWith],
// [Await], [Again], [Partial] or [DoneThenWait], which say what the fields mean. The zero Answer is Done(nil).
type Answer struct {
	Value                    any
	IsResult, Finish, Rescue bool
	Failure                  *durabletype.Error
	Wait                     *Wait
	Again, Partial           bool
	Part                     any
	Turn                     *Turn
}

// Wait holds a run, and no worker, until a signal arrives, a child ends or a time comes. It needs at least one of them.
// A signal accepted before the time always wins.
type Wait struct {
	// Signals are names from Workflow.Signals.
	Signals []string `json:"signals,omitempty"`
	// Children are the uids of open runs that this one started; see [Call.UntilOneEnds]. The workflow must set
	// AwaitsChildren. The step may be called before any has ended, so it has to describe them, and to use Until
	// rather than For as a time limit.
	Children []string `json:"children,omitempty"`
	// Until and For both set a time; the earlier one counts.
	Until time.Time     `json:"until,omitzero"`
	For   time.Duration `json:"for,omitempty"`
	// State, unless nil, replaces what [StateOf] returns in the next call.
	State any `json:"-"`
	// Reason, if set, is published through Workflow.Project. Waits in a row with one reason count as one.
	Reason string `json:"reason,omitempty"`
	// ForPerson says that a person has to act.
	ForPerson bool `json:"for_person,omitempty"`
}

// Done ends the step with a value that later steps can read.
func Done(value any) (Answer, error) { return Answer{Value: value}, nil }

// Result is [Done], and makes value the run's result, replacing any earlier one.
func Result(value any) (Answer, error) { return Answer{Value: value, IsResult: true}, nil }

// Finish is [Result], and skips the ordinary steps that are left.
func Finish(value any) (Answer, error) {
	return Answer{Value: value, IsResult: true, Finish: true}, nil
}

// Rescue is [Result], and completes a run that had failed. It is for an OnFailure step placed before the Ending ones.
func Rescue(value any) (Answer, error) {
	return Answer{Value: value, IsResult: true, Rescue: true}, nil
}

// RefuseWith fails the run like [Refuse], and keeps what the step has so far for the steps that still run.
func RefuseWith(value any, failure *durabletype.Error) (Answer, error) {
	return Answer{Value: value, Failure: failure}, nil
}

// Await calls the step again when the wait ends.
func Await(wait Wait) (Answer, error) { return Answer{Wait: &wait}, nil }

// Fail returns err, which is retried unless it is final; see [IsFinal].
func Fail(err error) (Answer, error) { return Answer{}, err }

// Refuse fails the run with a code, and is never retried. [CodeCancelled] ends the run cancelled.
func Refuse(code, format string, args ...any) (Answer, error) {
	return Answer{}, Refusal(code, format, args...)
}
