package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Call says to which run something is to be done, by whom and why.
type Call struct {
	UID, By, Reason string
	// ID, if set, holds the call to one run, even if its uid is started again.
	ID store.ID
}

// intervention is a call that is under way.
type intervention struct {
	store.Intervention
	run store.Ref
}

func (c Call) begin(action durabletype.Action) (intervention, error) {
	noted, err := transition.NewNote(action, c.By, c.Reason)
	return intervention{noted, c.Ref()}, cmp.Or(transition.CheckUID(c.UID), err)
}

// Ref names the call's run.
func (c Call) Ref() store.Ref {
	if c.ID != (store.ID{}) {
		return store.Ref{ID: c.ID}
	}
	return store.Ref{UID: c.UID}
}

// once locks the run and goes on with it, unless an earlier try has committed. next must note the intervention if it changes the run.
func (i *intervention) once(next transition.RunStage) transition.Stage {
	unlessDone := func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		i.run = store.Ref{ID: r.ID} // By a later try, its uid may have been started again.
		if slices.ContainsFunc(r.Interventions, func(noted store.Intervention) bool { return noted.Token == i.Token }) {
			return nil, nil
		}
		return next(t, r)
	}
	return func(t *transition.Txn) (transition.Stage, error) { return transition.WithRun(i.run, unlessDone)(t) }
}

// maxNotedError bounds the text of the error that an intervention keeps, since that is stored with every change to the run.
const maxNotedError = 4 << 10

// after returns the intervention with the failure that it repairs.
func (e *Engine) after(cause store.Payload, i *intervention) store.Intervention {
	noted := i.Intervention
	var whole durabletype.Error
	if noted.Failure = cause; e.Coder.Decode(cause, &whole) == nil {
		noted.Failure = e.Coder.EncodeFailure(&durabletype.Error{Code: whole.Code, Step: whole.Step, Message: failure.Cut(whole.Message, maxNotedError)})
	}
	return noted
}

// Cancel asks a run to stop. Once it has returned nil, the run can only end cancelled.
// With a tx, it takes effect when that commits.
func (e *Engine) Cancel(ctx context.Context, tx store.Tx, call Call) error {
	i, err := call.begin(durabletype.ActionCancel)
	if err != nil {
		return err
	}
	var acceptedAt time.Time
	return e.Write(ctx, tx, 0, i.once(transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if r.Cancel != nil && r.Cancel.At.Equal(acceptedAt) {
			return nil, nil // The last try committed, and a worker of the first version has since dropped its note.
		}
		err := t.RequestCancel(r, i.Intervention)
		if err == nil {
			acceptedAt = r.Cancel.At
		}
		return nil, err
	})))
}

// Terminate ends a run at once as cancelled, without calling its function.
func (e *Engine) Terminate(ctx context.Context, call Call) error {
	i, err := call.begin(durabletype.ActionTerminate)
	if err != nil {
		return err
	}
	// Sharing a transaction with the run's own writes could let a child start after its ending.
	return e.WriteAlone(ctx, i.once(transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if r.Status.Ended() {
			return nil, durabletype.ErrEnded
		}
		t.Note(r, i.Intervention)
		t.Terminate(r, durabletype.Cancellation{Reason: call.Reason, By: call.By})
		return nil, nil
	})))
}

// Pause keeps a run from beginning another step.
func (e *Engine) Pause(ctx context.Context, call Call) error {
	return e.setPaused(ctx, call, durabletype.ActionPause)
}

// Resume undoes Pause.
func (e *Engine) Resume(ctx context.Context, call Call) error {
	return e.setPaused(ctx, call, durabletype.ActionResume)
}

func (e *Engine) setPaused(ctx context.Context, call Call, action durabletype.Action) error {
	i, err := call.begin(action)
	if err != nil {
		return err
	}
	paused, tried := action == durabletype.ActionPause, false
	return e.Write(ctx, nil, 0, i.once(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		switch {
		case tried && r.Paused == paused:
			return nil, nil // As for a cancel, the note of the last try may be gone.
		case r.Status.Ended():
			return nil, durabletype.ErrEnded
		case r.Paused && paused && !hasPaused(r.Interventions, call.By):
			second := i.Intervention
			second.SecondPause = true
			t.Note(r, second)
			return nil, nil
		case r.Paused == paused:
			return nil, nil
		case r.Cancel != nil:
			return nil, durabletype.ErrConflict.Withf("the run is being cancelled")
		}
		r.Paused, tried = paused, true
		if t.Note(r, i.Intervention); paused {
			t.LeaveRate(r)
		}
		if r.Route != "" {
			t.Enqueue(r) // Takes back its job.
		} else if r.Status == durabletype.Running || !paused {
			t.Alert(r)
		}
		return nil, nil
	}))
}

// hasPaused reports whether a caller has a part in a run's latest pause.
func hasPaused(notes []store.Intervention, by string) bool {
	for _, noted := range slices.Backward(notes) {
		if noted.Action == durabletype.ActionPause && (noted.By == by || !noted.SecondPause) {
			return noted.By == by
		}
	}
	return false
}
