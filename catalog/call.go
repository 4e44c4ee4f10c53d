package catalog

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Run is what never changes about a run.
type Run struct {
	// UID is the task uid that the run was started with.
	UID       string          `json:"uid"`
	Workflow  string          `json:"workflow"`
	Arguments json.RawMessage `json:"arguments"`
	// StartedBy is the caller's name, or [StartedByRun] of the run whose step started this one.
	StartedBy string `json:"started_by"`
	// StartedAt is when the start was accepted, on the engine's clock.
	StartedAt time.Time `json:"started_at"`
	// Labels say where the start came from, for traces. Runs that this one starts get them too.
	Labels map[string]string `json:"labels,omitempty"`
}

const runCallerPrefix = "run:"

// StartedByRun is the caller's name under which a run's steps start, signal and cancel other runs.
func StartedByRun(uid string) string { return runCallerPrefix + uid }

// IsChild reports whether a step of another run started this one.
func (r Run) IsChild() bool { return strings.HasPrefix(r.StartedBy, runCallerPrefix) }

// ParentUID is the uid of the run whose step started this one, or empty.
func (r Run) ParentUID() string {
	if !r.IsChild() {
		return ""
	}
	return strings.TrimPrefix(r.StartedBy, runCallerPrefix)
}

// Expiry is the time that lies a given length after the run's start, or zero if the length is.
func (r Run) Expiry(after Seconds) time.Time {
	if after == 0 {
		return time.Time{}
	}
	return r.StartedAt.Add(after.Duration()).Truncate(time.Microsecond)
}

// Outcome is how a run stands. Status is empty while all is well and the run has not settled.
type Outcome struct {
	Status durabletype.Status `json:"status,omitempty"`
	Result json.RawMessage    `json:"result,omitempty"`
	// Failure is set when Status is Failed or Cancelled. For a cancel its message holds the reason.
	Failure *durabletype.Error `json:"failure,omitempty"`
}

// Wake says why a step is being called again. It is zero on the first call.
type Wake struct {
	// Signal names the signal that ended the wait; read its payload with [Signal.Received].
	Signal  string          `json:"signal,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
	// Child is the uid of a child that has run its last step. It may not be described as ended yet.
	Child string `json:"child,omitempty"`
	// Timer is set when the wait's time came, and Deadline as well when that time was Wait.Until.
	Timer    bool `json:"timer,omitempty"`
	Deadline bool `json:"deadline,omitempty"`
	// Lost is set when the worker running an AtMostOnce step was lost, so the step may or may not have had its effect.
	Lost bool `json:"lost,omitempty"`
	// Again is set when the last call answered [Again].
	Again bool `json:"again,omitempty"`
}

// Call is what a step is handed. Its methods are safe for concurrent use.
type Call struct {
	Run
	Step string
	// Attempt is 1, plus the errors this step has returned since it last answered.
	Attempt int
	Outcome Outcome
	Woke    Wake
	// Runs reaches other runs.
	Runs Runs
	// Log carries the run's uid, the workflow and the step.
	Log *slog.Logger
	// Parts are read with [PartsOf].
	Parts map[string][]json.RawMessage
	Facilities

	entry   *Entry
	results map[string]json.RawMessage
	state   StateStore
}

// Save stores the step's state in the middle of a call. If the call is repeated, after a crash or an error,
// [StateOf] returns it. The state belongs to this step alone.
func (c *Call) Save(ctx context.Context, state any) error {
	return c.state.Save(ctx, state)
}

// StateOf returns what the step last stored through [Call.Save] or Wait.State, or the zero T.
func StateOf[T any](call *Call) (state T, err error) {
	raw, err := call.state.Load()
	if err != nil {
		return state, err
	}
	return unmarshalStored[T](raw, "the state of step "+call.Step)
}

func unmarshalStored[T any](raw json.RawMessage, what string) (value T, err error) {
	if len(raw) == 0 {
		return value, nil
	}
	if err := json.Unmarshal(raw, &value); err != nil {
		return value, Refusal(CodeInvalid, "cannot read %s: %v", what, err)
	}
	return value, nil
}

// UntilOneEnds is the wait for any of the open runs to end. A run tells only the one that started it, so the step is
// called every poll while it waits for a run that someone else started.
func (c *Call) UntilOneEnds(open []RunState, poll time.Duration) (wait Wait) {
	for _, run := range open {
		if run.ParentUID() == c.UID {
			wait.Children = append(wait.Children, run.UID)
		} else {
			wait.For = poll
		}
	}
	return wait
}

// Runs lets a step reach other runs. Every method is safe to repeat. A run started here is independent: whoever
// starts it ends it, in an Always step.
type Runs interface {
	// Start starts a catalog workflow under uid, or answers the run that has that uid. Bad arguments and missing
	// settings are final errors.
	Start(ctx context.Context, workflow, uid string, arguments any) (RunState, error)
	// Signal delivers a signal once per key; the key is scoped to the calling run. It returns [durabletype.ErrNotFound], or
	// [durabletype.ErrEnded] when the run has ended or no longer takes this signal.
	Signal(ctx context.Context, uid, signal string, payload any, key string) error
	// Cancel returns [durabletype.ErrNotFound] or [durabletype.ErrEnded] when there is nothing to cancel.
	Cancel(ctx context.Context, uid, reason string) error
	// Describe returns [durabletype.ErrNotFound] for an unknown uid.
	Describe(ctx context.Context, uid string) (RunState, error)
}

// RunState is another run, and how it ended if it has.
type RunState struct {
	Run
	Outcome
}

// Ended reports whether the run is over.
func (r RunState) Ended() bool { return r.Status != "" }
