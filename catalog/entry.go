package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Entry is a [Workflow] as engines see it: data, and functions over JSON.
type Entry struct {
	Name      string
	Queue     string
	Summary   string
	Heartbeat time.Duration
	Arguments Shape
	Signals   []SignalInfo
	Steps     []StepInfo
	// These are the Workflow's fields of the same names.
	AwaitsChildren      bool
	CancelledWithParent bool
	Halts               HaltProjector
	// CallerNames are an operator's. They hold for callers, and not for the steps of other runs.
	CallerNames CallerNames
	// Lacks names the missing settings that only some of its runs need, and that so refuse no start. It may be nil.
	Lacks error

	ready          func(arguments json.RawMessage) error
	line           func(arguments json.RawMessage) (string, error)
	signalDeadline func(signal string, run Run) (time.Time, error)
	onCancel       func(ctx context.Context, run Run, reason string) (CancelReport, error)
	project        func(ctx context.Context, call *Call, activity Activity) error
}

// StepInfo is a [Step] as engines see it, with defaults filled in.
type StepInfo struct {
	Name, Was  string
	When       When
	AtMostOnce bool
	Retry      Retry
	Timeout    time.Duration
	Internal   bool
	// AfterTermination is the Step's.
	AfterTermination bool

	Run, Resume StepCode
}

// StepCode is a [StepFunc] that reads its arguments from the call.
type StepCode func(ctx context.Context, call *Call) (Answer, error)

// Resumable reports whether the step has a Resume function.
func (s StepInfo) Resumable() bool { return s.Resume != nil }

// Step finds a step by name.
func (e *Entry) Step(name string) (StepInfo, bool) {
	i := slices.IndexFunc(e.Steps, func(step StepInfo) bool { return step.Name == name })
	if i < 0 {
		return StepInfo{}, false
	}
	return e.Steps[i], true
}

// CurrentName is the name that the step which was recorded under a name has now.
func (e *Entry) CurrentName(recorded string) string {
	if i := slices.IndexFunc(e.Steps, func(step StepInfo) bool { return step.Was == recorded }); i >= 0 && recorded != "" {
		return e.Steps[i].Name
	}
	return recorded
}

// Signal finds a signal by name.
func (e *Entry) Signal(name string) (SignalInfo, bool) {
	i := slices.IndexFunc(e.Signals, func(signal SignalInfo) bool { return signal.Name == name })
	if i < 0 {
		return SignalInfo{}, false
	}
	return e.Signals[i], true
}

// SignalNames lists the signals.
func (e *Entry) SignalNames() (names []string) {
	for _, signal := range e.Signals {
		names = append(names, signal.Name)
	}
	return names
}

// Ready reports why this deployment cannot run the entry with these checked arguments, if it cannot.
// A refusal for a setting also names what the entry Lacks, so that one edit can mend it all.
func (e *Entry) Ready(arguments json.RawMessage) error {
	if e.ready == nil {
		return nil
	}
	err := e.ready(arguments)
	if refusal, ok := AsRefusal(err); ok && refusal.Code == CodeNotConfigured {
		return AllMissing(err, e.Lacks)
	}
	return err
}

// Line is the key of the line that a run with these checked arguments joins, or empty.
func (e *Entry) Line(arguments json.RawMessage) (string, error) {
	if e.line == nil {
		return "", nil
	}
	return e.line(arguments)
}

// SignalDeadline is the time after which run refuses the signal, or zero.
func (e *Entry) SignalDeadline(signal string, run Run) (time.Time, error) {
	if e.signalDeadline == nil {
		return time.Time{}, nil
	}
	return e.signalDeadline(signal, run)
}

// OnCancel runs the cancel route's hook. The report is zero when the entry has none.
func (e *Entry) OnCancel(ctx context.Context, run Run, reason string) (CancelReport, error) {
	if e.onCancel == nil {
		return CancelReport{}, nil
	}
	return e.onCancel(ctx, run, reason)
}

// Projects reports whether the entry publishes waiting and resuming.
func (e *Entry) Projects() bool { return e.project != nil }

// Project publishes an activity, if the entry does that.
func (e *Entry) Project(ctx context.Context, call *Call, activity Activity) error {
	if e.project == nil {
		return nil
	}
	return e.project(ctx, call, activity)
}

// StateStore keeps a step's state during one call.
type StateStore interface {
	Save(ctx context.Context, state any) error
	Load() (json.RawMessage, error)
}

// NewCall completes a call of one of the entry's steps with the earlier steps' values, and the step's state.
func (e *Entry) NewCall(call Call, results map[string]json.RawMessage, state StateStore) *Call {
	call.entry, call.results, call.state = e, results, state
	return &call
}

func (e *Entry) validate() error {
	if e.Name == "" || e.Queue == "" || len(e.Steps) == 0 {
		return errors.New("a workflow needs a name, a queue and steps")
	}
	seen, settled := map[string]bool{}, false
	for _, step := range e.Steps {
		switch _, wasTaken := e.Step(step.Was); {
		case step.Name == "" || step.Run == nil || seen[step.Name]:
			return fmt.Errorf("step %q needs a name of its own and a Run function", step.Name)
		case step.Was != "" && (wasTaken || e.CurrentName(step.Was) != step.Name):
			return fmt.Errorf("step %q Was %q, which is another step's name or former name", step.Name, step.Was)
		case step.Resume != nil && !step.AtMostOnce:
			return fmt.Errorf("step %q has Resume but is not AtMostOnce", step.Name)
		case settled && !step.When.AfterSettling():
			return fmt.Errorf("step %q must come before the OnFailure and Ending steps", step.Name)
		}
		seen[step.Name], settled = true, step.When.AfterSettling()
	}
	return nil
}
