package orchestration

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/team"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// recordFailure is the failure handler: it ends the execution as its run ended, unless another run carries it on.
func (a *attempt) recordFailure(ctx context.Context) (catalog.Answer, error) {
	if err := a.obeyStop(ctx); err != nil || a.execution().Status.Terminal() {
		return catalog.Answer{}, err
	}
	if newest := max(a.execution().AttemptCount, 1); newest < a.number {
		return catalog.Done(nil)
	} else if newest > a.number {
		if _, err := a.call.Runs.Describe(ctx, RunUID(a.ExecutionID, a.number+1)); !errors.Is(err, durabletype.ErrNotFound) {
			return catalog.Answer{}, err
		}
	}

	failure := a.call.Outcome.Failure
	if a.call.Outcome.Status != durabletype.Cancelled {
		return catalog.Answer{}, a.fail(ctx, canonical(failure))
	}
	// The cancel did not come through ai-agents, so nobody else cascades it.
	if err := a.cancelOthers(ctx, below, "An execution above it was cancelled."); err != nil {
		return catalog.Fail(err)
	}
	_, err := a.try(ctx, store.Change{Message: failure.Message}, execution.Cancel)
	return catalog.Answer{}, err
}

// canonical returns a run's failure in the terms that ai-agents reads.
func canonical(failure *durabletype.Error) *execution.Error {
	var original execution.Error
	if json.Unmarshal(failure.Details, &original) == nil && original.Code.Known() {
		return &original
	}
	cause := execution.Errorf(execution.Code(failure.Code), "%s", failure.Message).With(execution.Data{"code": failure.Code, "step": failure.Step})
	if !cause.Code.Known() {
		cause.Code, cause.Retryable = execution.Internal, failure.Code == rest.CodeUnavailable || failure.Code == catalog.CodeTimeout
	}
	return cause
}

// release gives back what an ended execution holds. One that goes on keeps it all for its next attempt.
func (a *attempt) release(ctx context.Context) (catalog.Answer, error) {
	e := a.execution()
	if !e.Status.Terminal() {
		return catalog.Done(execution.Data{"released": false})
	}
	holdings, err := a.record.Holdings(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	// Each is tried whatever came of the others, and the worker is stopped while its token still works.
	failures := []error{a.stopAttempt(ctx), a.stopDependents(ctx), a.endSandbox(ctx, holdings.Sandbox)}
	if holdings.Grant != "" {
		failures = append(failures, a.platform.IAM.RevokeGrant(ctx, holdings.Grant, "the execution is "+string(e.Status)))
	}
	if e.IsRoot() && e.Policy.Budget.Credits != nil && a.platform.IAM.Configured() {
		failures = append(failures, a.platform.IAM.CloseReservation(ctx, a.person, e.ID))
	}
	for _, err := range failures {
		if err != nil && !catalog.IsFinal(err) {
			return catalog.Fail(err)
		}
	}
	if err := errors.Join(failures...); err != nil {
		a.call.Log.Warn("part of an execution's release was refused", "error", err)
	}
	return catalog.Done(execution.Data{"released": true})
}

// stopAttempt makes sure that the attempt sends nothing from now on, waits on no approval, and has told its worker to stop.
func (a *attempt) stopAttempt(ctx context.Context) error {
	if a.number > a.execution().AttemptCount {
		return nil
	}
	claim, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) {
		if c.Sender == "" {
			c.Sender, c.Stopped = "nobody", true
		}
	})
	if err == nil {
		err = a.withdrawApproval(ctx, claim)
	}
	if err != nil || claim.Stopped {
		return err
	}
	handle, err := a.handle(ctx)
	if err != nil || handle == (worker.Handle{}) {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	remote, err := a.meetAgain(brief, 1, false)
	if err == nil {
		err = a.stopWorker(brief, remote, handle)
	}
	if err != nil {
		a.call.Log.Warn("the worker could not be told to stop", "error", err)
	}
	return ctx.Err()
}

// stopDependents cancels the executions that can't go on after this one's failure.
func (a *attempt) stopDependents(ctx context.Context) error {
	switch e := a.execution(); {
	case e.Status != execution.Failed:
		return nil
	case e.Error.Exhausted(execution.PlatformBudget) && e.Error.Details[treeSpent] == true:
		return a.cancelOthers(ctx, wholeTree, "The tree's credits are spent.")
	case e.Error.Exhausted(execution.ModelBudget):
		return a.cancelOthers(ctx, below, "An execution above it exhausted its model budget.")
	case e.IsRoot() && team.IsSeat(e.Agent.ID):
		return a.cancelOthers(ctx, below, "Its team failed.")
	}
	return nil
}

type reach int

const (
	below reach = iota
	wholeTree
)

// cancelOthers cancels live executions of the tree, in the store and then their runs.
func (a *attempt) cancelOthers(ctx context.Context, reach reach, reason string) error {
	tree, err := a.store.List(ctx, a.AccountUID, store.Filter{Root: a.execution().RootID})
	if err != nil {
		return err
	}
	parents := map[string]string{}
	for _, record := range tree {
		parents[record.Execution().ID] = string(record.Execution().ParentID)
	}
	for _, record := range tree {
		e := record.Execution()
		ancestor := string(e.ParentID)
		for range e.Depth {
			if ancestor != a.ExecutionID {
				ancestor = parents[ancestor]
			}
		}
		if e.Status.Terminal() || e.ID == a.ExecutionID || reach == below && ancestor != a.ExecutionID {
			continue
		}
		if _, err := record.Try(ctx, store.Change{Message: reason}, execution.Cancel); err != nil {
			return err
		}
		a.announce(ctx, e.ID)
		// A run that misses this, or starts later, finds its execution cancelled when it next reads the store.
		if err := unlessOver(a.call.Runs.Cancel(ctx, runUIDs(record)[0], reason)); err != nil {
			return err
		}
	}
	return nil
}

// project makes sure that the events tell how the execution ended, announces it, and answers the run's result.
func (a *attempt) project(ctx context.Context) (catalog.Answer, error) {
	defer a.platform.Credentials.Forget(a.actor())
	if a.execution().Status.Terminal() && !a.replaced() {
		published, err := a.record.EndingPublished(ctx)
		if err == nil && !published {
			// Whoever moved the execution may be about to append the event. If not, it was lost in between.
			if !a.call.Woke.Timer {
				return catalog.Await(catalog.Wait{For: a.platform.Settings.Tick})
			}
			err = a.record.PublishEnding(ctx)
		}
		if err != nil {
			return catalog.Fail(err)
		}
	}
	a.announce(ctx, a.ExecutionID)
	return catalog.Result(a.result())
}
