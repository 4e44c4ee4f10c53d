package orchestration

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// bestEffortTimeout bounds a call that is made best effort.
const bestEffortTimeout = 5 * time.Second

// attempt is one call of one step, with its execution open.
type attempt struct {
	*Workflow
	Arguments
	call   *catalog.Call
	record *store.Record
	number int
	id     string
	person rest.Auth
}

type stepFunc func(*attempt, context.Context) (catalog.Answer, error)

// Result is a run's result: where it left the execution.
type Result struct {
	ExecutionID string           `json:"execution_id"`
	Attempt     int              `json:"attempt"`
	Status      execution.State  `json:"status"`
	Error       *execution.Error `json:"error,omitempty"`
	// Successor is the uid of the run that carries the execution on.
	Successor string `json:"successor,omitempty"`
}

// step opens the execution for run, and turns a canonical error into the run's failure.
func (w *Workflow) step(run stepFunc) catalog.StepFunc[Arguments] {
	return func(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
		record, err := w.store.Open(ctx, args.AccountUID, args.ExecutionID)
		if errors.Is(err, store.ErrNotFound) {
			return catalog.Refuse(string(execution.NotFound), "account %s has no execution %s", args.AccountUID, args.ExecutionID)
		}
		if err != nil {
			return catalog.Fail(err)
		}
		a := &attempt{Workflow: w, Arguments: args, call: call, record: record, number: attemptNumber(args.ExecutionID, call.UID)}
		a.id, a.person = execution.AttemptID(args.ExecutionID, a.number), w.platform.As(a.actor())
		answer, err := run(a, ctx)
		if refusal, ok := errors.AsType[*execution.Error](err); ok {
			details, _ := json.Marshal(refusal) // for record_failure, which falls back on the code
			err = catalog.RefusalOf(&durabletype.Error{Code: string(refusal.Code), Message: refusal.Message, Details: details})
		}
		return answer, err
	}
}

// preparing is a step before the dispatch. It finishes the run if the attempt is no longer wanted.
func (w *Workflow) preparing(run stepFunc) catalog.StepFunc[Arguments] {
	return w.step(func(a *attempt, ctx context.Context) (catalog.Answer, error) {
		if a.number > max(a.execution().AttemptCount, 1) {
			return catalog.Refuse(string(execution.InvalidCommand), "execution %s has no attempt %d", a.ExecutionID, a.number)
		}
		if over, err := a.over(ctx); err != nil {
			return catalog.Fail(err)
		} else if over {
			return catalog.Finish(a.result())
		}
		return run(a, ctx)
	})
}

// closing is a step that runs whatever happened, even if there turned out to be no such execution.
func (w *Workflow) closing(run stepFunc) catalog.StepFunc[Arguments] {
	step := w.step(run)
	return func(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
		answer, err := step(ctx, call, args)
		if failure, ok := catalog.AsRefusal(err); ok && failure.Code == string(execution.NotFound) {
			return catalog.Done(nil)
		}
		return answer, err
	}
}

func (a *attempt) execution() execution.Execution { return a.record.Execution() }

func (a *attempt) actor() platform.Actor {
	return platform.Actor{RunUID: a.call.UID, UserUID: a.UserUID}
}

func (a *attempt) result() Result {
	e := a.execution()
	result := Result{ExecutionID: e.ID, Attempt: a.number, Status: e.Status, Error: e.Error}
	if a.replaced() {
		result.Successor = RunUID(e.ID, a.number+1)
	}
	return result
}

// replaced reports whether a later attempt has been recorded.
func (a *attempt) replaced() bool { return a.execution().AttemptCount > a.number }

// over applies a cancel, a terminate or a deadline that is due, and reports whether the attempt has nothing left to do.
func (a *attempt) over(ctx context.Context) (bool, error) {
	if err := a.obeyStop(ctx); err != nil {
		return false, err
	}
	if e := a.execution(); e.Overdue() && !e.Status.Terminal() {
		if err := a.fail(ctx, overdueError(e)); err != nil {
			return false, err
		}
	}
	return a.execution().Status.Terminal() || a.replaced(), nil
}

// obeyStop ends the execution if ai-agents stored a cancel or a terminate without moving it.
func (a *attempt) obeyStop(ctx context.Context) error {
	if a.execution().Status.Terminal() {
		return nil
	}
	acks, err := a.record.Acknowledgements(ctx)
	for _, ack := range acks {
		stops := map[execution.Text]execution.Move{execution.CommandCancel: execution.Cancel, execution.CommandTerminate: execution.Terminate}
		if move, ok := stops[ack.Command]; ok && err == nil {
			_, err = a.try(ctx, store.Change{Message: string(ack.Detail)}, move)
			break
		}
	}
	return err
}

// try applies the first of moves that the lifecycle accepts, and announces it.
func (a *attempt) try(ctx context.Context, change store.Change, moves ...execution.Move) (bool, error) {
	moved, err := a.record.Try(ctx, change, moves...)
	if moved {
		a.announce(ctx, a.ExecutionID)
	}
	return moved, err
}

func (a *attempt) fail(ctx context.Context, cause *execution.Error) error {
	_, err := a.try(ctx, store.Change{Message: cause.Message, Error: cause}, execution.Fail)
	return err
}

// note appends an event of this attempt.
func (a *attempt) note(ctx context.Context, kind execution.EventType, message string, data execution.Data) error {
	return a.record.Append(ctx, execution.Event{Type: kind, AttemptID: execution.Text(a.id), Message: execution.Text(message), Data: data})
}

// noteFault appends an error that moves nothing.
func (a *attempt) noteFault(ctx context.Context, fault *execution.Error, data execution.Data) error {
	return a.record.Append(ctx, execution.Event{
		Type: execution.Errored, AttemptID: execution.Text(a.id), Message: execution.Text(fault.Message), Error: fault, Data: data,
	})
}

func (a *attempt) reach(ctx context.Context, milestone execution.Milestone, checkpointID string) error {
	return a.record.Acknowledge(ctx, execution.Acknowledgement{Kind: milestone, AttemptID: execution.Text(a.id), CheckpointID: execution.Text(checkpointID)})
}

// announce has ai-agents tell the person's browser that an execution moved. Pages read the store, so a miss is harmless.
func (a *attempt) announce(ctx context.Context, executionID string) {
	if !a.platform.AIAgents.Configured() {
		return
	}
	request := rest.Request{
		Method: http.MethodPost, Path: rest.Path("/orchestration/executions/%s/announce", executionID),
		Query: platform.InAccount(a.AccountUID), As: a.person, Once: true, Timeout: bestEffortTimeout,
	}
	if err := a.platform.AIAgents.Do(ctx, request, nil); err != nil && ctx.Err() == nil {
		a.call.Log.Warn("an execution's move was not announced", "execution_id", executionID, "error", err)
	}
}

// await frees the worker's slot until a command arrives or it is time to look
// again. A command's signal may be lost, so the store is read every tick at
// first, and less often as the wait grows long.
func (a *attempt) await(since time.Time, state any) (catalog.Answer, error) {
	tick := a.platform.Settings.Tick
	wait := catalog.Wait{Signals: commands, For: min(max(tick, time.Since(since)/150), 30*tick), State: state}
	if deadline := a.execution().Deadline(); deadline != nil && time.Until(*deadline) > 0 {
		wait.For = min(wait.For, max(time.Until(*deadline), time.Millisecond))
	}
	return catalog.Await(wait)
}
