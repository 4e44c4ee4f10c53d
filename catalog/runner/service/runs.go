package service

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// runs is how the steps of one run reach others: through the same checks as any caller.
type runs struct {
	backend *Backend
	origin  api.Origin
}

func (b *Backend) runsFor(run catalog.Run) runs {
	return runs{backend: b, origin: api.Origin{Caller: catalog.StartedByRun(run.UID), Labels: run.Labels}}
}

func (r runs) Start(ctx context.Context, workflow, uid string, arguments any) (catalog.RunState, error) {
	raw, err := json.Marshal(arguments)
	if err != nil {
		return catalog.RunState{}, catalog.Refusal(catalog.CodeInvalid, "the arguments of %s: %v", workflow, err)
	}
	run, err := r.backend.Start(ctx, api.StartRequest{Origin: r.origin, Workflow: workflow, UID: uid, Arguments: raw})
	if err == nil && run.Workflow != workflow {
		err = catalog.Refusal(catalog.CodeInvalid, "the uid belongs to a run of %s", run.Workflow)
	}
	return stateOf(run), stepError(uid, err)
}

func (r runs) Signal(ctx context.Context, uid, signal string, payload any, key string) error {
	raw, err := json.Marshal(payload)
	if err != nil {
		return catalog.Refusal(catalog.CodeInvalid, "the payload of %s: %v", signal, err)
	}
	return stepError(uid, r.backend.Signal(ctx, r.signalRequest(uid, signal, raw, key)))
}

func (r runs) signalRequest(uid, signal string, payload json.RawMessage, key string) api.SignalRequest {
	return api.SignalRequest{
		Origin: r.origin, UID: uid, Name: signal, Payload: payload,
		IdempotencyKey: fmt.Sprintf("%x", sha256.Sum256([]byte(r.origin.Caller+"\x00"+key))),
	}
}

func (r runs) Cancel(ctx context.Context, uid, reason string) error {
	_, err := r.backend.Cancel(ctx, api.CancelRequest{Origin: r.origin, UID: uid, Reason: reason})
	return stepError(uid, err)
}

func (r runs) Describe(ctx context.Context, uid string) (catalog.RunState, error) {
	run, err := r.backend.engine.Describe(ctx, uid)
	return stateOf(run), stepError(uid, err)
}

func stateOf(run wire.Run) catalog.RunState {
	state := catalog.RunState{Run: runOf(run)}
	if run.Status.Ended() {
		state.Outcome = catalog.Outcome{Status: run.Status, Result: run.Result, Failure: run.Error}
	}
	return state
}

func stepError(uid string, err error) error {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case err == nil:
		return nil
	case is(wire.ErrNotFound, durabletype.ErrNotFound):
		err = durabletype.ErrNotFound
	case is(wire.ErrConflict, durabletype.ErrEnded, durabletype.ErrSignalClosed):
		err = durabletype.ErrEnded
	case is(wire.ErrInvalid, wire.ErrTooLarge, durabletype.ErrInvalid, durabletype.ErrTooLarge):
		return catalog.Refusal(catalog.CodeInvalid, "run %s: %v", uid, err)
	}
	return fmt.Errorf("run %s: %w", uid, err)
}
