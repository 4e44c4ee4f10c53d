package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// MaxValueBytes bounds a step's value, and its state.
const MaxValueBytes = 8 << 20

// Invocation is one call of a step, in a form that can cross to another process.
type Invocation struct {
	Run  Run    `json:"run"`
	Step string `json:"step"`
	// Resume selects the step's Resume function.
	Resume bool `json:"resume,omitempty"`
	// Activity, if set, selects the entry's Project function instead of a step.
	Activity *Activity                  `json:"activity,omitempty"`
	Attempt  int                        `json:"attempt"`
	Outcome  Outcome                    `json:"outcome"`
	Woke     Wake                       `json:"woke"`
	State    json.RawMessage            `json:"state,omitempty"`
	Results  map[string]json.RawMessage `json:"results,omitempty"`
}

// Reply is what came of an [Invocation]: a failure, else a wait, else a value.
type Reply struct {
	Value    json.RawMessage `json:"value,omitempty"`
	IsResult bool            `json:"is_result,omitempty"`
	Finish   bool            `json:"finish,omitempty"`
	Rescue   bool            `json:"rescue,omitempty"`
	Wait     *Wait           `json:"wait,omitempty"`
	// State is what the step's next call starts from.
	State   json.RawMessage    `json:"state,omitempty"`
	Failure *durabletype.Error `json:"failure,omitempty"`
	// Retryable says that the same function is to be called again after Failure.
	Retryable bool `json:"retryable,omitempty"`
	// RetryAfter is the least delay that the failing service asked for.
	RetryAfter time.Duration `json:"retry_after,omitempty"`
}

// Worker is what an engine lends to a step.
type Worker struct {
	Runs Runs
	Log  *slog.Logger
	Progress
}

// Progress keeps what a step saves in the middle of one invocation.
type Progress struct {
	// Save stores the state durably.
	Save func(ctx context.Context, state json.RawMessage) error
	// Load returns what was saved by an earlier try of this invocation, whose worker was lost, or nothing.
	Load func() (json.RawMessage, error)
}

// Invoke runs one call of a step. Whatever goes wrong in it, a panic included, is in the reply.
func (e *Entry) Invoke(ctx context.Context, in Invocation, worker Worker) (reply Reply) {
	call := &Call{
		Run: in.Run, Step: in.Step, Attempt: in.Attempt, Outcome: in.Outcome, Woke: in.Woke, Runs: worker.Runs,
		Log:     worker.Log.With("task_uid", in.Run.UID, "workflow", e.Name, "step", in.Step),
		results: in.Results,
		state:   &stepState{current: in.State, store: worker.Save, earlier: worker.Load},
	}
	defer func() {
		if cause := recover(); cause != nil {
			call.Log.Error("a step panicked", "panic", cause, "stack", string(debug.Stack()))
			reply = Reply{Failure: Failure(CodePanic, "%v", cause)}
		}
		if reply.Failure != nil {
			reply.Failure.Step, reply.Failure.Message = in.Step, strings.ToValidUTF8(reply.Failure.Message, "\uFFFD")
		}
	}()

	step, run := e.resolve(in)
	if run == nil {
		return Reply{Failure: Failure(CodeInvalid, "this version of %s has no step %s", e.Name, in.Step)}
	}
	stepCtx := ctx
	if step.Timeout > 0 {
		var stop context.CancelFunc
		stepCtx, stop = context.WithTimeout(ctx, step.Timeout)
		defer stop()
	}
	answer, err := run(stepCtx, call)
	if err == nil {
		if reply, err = e.encode(answer, call); err == nil {
			return reply
		}
	}

	_, notAttempted := errors.AsType[notAttemptedError](err)
	repeatable := !step.AtMostOnce || in.Resume || notAttempted
	reply = Reply{Failure: failureOf(err), Retryable: repeatable && !IsFinal(err) && in.Attempt != step.Retry.Attempts}
	if reply.Retryable {
		// Loading fails only when this worker is losing the run, and then the reply is not recorded.
		reply.State, _ = call.state.load()
	}
	if delaying, ok := errors.AsType[delayingError](err); ok {
		reply.RetryAfter = delaying.RetryAfter()
	}
	if ctx.Err() == nil {
		if stepCtx.Err() != nil && reply.Failure.Code == CodeStepFailed {
			reply.Failure.Code = CodeTimeout
		}
		call.Log.Warn("a step failed", "attempt", in.Attempt, "retryable", reply.Retryable, "error", err)
	}
	return reply
}

func (e *Entry) resolve(in Invocation) (StepInfo, erasedStep) {
	if in.Activity != nil {
		return StepInfo{}, func(ctx context.Context, call *Call) (Answer, error) {
			if e.project == nil {
				return Done(nil)
			}
			return Answer{}, e.project(ctx, call, *in.Activity)
		}
	}
	step, _ := e.Step(in.Step)
	if in.Resume {
		return step, step.resume
	}
	return step, step.run
}

func (e *Entry) encode(answer Answer, call *Call) (reply Reply, err error) {
	wait := answer.wait
	if wait == nil {
		value, err := marshalBounded(answer.value, "the step's value")
		return Reply{Value: value, IsResult: answer.isResult, Finish: answer.finish, Rescue: answer.rescue, Failure: answer.failure}, err
	}
	if len(wait.Signals) == 0 && wait.Until.IsZero() && wait.For <= 0 {
		return reply, Refusal(CodeInvalid, "the step waits for nothing")
	}
	for _, name := range wait.Signals {
		if _, ok := e.Signal(name); !ok {
			return reply, Refusal(CodeInvalid, "the step waits for signal %q, which %s does not declare", name, e.Name)
		}
	}
	reply = Reply{Wait: wait}
	if wait.State == nil {
		reply.State, err = call.state.load()
	} else {
		reply.State, err = marshalBounded(wait.State, "the step's state")
	}
	return reply, err
}

func marshalBounded(value any, what string) (json.RawMessage, error) {
	raw, err := json.Marshal(value)
	if err == nil && len(raw) > MaxValueBytes {
		err = fmt.Errorf("it is %d bytes, and the limit is %d", len(raw), MaxValueBytes)
	}
	if err != nil {
		return nil, Refusal(CodeInvalid, "cannot store %s: %v", what, err)
	}
	return raw, nil
}

func failureOf(err error) *durabletype.Error {
	if failure, ok := AsRefusal(err); ok {
		return failure
	}
	code := ""
	if coded, ok := errors.AsType[codedError](err); ok {
		code = coded.ErrorCode()
	}
	return &durabletype.Error{Code: cmp.Or(code, CodeStepFailed), Message: err.Error()}
}

// stepState keeps what a step saved. Saves are ordered, so the stored state is the one that load returns.
type stepState struct {
	mu      sync.Mutex
	current json.RawMessage
	store   func(ctx context.Context, state json.RawMessage) error
	// earlier is asked once, and only if the state is wanted, because it costs a read.
	earlier func() (json.RawMessage, error)
}

func (s *stepState) save(ctx context.Context, state json.RawMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.store(ctx, state); err != nil {
		return fmt.Errorf("saving the step's state: %w", err)
	}
	s.current, s.earlier = state, nil
	return nil
}

func (s *stepState) load() (json.RawMessage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.earlier == nil {
		return s.current, nil
	}
	saved, err := s.earlier()
	if err != nil {
		return s.current, fmt.Errorf("loading the step's state: %w", err)
	}
	if s.earlier = nil; saved != nil {
		s.current = saved
	}
	return s.current, nil
}
