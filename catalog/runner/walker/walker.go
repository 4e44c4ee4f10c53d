// Package walker runs a catalog entry's steps in order. Every rule about order, retries, clean-up and projection is
// here, once. It is deterministic and does no I/O: an engine supplies a [Host].
package walker

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Host is what an engine does for the walker. A replay must get the same answers as the first execution.
//
// A method reports the run's cancellation, or a lost at-most-once call, as a *durabletype.Error with the code
// CodeCancelled or CodeMayHaveRun. Any other error stops the walk.
type Host interface {
	// Call records the reply of stepcall.Invoke. It repeats an invocation that lost its worker, unless mode forbids it.
	// On a cancel it ends the step's context, and returns only after the step has.
	Call(in stepcall.Invocation, mode Mode) (stepcall.Reply, error)
	// Wait holds the run until a signal or a time. A signal accepted before the time wins.
	Wait(step string, wait catalog.Wait, mode Mode) (Woken, error)
	// Hold calls section once the run has the turn, or returns [ErrLate].
	Hold(turn catalog.Turn, section func() error) error
	// Settle returns the cancellation if one was accepted. Otherwise cancels and Once signals are refused from now on.
	// Either way the run leaves its line.
	Settle() error
	// Full reports that the history is long enough for the run to continue as new. It is not asked once the run has
	// settled or been cancelled, because a new history would forget that.
	Full() bool
}

// Mode says how a call or a wait is made.
type Mode struct {
	AtMostOnce bool
	// IgnoreCancel means that a cancel, earlier or later, does not affect it.
	IgnoreCancel bool
}

// Woken is how a wait ended: by a signal, else by Wait.For running out, else by Wait.Until.
type Woken struct {
	Signal  string
	Payload json.RawMessage
	Elapsed bool
}

// State is all that the walker knows. A run continues as new by passing it, as JSON, to another [Walk].
type State struct {
	Run catalog.Run `json:"run"`
	// Passed names the steps that are over, so that new code with other steps can take the state over.
	Passed  []string                     `json:"passed,omitempty"`
	Results map[string]json.RawMessage   `json:"results,omitempty"`
	Parts   map[string][]json.RawMessage `json:"parts,omitempty"`
	Outcome catalog.Outcome              `json:"outcome,omitzero"`
	// Turns are those that the run has or waits for, outermost first.
	Turns []catalog.Turn `json:"turns,omitempty"`
	// Finished is set once a step has finished the run early.
	Finished bool   `json:"finished,omitempty"`
	Current  Cursor `json:"current,omitzero"`
	// Deferred is the progress of steps that have to wait for one that new code put before them.
	Deferred   []Cursor   `json:"held,omitempty"`
	Projection Projection `json:"projection,omitzero"`
	// Notified counts, for each child that has sent ChildEnded, the checks of it since then.
	Notified map[string]int `json:"notified,omitempty"`
}

// Cursor is the progress of one step.
type Cursor struct {
	Step     string          `json:"step"`
	Resume   bool            `json:"resume,omitempty"`
	Failures int             `json:"failures,omitempty"`
	Woke     catalog.Wake    `json:"woke,omitzero"`
	State    json.RawMessage `json:"state,omitempty"`
	// Wait, if set, comes before the next call. A back-off leaves Woke as it is, for the retry to see.
	Wait    *catalog.Wait `json:"wait,omitempty"`
	Backoff bool          `json:"backoff,omitempty"`
}

// Projection is the run's latest activity, and whether it has been published.
type Projection struct {
	Activity catalog.Activity `json:"activity"`
	Pending  bool             `json:"owed,omitempty"`
	Failures int              `json:"failures,omitempty"`
	State    json.RawMessage  `json:"state,omitempty"`
}

// ErrFull says that the run is to continue as new, from the state as it now is.
var ErrFull = errors.New("the run's history is full")

// Walk takes state to the run's end, which it leaves in state.Outcome.
func Walk(host Host, entry *catalog.Entry, state *State) error {
	w := newWalk(host, entry, state)
	steps := entry.Steps
	if state.Run.IsChild() {
		steps = append(slices.Clip(steps), notifyParent)
	}
	if err := w.pass(steps); err != nil {
		return err
	}
	return w.settle()
}

func (w *walk) pass(steps []catalog.StepInfo) error {
	for i, step := range steps {
		if len(w.Turns) > w.turnsHeld && !slices.Contains(w.Passed, step.Name) {
			if err := w.passInTurn(steps[i:]); err != nil {
				return err
			}
		}
		if slices.Contains(w.Passed, step.Name) {
			continue
		}
		if step.When.AfterSettling() {
			if err := w.settle(); err != nil {
				return err
			}
		}
		if w.due(step) {
			if err := w.step(step); err != nil {
				return err
			}
		}
		w.Passed = append(w.Passed, step.Name)
	}
	return nil
}

type walk struct {
	*State
	host    Host
	entry   *catalog.Entry
	settled bool
	// turnsHeld counts those of Turns that the run has got in this round.
	turnsHeld int
}

func newWalk(host Host, entry *catalog.Entry, state *State) *walk {
	if state.Results == nil {
		state.Results = map[string]json.RawMessage{}
	}
	if state.Parts == nil {
		state.Parts = map[string][]json.RawMessage{}
	}
	for _, step := range entry.Steps {
		if step.Was != "" {
			state.rename(step.Was, step.Name)
		}
	}
	return &walk{State: state, host: host, entry: entry}
}

func (w *walk) due(step catalog.StepInfo) bool {
	switch step.When {
	case catalog.Ordinary:
		return w.Outcome.Status == "" && !w.Finished
	case catalog.OnFailure:
		return w.Outcome.Status != durabletype.Completed
	default:
		return true
	}
}

// settle fixes the status before anything publishes it, so that a late cancel cannot contradict the projection.
func (w *walk) settle() error {
	if w.settled {
		return nil
	}
	if err := w.interrupted(w.host.Settle(), ""); err != nil {
		return err
	}
	if w.Outcome.Status == "" {
		w.Outcome.Status = durabletype.Completed
	}
	w.settled, w.Projection = true, Projection{}
	return nil
}

// switchTo makes a step the current one. No step that is under way starts again.
func (w *walk) switchTo(step string) {
	if w.Current.Step != "" && !slices.Contains(w.Passed, w.Current.Step) {
		w.Deferred = append(w.Deferred, w.Current)
	}
	w.Current = Cursor{Step: step}
	if at := slices.IndexFunc(w.Deferred, func(deferred Cursor) bool { return deferred.Step == step }); at >= 0 {
		w.Current = w.Deferred[at]
		w.Deferred = slices.Delete(w.Deferred, at, at+1)
	}
}

func (w *walk) step(step catalog.StepInfo) error {
	w.switchTo(step.Name)
	for over := false; !over; {
		if !w.settled && w.Outcome.Status != durabletype.Cancelled && w.host.Full() {
			return ErrFull
		}
		// What a lost call left behind is dealt with even if the run was cancelled meanwhile.
		mode := Mode{IgnoreCancel: step.When != catalog.Ordinary || w.Current.Woke.Lost && w.Current.Wait == nil}
		err := w.project(mode)
		switch {
		case err != nil:
		case w.Current.Wait != nil:
			err = w.wait(mode)
		default:
			over, err = w.call(step, mode)
		}
		if err != nil {
			return w.interrupted(err, step.Name)
		}
	}
	if w.setActivity(catalog.Activity{Step: step.Name}) {
		return w.interrupted(w.project(Mode{IgnoreCancel: step.When != catalog.Ordinary}), step.Name)
	}
	return nil
}

func (w *walk) call(step catalog.StepInfo, mode Mode) (over bool, err error) {
	current := &w.Current
	in := w.invocation(step.Name, current.Failures, current.State)
	in.Resume, in.Woke = current.Resume, current.Woke
	if in.State == nil {
		in.State = w.Results[step.Name] // where an answer of Again leaves it
	}
	mode.AtMostOnce = step.AtMostOnce && !current.Resume

	reply, err := w.host.Call(in, mode)
	return w.answered(step, reply, err)
}

// answered moves the current step on by what came of a call.
func (w *walk) answered(step catalog.StepInfo, reply stepcall.Reply, err error) (over bool, _ error) {
	current := &w.Current
	if lost := failureWithCode(err, catalog.CodeMayHaveRun); lost != nil {
		if step.Resumable() {
			*current = Cursor{Step: step.Name, Resume: true, Woke: catalog.Wake{Lost: true}, State: current.State}
			return false, nil
		}
		reply, err = stepcall.Reply{Failure: lost}, nil
	}
	if err != nil {
		return false, err
	}

	switch {
	case reply.Retryable:
		current.Failures++
		current.State, current.Backoff = reply.State, true
		backoff := cmp.Or(reply.Backoff, step.Retry.Backoff(current.Failures)) // older replies have none
		current.Wait = &catalog.Wait{For: max(backoff, reply.RetryAfter)}
		return false, nil
	case reply.Again:
		*current, w.Results[step.Name] = Cursor{Step: step.Name, Woke: catalog.Wake{Again: true}}, reply.State
		if reply.Part != nil {
			w.Parts[step.Name] = append(w.Parts[step.Name], reply.Part)
		}
		return false, nil
	case reply.Wait != nil:
		*current = Cursor{Step: step.Name, Resume: step.AtMostOnce, State: reply.State, Wait: w.watchChildren(*reply.Wait)}
		w.setActivity(catalog.Activity{Waiting: reply.Wait.Reason != "", Step: step.Name, Reason: reply.Wait.Reason, ForPerson: reply.Wait.ForPerson})
		return false, nil
	default:
		w.record(step, reply)
		return true, nil
	}
}

func (w *walk) invocation(step string, failures int, state json.RawMessage) stepcall.Invocation {
	return stepcall.Invocation{Run: w.Run, Step: step, Attempt: failures + 1, Outcome: w.Outcome, State: state, Results: w.Results, Parts: w.Parts}
}

func (w *walk) record(step catalog.StepInfo, reply stepcall.Reply) {
	if reply.Value != nil {
		w.Results[step.Name] = reply.Value
	}
	if reply.IsResult {
		w.Outcome.Result = reply.Value
	}
	if reply.Turn != nil {
		w.Turns = append(w.Turns, *reply.Turn)
	}
	w.Finished = w.Finished || reply.Finish
	if reply.Rescue && step.When == catalog.OnFailure && w.Outcome.Status == durabletype.Failed {
		w.Outcome.Status, w.Outcome.Failure = durabletype.Completed, nil
	}
	if reply.Failure != nil && w.Outcome.Status == "" {
		reply.Failure.Step = step.Name
		w.Outcome.Status, w.Outcome.Failure = durabletype.Failed, reply.Failure
		if reply.Failure.Code == catalog.CodeCancelled {
			w.Outcome.Status = durabletype.Cancelled
		}
	}
}

// interrupted takes a cancellation as the outcome, whatever it was before, and passes any other error on.
func (w *walk) interrupted(err error, step string) error {
	cancellation := failureWithCode(err, catalog.CodeCancelled)
	if cancellation == nil {
		return err
	}
	if w.Outcome.Status != durabletype.Cancelled {
		cancellation.Step = step
		w.Outcome.Status, w.Outcome.Failure = durabletype.Cancelled, cancellation
	}
	return nil
}

func (w *walk) wait(mode Mode) error {
	current := &w.Current
	wait := *current.Wait
	// While a projection is pending, a long wait is taken in slices, with another try after each.
	var slice time.Duration
	if w.Projection.Pending {
		if delay := (catalog.Retry{}).Backoff(w.Projection.Failures); wait.For == 0 || delay < wait.For {
			slice, wait.For = delay, delay
		}
	}
	woken, err := w.host.Wait(current.Step, wait, mode)
	switch {
	case err != nil:
		return err
	case woken.Elapsed && slice > 0:
		current.Wait.For = max(current.Wait.For-slice, 0)
		return nil
	case woken.Signal == ChildEnded:
		current.Woke = w.childEnded(woken.Payload)
	case !current.Backoff:
		current.Woke = catalog.Wake{Signal: woken.Signal, Payload: woken.Payload, Timer: woken.Signal == ""}
		current.Woke.Deadline = current.Woke.Timer && !woken.Elapsed
	}
	current.Wait, current.Backoff = nil, false
	return nil
}

// setActivity makes a projection pending if the activity differs from the one shown.
func (w *walk) setActivity(activity catalog.Activity) (changed bool) {
	shown := w.Projection.Activity
	changed = w.entry.Projects() && activity != shown && (activity.Waiting || shown.Waiting)
	if changed {
		w.Projection = Projection{Activity: activity, Pending: true}
	}
	return changed
}

// project tries once to publish what is pending. An outage there must not keep a run from its signal or its clean-up.
func (w *walk) project(mode Mode) error {
	projection := &w.Projection
	if w.Outcome.Status != "" {
		projection.Pending = false // the ending replaces it
	}
	// A step that was just woken is about to say what is current.
	if justWoken := w.Current.Wait == nil && projection.Activity.Waiting; !projection.Pending || justWoken {
		return nil
	}
	name := ProjectResumed
	if projection.Activity.Waiting {
		name = ProjectWaiting
	}
	in := w.invocation(name, projection.Failures, projection.State)
	in.Activity = new(projection.Activity)
	reply, err := w.host.Call(in, mode)
	if err != nil {
		return err
	}
	projection.Pending, projection.State = reply.Retryable, reply.State
	projection.Failures++
	return nil
}

// The names under which calls of Workflow.Project are recorded.
const (
	ProjectWaiting = "project_waiting"
	ProjectResumed = "project_resumed"
)

func failureWithCode(err error, code string) *durabletype.Error {
	if failure, ok := errors.AsType[*durabletype.Error](err); ok && failure.Code == code {
		return new(*failure)
	}
	return nil
}
