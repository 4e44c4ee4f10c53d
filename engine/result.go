package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Result waits for a run to end, and decodes its result into out or returns its failure.
func (e *Engine) Result(ctx context.Context, ref store.Ref, out any) error {
	outcome, err := e.awaitEnding(ctx, ref, out != nil)
	switch {
	case err != nil:
		return err
	case outcome.Failure != "":
		return e.Coder.Failure(outcome.Failure)
	}
	return e.Coder.Decode(outcome.Value, out)
}

// AwaitEnding waits for a run to end, in whatever way, or returns the error of its stall.
func (e *Engine) AwaitEnding(ctx context.Context, uid string) error {
	_, err := e.awaitEnding(ctx, store.Ref{UID: uid}, false)
	return err
}

func (e *Engine) awaitEnding(ctx context.Context, ref store.Ref, withValue bool) (outcome store.Outcome, err error) {
	if ref.ID == (store.ID{}) {
		run, err := e.Lookup(ctx, nil, store.Lookup{Ref: ref, WithValue: withValue})
		if err != nil {
			return outcome, err
		}
		if run.Status.Ended() {
			return run.Outcome, nil
		}
		ref = store.Ref{ID: run.ID}
	}
	var unserved *store.Run
	err = e.Watch(ctx, func(announced *store.Outcome) (bool, error) {
		if announced != nil {
			outcome = *announced
			return true, nil
		}
		run, err := e.Lookup(ctx, nil, store.Lookup{Ref: ref, WithValue: withValue})
		if err != nil {
			return false, err
		}
		if unserved = nil; e.unserved(ctx, run) {
			unserved = run
		}
		if run.Status == store.Stalled {
			return false, e.StallError(ctx, run)
		}
		outcome = run.Outcome
		return run.Status.Ended(), nil
	}, store.Notice{Kind: store.RunEnded, ID: ref.ID})
	if unserved != nil && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: no live worker takes workflow %q from queue %q", err, unserved.Workflow, unserved.Queue)
	}
	return outcome, err
}

// unserved reports whether a run is known to need a worker that is not there.
func (e *Engine) unserved(ctx context.Context, run *store.Run) bool {
	if !run.NeedsWorker() {
		return false
	}
	fleet, err := e.RecentFleet(ctx)
	if err != nil {
		fleet = e.LastFleet()
	}
	return !fleet.Serves(&run.Row)
}
