package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Workflow defines one catalog entry, whose arguments are the struct A. See [Shape.Check] for how they are read.
type Workflow[A any] struct {
	Name    string
	Queue   string
	Summary string
	// Heartbeat is how long a step may be silent before an engine that watches steps takes its worker for lost.
	Heartbeat time.Duration
	Signals   []AnySignal
	// AwaitsChildren has the runs that its steps start report their endings, which Wait.Children needs.
	AwaitsChildren bool
	// CancelledWithParent has a stalled run cancelled once the run that started it is. It is for a workflow that
	// its parent ends by a signal, which a stalled run can't act on.
	CancelledWithParent bool
	// Steps run in order. Those that are OnFailure or Ending come last.
	Steps []Step[A]

	// Ready refuses a start that this deployment cannot serve, usually with [MissingSetting] or [AllMissing]. Optional.
	Ready func(args A) error
	// Line gives the [TurnKey] of a line that the run joins as it is accepted, or nothing. A step then asks for that
	// [Turn], and later runs wait until it is over or the run has settled. Optional.
	Line func(args A) string
	// SignalDeadline is the time after which a signal is refused; zero means never. It must depend only on its
	// parameters, so that a step can wait until the very same time. Optional.
	SignalDeadline func(signal string, run Run, args A) time.Time
	// OnCancel runs in the cancel route once the cancel is accepted, and its report is added to the answer. It is
	// not durable: what must happen belongs in a step as well. Optional.
	OnCancel func(ctx context.Context, run Run, args A, reason string) CancelReport
	// Project publishes that the run began or stopped a [Wait] that has a Reason. After an error the run goes on,
	// and the call is repeated until it succeeds or a newer state replaces it. Endings are steps. Optional.
	Project func(ctx context.Context, call *Call, args A, activity Activity) error
	// Halts publishes what the run's own steps can't. Optional.
	Halts HaltProjector
}

// HaltProjector publishes that the engine has stopped calling a run's steps. Each call is repeated until it succeeds.
type HaltProjector interface {
	// ProjectStall publishes whether the run is stalled. The run may go on at any moment, so it must read what it
	// will replace, then call cause, which is nil unless the run is stalled, and write only if nobody has since.
	ProjectStall(ctx context.Context, run Run, cause func() (*durabletype.Error, error)) error
	// ProjectTermination publishes that the run ended without its Ending steps.
	ProjectTermination(ctx context.Context, run Run, failure *durabletype.Error) error
}

// CancelReport is what came of passing a cancel on to another service.
type CancelReport struct {
	// Service is the report's key in the answer. An empty one leaves the report out.
	Service   string
	Cancelled bool
	State     string
	Detail    string
}

// Activity is whether an open run is waiting, and for what.
type Activity struct {
	Waiting bool   `json:"waiting"`
	Step    string `json:"step"`
	Reason  string `json:"reason"`
	// ForPerson is copied from the wait.
	ForPerson bool `json:"for_person,omitempty"`
}

// StepFunc is the code of a step. The cause of ctx is [durabletype.ErrCancelled] when the run was cancelled. When ctx ends for
// another reason the step has timed out or its worker is going away.
type StepFunc[A any] func(ctx context.Context, call *Call, args A) (Answer, error)

// Step is one step of a workflow.
type Step[A any] struct {
	Name string
	// Was is the step's former name. Open runs that reached the step under it stall without this.
	Was  string
	Run  StepFunc[A]
	When When
	// AtMostOnce records the step before Run is attempted, and never calls Run twice, unless it returned
	// [NotAttempted]. If the worker is lost meanwhile, Resume is called; with no Resume the run fails MAY_HAVE_RUN.
	AtMostOnce bool
	// Resume takes the calls of an AtMostOnce step after a wait, and after a lost worker (Call.Woke.Lost), when it
	// gets what the lost call had saved. It must be safe to repeat.
	Resume StepFunc[A]
	Retry  Retry
	// Timeout bounds one call. Zero means no bound.
	Timeout time.Duration
	// Internal leaves a bookkeeping step out of the published catalog.
	Internal bool
	// AfterTermination has the step called for a run that an operator terminated too, as if it had been cancelled.
	// It is for the steps that end a record of the run in another service. It may then be repeated after it has
	// answered, gets no signal, and should release nothing.
	AfterTermination bool
}

// When says in which outcomes a step runs.
type When string

const (
	// Ordinary steps are skipped after a failure, a cancel or a Finish, and a cancel interrupts them.
	Ordinary When = ""
	// Always steps clean up: they run whatever happened, even for a run cancelled while queued, and no cancel
	// interrupts them. A failure here fails a run that had not already failed.
	Always When = "always"
	// OnFailure steps are Ending steps that run only for a failed or cancelled run.
	OnFailure When = "on_failure"
	// Ending steps publish the outcome. They run once cancels are refused, and cannot change the status.
	Ending When = "ending"
)

// AfterSettling reports whether the outcome is final by the time such a step runs.
func (w When) AfterSettling() bool { return w == OnFailure || w == Ending }

// Forever, as Retry.Attempts, never gives up.
const Forever = -1

// Retry says how a step's errors are retried. The delay doubles each time, and holds no worker.
type Retry struct {
	// Attempts counts the first. The default is 5 for an ordinary step and Forever for the others.
	Attempts int
	// Delay is the first delay. The default is half a second.
	Delay time.Duration
	// MaxDelay caps the delay. The default is 30 seconds.
	MaxDelay time.Duration
}

// Backoff is the delay after the given number of failures in a row.
func (r Retry) Backoff(failures int) time.Duration {
	delay, limit := r.Delay, r.MaxDelay
	if delay <= 0 {
		delay = 500 * time.Millisecond
	}
	if limit <= 0 {
		limit = max(30*time.Second, delay)
	}
	for ; failures > 1 && delay < limit; failures-- {
		delay *= 2
	}
	return min(delay, limit)
}

// Entry erases the type of the arguments. It panics if the definition is inconsistent, which is a programming error.
func (w Workflow[A]) Entry() *Entry {
	entry := &Entry{
		Name: w.Name, Queue: w.Queue, Summary: w.Summary, Heartbeat: w.Heartbeat, AwaitsChildren: w.AwaitsChildren,
		CancelledWithParent: w.CancelledWithParent, Halts: w.Halts, Arguments: shapeOf[A](),
	}
	for _, signal := range w.Signals {
		entry.Signals = append(entry.Signals, signal.info())
	}
	for _, step := range w.Steps {
		entry.Steps = append(entry.Steps, step.info())
	}
	if w.Ready != nil {
		entry.ready = func(raw json.RawMessage) error { return withArguments(raw, w.Ready) }
	}
	if w.Line != nil {
		entry.line = func(raw json.RawMessage) (string, error) {
			args, err := unmarshalStored[A](raw, "the run's arguments")
			return w.Line(args), err
		}
	}
	if w.SignalDeadline != nil {
		entry.signalDeadline = func(signal string, run Run) (deadline time.Time, err error) {
			err = withArguments(run.Arguments, func(args A) error {
				deadline = w.SignalDeadline(signal, run, args)
				return nil
			})
			return deadline, err
		}
	}
	if w.OnCancel != nil {
		entry.onCancel = func(ctx context.Context, run Run, reason string) (report CancelReport, err error) {
			err = withArguments(run.Arguments, func(args A) error {
				report = w.OnCancel(ctx, run, args, reason)
				return nil
			})
			return report, err
		}
	}
	if w.Project != nil {
		entry.project = func(ctx context.Context, call *Call, activity Activity) error {
			return withArguments(call.Arguments, func(args A) error { return w.Project(ctx, call, args, activity) })
		}
	}
	if err := entry.validate(); err != nil {
		panic(fmt.Sprintf("catalog: %s: %v", w.Name, err))
	}
	return entry
}

func (s Step[A]) info() StepInfo {
	if s.Retry.Attempts == 0 {
		s.Retry.Attempts = Forever
		if s.When == Ordinary {
			s.Retry.Attempts = 5
		}
	}
	return StepInfo{
		Name: s.Name, Was: s.Was, When: s.When, AtMostOnce: s.AtMostOnce, Retry: s.Retry, Timeout: s.Timeout, Internal: s.Internal,
		AfterTermination: s.AfterTermination, Run: s.Run.erase(), Resume: s.Resume.erase(),
	}
}

func (f StepFunc[A]) erase() StepCode {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, call *Call) (answer Answer, err error) {
		err = withArguments(call.Arguments, func(args A) error {
			answer, err = f(ctx, call, args)
			return err
		})
		return answer, err
	}
}

func withArguments[A any](raw json.RawMessage, use func(A) error) error {
	args, err := unmarshalStored[A](raw, "the run's arguments")
	if err != nil {
		return err
	}
	return use(args)
}
