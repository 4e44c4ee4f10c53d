package library

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable"
)

// savedByCall holds what the latest at-most-once call saved. The call that resumes it is another step to the library,
// and so could not read its durable.Progress.
var savedByCall = durable.State[savedState]{Name: "saved_by_call"}

// partialResult holds what a step answered with catalog.Partial, since a run that does not complete stores no result.
var partialResult = durable.State[json.RawMessage]{Name: "partial_result"}

type savedState struct {
	// Call tells the call from earlier ones, and from those of a run that this one was forked from.
	Call  string          `json:"call"`
	State json.RawMessage `json:"state"`
}

// callID is the same for a call, and for the one that resumes it.
func callID(in stepcall.Invocation) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", in.Run.UID, in.Step, in.State)))
}

// HandOver tells long steps that this worker is stopping. Call it just before the client's Drain or Stop.
func (h *Host) HandOver() { h.closeStopping() }

// progress is what the library lends to one call. ctx is the step's.
func (h *walkHost) progress(ctx context.Context, in stepcall.Invocation, atMostOnce bool) stepcall.Progress {
	var own durable.Progress[json.RawMessage]
	lent := stepcall.Progress{Save: own.Save, Facilities: catalog.Facilities{Stopping: h.stopping, Emit: emit}}
	if atMostOnce {
		lent.Save = func(ctx context.Context, state json.RawMessage) error {
			return savedByCall.SetInStep(ctx, savedState{Call: callID(in), State: state})
		}
		return lent
	}
	lent.Load = func() (json.RawMessage, error) {
		state, err := own.Load(ctx)
		if err != nil || state != nil || !in.Woke.Lost {
			return state, err
		}
		lost, _, err := savedByCall.Get(ctx, durable.StepClient(ctx), in.Run.UID)
		if lost.Call != callID(in) {
			return nil, err
		}
		return lost.State, nil
	}
	return lent
}

func emit(ctx context.Context, stream string, items ...json.RawMessage) error {
	return durable.Stream[json.RawMessage]{Name: stream}.AppendInStep(ctx, items...)
}

// Published leaves out the states in this file, which are the host's own.
func (e engine) Published(ctx context.Context, uid string) (wire.Published, error) {
	published, err := e.Library.Published(ctx, uid)
	published.States = slices.DeleteFunc(published.States, func(name string) bool { return name == savedByCall.Name || name == partialResult.Name })
	return published, err
}
