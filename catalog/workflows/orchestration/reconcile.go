package orchestration

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// reconcile decides what follows an attempt that did not end its execution: a wait for a resume, a retry, or failure.
func (a *attempt) reconcile(ctx context.Context) (catalog.Answer, error) {
	claim, watchable, err := a.currentClaim(ctx)
	if watchable {
		if err = a.settleUnknown(ctx); err == nil {
			claim, _, err = a.currentClaim(ctx)
		}
	}
	switch {
	case err != nil:
		return catalog.Fail(err)
	case a.execution().Status.Terminal():
		return catalog.Result(a.result())
	case a.replaced():
		return a.startSuccessor(ctx)
	case claim.Checkpoint != "":
		return a.awaitResume(ctx, claim)
	default:
		return a.retry(ctx, claim)
	}
}

// settleUnknown asks the worker once more about an ending that nobody saw. If that shows nothing, it closes the attempt as lost.
func (a *attempt) settleUnknown(ctx context.Context) error {
	recorded, err := a.record.Attempt(ctx, a.number)
	if err != nil || recorded.EndedAt != nil {
		return err
	}
	seen, err := stepMonitor.Get(a.call)
	if err == nil {
		err = a.note(ctx, execution.Progress, "Nobody saw how the attempt ended, which is not a failure.", execution.Data{"outcome": "unknown"})
	}
	// Any other answer was the worker's own, and asking again would get the same.
	if err == nil && seen.Reattached && seen.Unseen == execution.WorkerUnreachable {
		seen, err = a.reattach(ctx)
	}
	if err != nil {
		return err
	}
	if _, watchable, err := a.currentClaim(ctx); !watchable {
		return err
	}
	if err := a.stopAttempt(ctx); err != nil {
		return err
	}
	_, err = a.record.UpdateAttempt(ctx, a.number, func(lost *execution.Attempt) {
		lost.State, lost.EndedAt = execution.Failed, new(execution.Now())
		lost.Error = execution.Errorf(execution.LeaseExpired, "Attempt %d was lost: its ending can't be found.", a.number).
			Transient().With(execution.Data{"cause": execution.Text(seen.Unseen)})
	})
	return err
}

// retry follows a lost attempt with another, after its backoff, while the policy and the tree's credits allow.
func (a *attempt) retry(ctx context.Context, claim store.Claim) (catalog.Answer, error) {
	attempts, err := a.record.Attempts(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	lost := 0
	for _, earlier := range attempts[:a.number] {
		if earlier.Lost() {
			lost++
		}
	}
	this, policy := attempts[a.number-1], a.execution().Recovery.RetryPolicy
	failure := a.spentTree(ctx)
	if failure == nil && lost > policy.MaxRetries {
		failure = execution.Errorf(execution.LeaseExpired, "The worker was lost, and the policy's %d retries are used up.", policy.MaxRetries).
			With(execution.Data{"lostAttempts": lost})
	}
	if failure != nil {
		if err := a.fail(ctx, failure); err != nil {
			return catalog.Fail(err)
		}
		return catalog.Result(a.result())
	}

	// An execution that is already retrying or still paused takes no such move, and needs none.
	if _, err := a.try(ctx, store.Change{Attempt: a.number, Message: "The attempt was lost, and will be retried.", Error: this.Error}, execution.Retry); err != nil {
		return catalog.Fail(err)
	}
	due := cmp.Or(this.EndedAt, new(time.Time)).Add(policy.Backoff(lost))
	if deadline := a.execution().Deadline(); deadline != nil && deadline.Before(due) {
		due = *deadline
	}
	if left := time.Until(due); left > 0 {
		return catalog.Await(catalog.Wait{Signals: commands, For: left})
	}
	checkpoint := ""
	if a.execution().Status == execution.Paused {
		checkpoint = string(this.ResumedFrom) // this attempt never reached its worker
	}
	// The new worker starts over, so it gets this attempt's steers and pauses again.
	return a.handOver(ctx, checkpoint, claim.Inherited)
}

// awaitResume holds a paused execution, and no slot, until a resume that the worker can take.
func (a *attempt) awaitResume(ctx context.Context, claim store.Claim) (catalog.Answer, error) {
	var resume *execution.Event
	err := cmp.Or(a.withdrawApproval(ctx, claim), a.record.EachEvent(ctx, claim.PausedAfter, func(event execution.Event) {
		if event.Command() == execution.CommandResume {
			resume = &event
		}
	}))
	if err != nil {
		return catalog.Fail(err)
	}
	if resume == nil {
		return a.await(a.execution().UpdatedAt, nil)
	}

	remote, err := a.meetAgain(ctx, 1, false)
	refusal, isFault := errors.AsType[*execution.Error](err)
	switch {
	case err == nil:
		refusal = remote.capabilities.Refusal(worker.Resume)
	case !isFault:
		return catalog.Fail(err)
	case refusal.Has(execution.WorkerUnreachable):
		refusal = nil // the next attempt tries again, within the retry policy
	}
	if refusal != nil {
		if err := a.noteFault(ctx, refusal, execution.Data{"resumeRefused": resume.Acknowledgement.IdempotencyKey}); err != nil {
			return catalog.Fail(err)
		}
		if _, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) { c.PausedAfter = resume.Sequence }); err != nil {
			return catalog.Fail(err)
		}
		return a.await(a.execution().UpdatedAt, nil)
	}

	_, err = a.record.UpdateAttempt(ctx, a.number, func(paused *execution.Attempt) {
		paused.State, paused.EndedAt = execution.Paused, cmp.Or(paused.EndedAt, new(execution.Now()))
	})
	if err != nil {
		return catalog.Fail(err)
	}
	return a.handOver(ctx, cmp.Or(string(resume.Acknowledgement.CheckpointID), claim.Checkpoint), max(claim.Inherited, claim.Delivered))
}

// handOver records the next attempt, which is to obey the commands after a sequence number, and starts its run.
func (a *attempt) handOver(ctx context.Context, checkpointID string, commandsAfter int) (catalog.Answer, error) {
	if _, err := a.record.UpdateClaim(ctx, a.number+1, func(c *store.Claim) { c.Inherited = commandsAfter }); err != nil {
		return catalog.Fail(err)
	}
	if err := a.record.BeginAttempt(ctx, a.number+1, checkpointID); err != nil {
		return catalog.Fail(err)
	}
	return a.startSuccessor(ctx)
}

func (a *attempt) startSuccessor(ctx context.Context) (catalog.Answer, error) {
	if _, err := a.call.Runs.Start(ctx, Name, RunUID(a.ExecutionID, a.number+1), a.Arguments); err != nil {
		return catalog.Fail(err)
	}
	return catalog.Result(a.result())
}
