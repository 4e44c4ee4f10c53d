package library

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const cleanUpPrefix = "clean-up:"

// cleanUp does what is left to do for a catalog run that can't end by its own steps. There is at most one for a run.
// If retention has deleted the run first, nothing is left to do.
var cleanUp = durable.Workflow[cleanUpRequest, struct{}]{Name: "CleanUp", AlwaysRuns: true}

type cleanUpRequest struct {
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
	// Cancel is the run's when the clean-up was asked for.
	Cancel durable.Cancellation `json:"cancel"`
}

func (h *Host) cleanUp(ctx durable.Context, request cleanUpRequest) (struct{}, error) {
	ctx, entry := ctx.WithoutCancel(), h.entry(request.Workflow)
	if entry == nil {
		panic("this build has no workflow " + request.Workflow) // Stalls until a build that has it is deployed.
	}
	if request.Cancel.Terminated {
		// A settled run can't be cancelled, so this is the only way to have the rest of its ending done.
		settled, err := durable.Step(ctx, "was_settled", func(ctx context.Context) (bool, error) {
			history, err := durable.StepClient(ctx).Export(ctx, request.UID)
			return err == nil && history.Settled, unlessOver(err)
		}, untilDone)
		if err != nil {
			return struct{}{}, err
		}
		if !settled {
			return struct{}{}, h.reportTermination(ctx, entry, request)
		}
	}
	cancellation := catalog.Failure(catalog.CodeCancelled, "%s", request.Cancel.Failure().Message)
	state, err := durable.Step(ctx, "take_over", func(ctx context.Context) (*walker.State, error) {
		client := durable.StepClient(ctx)
		switch taken, err := takeOver(ctx, client, request); {
		case errors.Is(err, durable.ErrNotFound):
			return nil, nil
		case !taken:
			return nil, err // After ErrEnded, the next try sees how the run ended.
		}
		return h.rebuild(ctx, client, entry, request.UID, cancellation)
	}, untilDone)
	if err != nil || state == nil {
		return struct{}{}, err
	}
	return struct{}{}, walker.Walk(cancelledHost{h.newWalkHost(ctx, entry, state), cancellation}, entry, state)
}

// reportTermination has the run shown as ended everywhere, and releases nothing.
func (h *Host) reportTermination(ctx durable.Context, entry *catalog.Entry, request cleanUpRequest) error {
	return durable.Do(ctx, "show_termination", func(ctx context.Context) (err error) {
		client := durable.StepClient(ctx)
		t := service.Termination{Failure: request.Cancel.Failure(), Attempt: durable.StepAttempt(ctx)}
		if t.Run, err = runOf(ctx, client, request.UID); err != nil {
			return unlessOver(err)
		}
		// Only steps need the run's records, which may be under a key that this process lacks.
		if slices.ContainsFunc(entry.Steps, func(step catalog.StepInfo) bool { return step.AfterTermination }) {
			state, err := h.rebuild(ctx, client, entry, request.UID, t.Failure)
			if err != nil {
				return err
			}
			t.Results = state.Results
		}
		if err := h.awaitBackend(ctx); err != nil {
			return err
		}
		return h.service.ReportTermination(ctx, t)
	}, untilDone)
}

// takenOverFor begins the caller of a termination that a CleanUp made. The caller of the run's cancel follows it.
const takenOverFor = "clean-up for "

// asCancelled shows a run that a CleanUp took over as what it is to its callers: cancelled, and cleaned up.
func asCancelled(run wire.Run) wire.Run {
	if run.Cancel == nil || !run.Cancel.Terminated || !strings.HasPrefix(run.Cancel.RequestedBy, takenOverFor) {
		return run
	}
	run.Cancel.RequestedBy, run.Cancel.Terminated = strings.TrimPrefix(run.Cancel.RequestedBy, takenOverFor), false
	run.Error = (&durable.Cancellation{Reason: run.Cancel.Reason}).Failure()
	return run
}

// takeOver terminates the run, so that no build can go on with it and clean up as well. It reports false, with no
// error, if the run has ended by its own steps.
func takeOver(ctx context.Context, client *durable.Client, request cleanUpRequest) (taken bool, err error) {
	run, err := summaryOf(ctx, client, request.UID)
	switch {
	case err != nil:
		return false, err
	case run.Status.Ended():
		return terminated(run), nil
	case run.Stalled == nil:
		return false, errors.New("the run has gone on, and may clean up by itself")
	}
	by := takenOverFor + request.Cancel.By
	by = strings.ToValidUTF8(by[:min(len(by), durabletype.MaxName)], "")
	err = client.Terminate(ctx, request.UID, request.Cancel.Reason, durable.By(by))
	return err == nil, err
}

// rebuild reads the walker's state out of an ended run's records.
func (h *Host) rebuild(ctx context.Context, client *durable.Client, entry *catalog.Entry, uid string, cancellation *durable.Error) (*walker.State, error) {
	history, err := client.Export(ctx, uid)
	if err != nil {
		return nil, err
	}
	state := stateOf(json.RawMessage(history.Input))
	state.Run = catalog.Run{
		UID: uid, Workflow: entry.Name, Arguments: state.Run.Arguments,
		StartedBy: history.StartedBy, StartedAt: history.StartedAt, Labels: history.Labels,
	}
	if unplaced := walker.RebuildCancelled(entry, state, recordedCalls(history), cancellation); len(unplaced) > 0 {
		h.log.Error("a cancelled run recorded steps that this build lacks; what they acquired may not be released", "task_uid", uid, "steps", unplaced)
	}
	return state, nil
}

// phaseSet marks the record that a step's first save adds, which says nothing of its outcome.
const phaseSet = "set"

// recordedCalls reads as much as it can of each record, since one that doesn't decode may be why the run stalled.
func recordedCalls(history *durable.History) (calls []walker.Recorded) {
	index := map[durabletype.Key]int{}
	for _, stored := range history.Records {
		if stored.Kind != durabletype.KindStep || stored.Phase == phaseSet {
			continue
		}
		call := walker.Recorded{Step: stored.Name}
		switch {
		case stored.Value != "":
			_ = json.Unmarshal([]byte(stored.Value), &call.Reply)
		case stored.Failure != "":
			failure := &durable.Error{}
			_ = json.Unmarshal([]byte(stored.Failure), failure)
			call.Err = failure
		default: // An at-most-once call has begun. Its outcome, if it has one, replaces this.
			call.Err = durable.ErrMayHaveRun
		}
		if at, seen := index[stored.Key]; seen {
			calls[at] = call
		} else {
			index[stored.Key], calls = len(calls), append(calls, call)
		}
	}
	return calls
}

// cancelledHost makes, in a CleanUp, the calls and waits of a run that was cancelled.
type cancelledHost struct {
	host         *walkHost
	cancellation *durable.Error
}

func (h cancelledHost) Call(in stepcall.Invocation, mode walker.Mode) (stepcall.Reply, error) {
	if !mode.IgnoreCancel {
		return stepcall.Reply{}, h.cancellation
	}
	return h.host.Call(in, mode)
}

func (h cancelledHost) Wait(step string, wait catalog.Wait, mode walker.Mode) (walker.Woken, error) {
	if !mode.IgnoreCancel {
		return walker.Woken{}, h.cancellation
	}
	return h.host.Wait(step, wait, mode)
}

func (h cancelledHost) Hold(catalog.Turn, func() error) error { return h.cancellation }

func (h cancelledHost) Settle() error { return h.cancellation }

func (cancelledHost) Full() bool { return false }
