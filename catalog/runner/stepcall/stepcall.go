// Package stepcall makes one call of a catalog step, from an [Invocation] to a [Reply]. Both are JSON, so an engine
// can store them and send them to another process.
package stepcall

import (
	"context"
	"encoding/json"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Invocation is one call of a step, in a form that can cross to another process.
type Invocation struct {
	Run  catalog.Run `json:"run"`
	Step string      `json:"step"`
	// Resume selects the step's Resume function.
	Resume bool `json:"resume,omitempty"`
	// Activity, if set, selects the entry's Project function instead of a step.
	Activity *catalog.Activity            `json:"activity,omitempty"`
	Attempt  int                          `json:"attempt"`
	Outcome  catalog.Outcome              `json:"outcome"`
	Woke     catalog.Wake                 `json:"woke"`
	State    json.RawMessage              `json:"state,omitempty"`
	Results  map[string]json.RawMessage   `json:"results,omitempty"`
	Parts    map[string][]json.RawMessage `json:"parts,omitempty"`
}

// Reply is what came of an [Invocation]: a failure, else a wait or another call, else a value.
type Reply struct {
	Value    json.RawMessage `json:"value,omitempty"`
	IsResult bool            `json:"is_result,omitempty"`
	Finish   bool            `json:"finish,omitempty"`
	Rescue   bool            `json:"rescue,omitempty"`
	Wait     *catalog.Wait   `json:"wait,omitempty"`
	// These are the fields of catalog.Answer.
	Again   bool            `json:"again,omitempty"`
	Part    json.RawMessage `json:"part,omitempty"`
	Partial bool            `json:"partial,omitempty"`
	Turn    *catalog.Turn   `json:"turn,omitempty"`
	// State is what the step's next call starts from.
	State   json.RawMessage    `json:"state,omitempty"`
	Failure *durabletype.Error `json:"failure,omitempty"`
	// Retryable says that the same function is to be called again after Failure.
	Retryable bool `json:"retryable,omitempty"`
	// RetryAfter is the least delay that the failing service asked for.
	RetryAfter time.Duration `json:"retry_after,omitempty"`
	// Backoff is the delay that the step's policy asked for. It is recorded so that a new policy changes no replay.
	Backoff time.Duration `json:"backoff,omitempty"`
}

// ForStorage gives a reply of Again a failure, which only the first release heeds. That one knows no Again, and after a
// rollback would take the reply for the step's success.
func (r Reply) ForStorage() Reply {
	if r.Again {
		r.Failure = catalog.Failure(catalog.CodeMayHaveRun, "a later version began this step, and this one can't go on with it")
	}
	return r
}

// Worker is what an engine lends to a step.
type Worker struct {
	Runs catalog.Runs
	Log  *slog.Logger
	Progress
}

// Progress keeps what a step saves in the middle of one invocation.
type Progress struct {
	// Save stores the state durably.
	Save func(ctx context.Context, state json.RawMessage) error
	// Load returns what was saved by an earlier try of this invocation, whose worker was lost, or nothing.
	Load func() (json.RawMessage, error)
	catalog.Facilities
}

// Invoke makes one call of a step. Whatever goes wrong in it, a panic included, is in the reply.
func Invoke(ctx context.Context, e *catalog.Entry, in Invocation, worker Worker) (reply Reply) {
	state := &stepState{current: in.State, store: worker.Save, earlier: worker.Load}
	call := e.NewCall(catalog.Call{
		Run: in.Run, Step: in.Step, Attempt: in.Attempt, Outcome: in.Outcome, Woke: in.Woke, Runs: worker.Runs,
		Parts: in.Parts, Facilities: worker.Facilities,
		Log: worker.Log.With("task_uid", in.Run.UID, "workflow", e.Name, "step", in.Step),
	}, in.Results, state)
	defer func() {
		if cause := recover(); cause != nil {
			call.Log.Error("a step panicked", "panic", cause, "stack", string(debug.Stack()))
			reply = Reply{Failure: catalog.Failure(catalog.CodePanic, "%v", cause)}
		}
		if reply.Failure != nil {
			reply.Failure.Step, reply.Failure.Message = in.Step, strings.ToValidUTF8(reply.Failure.Message, "\uFFFD")
		}
	}()

	step, run := resolve(e, in)
	if run == nil {
		return Reply{Failure: catalog.Failure(catalog.CodeInvalid, "this version of %s has no step %s", e.Name, in.Step)}
	}
	stepCtx := ctx
	if step.Timeout > 0 {
		var stop context.CancelFunc
		stepCtx, stop = context.WithTimeout(ctx, step.Timeout)
		defer stop()
	}
	answer, err := run(stepCtx, call)
	if err == nil {
		if reply, err = encode(e, answer, state); err == nil {
			return reply
		}
	}

	repeatable := !step.AtMostOnce || in.Resume || catalog.IsNotAttempted(err)
	reply = Reply{Failure: catalog.FailureOf(err), RetryAfter: catalog.RetryAfter(err)}
	spent := step.Retry.Attempts > 0 && in.Attempt >= step.Retry.Attempts
	reply.Retryable = repeatable && !catalog.IsFinal(err) && !spent
	if reply.Retryable {
		reply.Backoff = step.Retry.Backoff(in.Attempt)
		// Loading fails only when this worker is losing the run, and then the reply is not recorded.
		reply.State, _ = state.Load()
	}
	if ctx.Err() == nil {
		if stepCtx.Err() != nil && reply.Failure.Code == catalog.CodeStepFailed {
			reply.Failure.Code = catalog.CodeTimeout
		}
		call.Log.Warn("a step failed", "attempt", in.Attempt, "retryable", reply.Retryable, "error", err)
	}
	return reply
}

func resolve(e *catalog.Entry, in Invocation) (catalog.StepInfo, catalog.StepCode) {
	if in.Activity != nil {
		return catalog.StepInfo{}, func(ctx context.Context, call *catalog.Call) (catalog.Answer, error) {
			return catalog.Answer{}, e.Project(ctx, call, *in.Activity)
		}
	}
	step, _ := e.Step(in.Step)
	if in.Resume {
		return step, step.Resume
	}
	return step, step.Run
}

func encode(e *catalog.Entry, answer catalog.Answer, state *stepState) (reply Reply, err error) {
	if answer.Again {
		reply.Again = true
		if reply.State, err = marshalBounded(answer.Value, "the step's state"); err == nil && answer.Part != nil {
			reply.Part, err = marshalBounded(answer.Part, "a part of the step")
		}
		return reply, err
	}
	wait := answer.Wait
	if wait == nil {
		value, err := marshalBounded(answer.Value, "the step's value")
		return Reply{
			Value: value, IsResult: answer.IsResult, Finish: answer.Finish, Rescue: answer.Rescue, Failure: answer.Failure,
			Partial: answer.Partial, Turn: answer.Turn,
		}, err
	}
	if len(wait.Signals)+len(wait.Children) == 0 && wait.Until.IsZero() && wait.For <= 0 {
		return reply, catalog.Refusal(catalog.CodeInvalid, "the step waits for nothing")
	}
	if len(wait.Children) > 0 && !e.AwaitsChildren {
		return reply, catalog.Refusal(catalog.CodeInvalid, "the step waits for children, but %s does not set AwaitsChildren", e.Name)
	}
	for _, name := range wait.Signals {
		if _, ok := e.Signal(name); !ok {
			return reply, catalog.Refusal(catalog.CodeInvalid, "the step waits for signal %q, which %s does not declare", name, e.Name)
		}
	}
	reply = Reply{Wait: wait}
	if wait.State == nil {
		reply.State, err = state.Load()
	} else {
		reply.State, err = marshalBounded(wait.State, "the step's state")
	}
	return reply, err
}
