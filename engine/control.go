package engine

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Cancel asks a run to stop. Once it has returned nil, the run can only end cancelled.
// With a tx, it takes effect when that commits.
func (e *Engine) Cancel(ctx context.Context, tx store.Tx, uid, reason, by string) error {
	write := func(first transition.Stage) error { return e.Write(ctx, tx, 0, first) }
	return stop(write, uid, reason, by, func(t *transition.Txn, r *transition.Run, request store.CancelRequest) error {
		if r.Settled && r.Status == store.Stalled {
			return durabletype.ErrEnded.Withf("the run is past the point where it can be cancelled, and is stalled; repair it, or terminate it")
		} else if r.Settled {
			return durabletype.ErrEnded.Withf("the run is past the point where it can be cancelled")
		}
		t.Cancel(r, request)
		return nil
	})
}

// Terminate ends a run at once as cancelled, without calling its function.
func (e *Engine) Terminate(ctx context.Context, uid, reason, by string) error {
	// Sharing a transaction with the run's own writes could let a child start after its ending.
	return stop(func(first transition.Stage) error { return e.WriteAlone(ctx, first) }, uid, reason, by,
		func(t *transition.Txn, r *transition.Run, request store.CancelRequest) error {
			t.Terminate(r, request)
			return nil
		})
}

// stop applies a request to stop to an open run, once.
func stop(write func(transition.Stage) error, uid, reason, by string, apply func(*transition.Txn, *transition.Run, store.CancelRequest) error) error {
	if err := cmp.Or(checkCall(uid, by), durabletype.CheckText("the reason", reason)); err != nil {
		return err
	}
	request := store.CancelRequest{Cancellation: durabletype.Cancellation{Reason: reason, By: by}, Token: store.NewID()}
	return write(transition.WithRun(store.Ref{UID: uid}, transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		switch {
		case r.Cancel != nil && r.Cancel.Token == request.Token:
			return nil, nil
		case r.Status.Ended():
			return nil, durabletype.ErrEnded
		}
		return nil, apply(t, r, request)
	})))
}

func checkCall(uid, by string) error {
	return cmp.Or(transition.CheckUID(uid), durabletype.CheckOptionalName("the caller", by))
}

// SetPaused pauses a run before its next step, or resumes it.
func (e *Engine) SetPaused(ctx context.Context, uid string, paused bool) error {
	if err := transition.CheckUID(uid); err != nil {
		return err
	}
	tried := false
	return e.Write(ctx, nil, 0, transition.WithRun(store.Ref{UID: uid}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		switch {
		case tried && !paused && !r.Paused:
			return nil, nil // The last try resumed it, and it may since have ended.
		case r.Status.Ended():
			return nil, durabletype.ErrEnded
		case r.Paused == paused:
			return nil, nil
		case r.Cancel != nil:
			return nil, durabletype.ErrConflict.Withf("the run is being cancelled")
		}
		r.Paused, tried = paused, true
		t.Touch(r)
		if r.Route != "" {
			t.Enqueue(r) // Takes back its job.
		} else if r.Status == durabletype.Running || !paused {
			t.Alert(r)
		}
		return nil, nil
	}))
}
