package orchestration

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// watchResult is the result of a step that watched the worker.
type watchResult struct {
	Reattached bool `json:"reattached,omitempty"`
	// Unseen is why the ending was not seen, if it was not.
	Unseen execution.Code `json:"unseen,omitempty"`
}

// claimDispatch records the attempt, and this process as the one to send it.
func (a *attempt) claimDispatch(ctx context.Context) (catalog.Answer, error) {
	if err := a.record.BeginAttempt(ctx, a.number, ""); err != nil {
		return catalog.Fail(err)
	}
	claim, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) {
		if c.Sender == "" {
			c.Process = a.process
		}
	})
	if err == nil {
		err = a.note(ctx, execution.Progress, "The dispatch is claimed.", execution.Data{"claimedBy": claim.Process})
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(map[string]string{"attempt_id": a.id, "process": claim.Process})
}

// currentClaim reads the attempt's claim, and whether there is a worker to watch: there is none once it has paused.
func (a *attempt) currentClaim(ctx context.Context) (claim store.Claim, watchable bool, err error) {
	over, err := a.over(ctx)
	if err != nil {
		return claim, false, err
	}
	claim, err = a.record.Claim(ctx, a.number)
	return claim, err == nil && !over && claim.Checkpoint == "", err
}

// dispatch sends the objective and watches the worker. If the objective may have been sent already, it re-attaches.
func (a *attempt) dispatch(ctx context.Context) (catalog.Answer, error) {
	claim, watchable, err := a.currentClaim(ctx)
	if !watchable {
		return catalog.Answer{}, err
	}
	follow := a.send
	if claim.Sender != "" {
		follow = a.reattach
	}
	seen, err := follow(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	return stepDispatch.Done(seen)
}

func (a *attempt) send(ctx context.Context) (watchResult, error) {
	ctx, end := a.trace(ctx, worker.Delegate)
	defer end()
	// All that can fail comes before the claim is spent, so that the step can be repeated without costing an attempt.
	delegation, err := a.delegation(ctx)
	if err != nil {
		return watchResult{}, err
	}
	remote, err := a.meet(ctx, delegation.Credential, meetings)
	if fault, ok := errors.AsType[*execution.Error](err); ok && fault.Retryable {
		return watchResult{Unseen: fault.Code}, a.noteFault(ctx, fault, nil)
	} else if ok {
		return watchResult{}, a.fail(ctx, fault)
	}
	if err == nil {
		err = a.note(ctx, execution.Progress, "", execution.Data{"adapterCapabilities": remote.capabilities})
	}
	if err != nil {
		return watchResult{}, err
	}
	if refusal := remote.capabilities.Refusal(worker.Resume); refusal != nil && delegation.Attempt.ResumedFrom != "" {
		return watchResult{}, a.fail(ctx, refusal)
	}

	// Spending the claim is a conditional write, so one caller at most ever passes. A claim that
	// another process left unspent, as it does when it hands the run over, is taken with it.
	sender := uuid.NewString()
	claim, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) {
		if c.Sender == "" {
			c.Process, c.Sender = a.process, sender
		}
	})
	if err != nil || claim.Sender != sender {
		return watchResult{}, err
	}
	return a.watch(ctx, remote, worker.Handle{}, claim, func(ctx context.Context, observer worker.Observer) (worker.Ending, error) {
		return remote.Dispatch(ctx, delegation, observer)
	})
}

func (a *attempt) delegation(ctx context.Context) (d worker.Delegation, err error) {
	d = worker.Delegation{Execution: a.execution(), AccountUID: a.AccountUID}
	if d.Attempt, err = a.record.Attempt(ctx, a.number); err != nil {
		return d, err
	}
	if d.Briefing, err = a.briefing(ctx); err != nil {
		return d, err
	}
	d.Credential, err = a.executionToken(ctx, false)
	return d, err
}

func (a *attempt) handle(ctx context.Context) (worker.Handle, error) {
	recorded, err := a.record.Attempt(ctx, a.number)
	return worker.Handle{TaskID: string(recorded.ProtocolTaskID), SessionID: string(recorded.SessionID)}, err
}

// reattach asks the worker about the attempt by its recorded handle, and sends no delegation.
func (a *attempt) reattach(ctx context.Context) (watchResult, error) {
	ctx, end := a.trace(ctx, worker.Subscribe)
	defer end()
	unseen := func(fault *execution.Error) (watchResult, error) {
		return watchResult{Reattached: true, Unseen: fault.Code}, a.noteFault(ctx, fault, nil)
	}
	handle, err := a.handle(ctx)
	if err != nil {
		return watchResult{}, err
	}
	if handle == (worker.Handle{}) {
		return unseen(execution.Errorf(execution.NotFound, "No handle was recorded, so the delivery is unknown. The objective is not sent again.").Transient())
	}
	claim, err := a.record.Claim(ctx, a.number)
	if err == nil {
		err = a.note(ctx, execution.Progress, "Asking the worker about the attempt again.", execution.Data{"reattached": a.number})
	}
	if err != nil {
		return watchResult{}, err
	}
	// Without its Bearer, an outside worker that is at work would look lost.
	remote, err := a.meetAgain(ctx, meetings, !a.launched())
	if fault, ok := errors.AsType[*execution.Error](err); ok {
		return unseen(fault)
	}
	if err != nil {
		return watchResult{}, err
	}
	seen, err := a.watch(ctx, remote, handle, claim, func(ctx context.Context, observer worker.Observer) (worker.Ending, error) {
		return remote.Reattach(ctx, handle, observer)
	})
	seen.Reattached = true
	return seen, err
}

// awaitAcceptance reports the furthest milestone that the attempt reached. Neither protocol says "accepted", so "started" stands for it.
func (a *attempt) awaitAcceptance(ctx context.Context) (catalog.Answer, error) {
	acks, err := a.record.Acknowledgements(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	var furthest execution.Milestone
	for _, milestone := range []execution.Milestone{
		execution.MilestoneReceived, execution.MilestoneAccepted, execution.MilestoneStarted, execution.MilestoneCheckpointed, execution.MilestoneCompleted,
	} {
		if store.Reached(acks, a.id, milestone) {
			furthest = milestone
		}
	}
	return catalog.Done(execution.Data{"milestone": furthest, "accepted": furthest != "" && furthest != execution.MilestoneReceived})
}

// monitor re-attaches to work whose stream dispatch lost.
func (a *attempt) monitor(ctx context.Context) (catalog.Answer, error) {
	seen, err := stepDispatch.Get(a.call)
	if err != nil {
		return catalog.Fail(err)
	}
	claim, watchable, err := a.currentClaim(ctx)
	if watchable && claim.Sender != "" && !seen.Reattached {
		seen, err = a.reattach(ctx)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return stepMonitor.Done(seen)
}

// checkpoint makes sure that a pause is fully recorded, even if the process that saw it was lost halfway.
func (a *attempt) checkpoint(ctx context.Context) (catalog.Answer, error) {
	claim, err := a.record.Claim(ctx, a.number)
	if err == nil && claim.Checkpoint != "" {
		err = a.recordPause(ctx, claim.Checkpoint, nil)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(execution.Data{"checkpoint_id": execution.Text(claim.Checkpoint)})
}

func (a *attempt) recordPause(ctx context.Context, checkpointID string, usage *execution.Usage) error {
	if _, err := a.try(ctx, store.Change{Attempt: a.number, Message: "The worker paused at a checkpoint.", Usage: usage}, execution.Pause); err != nil {
		return err
	}
	acks, err := a.record.Acknowledgements(ctx)
	if err != nil || store.Reached(acks, a.id, execution.MilestoneCheckpointed) {
		return err
	}
	return a.reach(ctx, execution.MilestoneCheckpointed, checkpointID)
}
