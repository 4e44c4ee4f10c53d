package transition

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// maxStalledOn bounds the builds that a run remembers having stalled on.
const maxStalledOn = 16

// Stall sets an open run aside, and offers it to a build that hasn't stalled on it, if one is alive.
// build is the one that stalled, and is empty for a quarantine.
func (t *Txn) Stall(r *Run, stall store.Stall, cause *durabletype.Error, build string) {
	stall.Cause, stall.Version = t.runner.Coder.EncodeFailure(cause), r.Version
	t.Move(r, store.Stalled)
	r.Stall, r.Version = &stall, ""
	r.RestartCount()
	if slices.Contains(r.StalledOn, build) {
		// It was offered to another build of the same version, and this one fetched it.
		if t.offer(r); r.Route != "" {
			t.Postpone(r, PollInterval)
		}
	} else {
		if build != "" {
			r.StalledOn = latest(maxStalledOn, r.StalledOn, build)
		}
		t.Then(func() { t.runner.reportStall(r.Workflow, r.UID, cause) })
		t.offer(r)
	}
	t.Notify(store.Notice{Kind: store.RunEnded, ID: r.ID})
}

func (r *Runner) reportStall(workflow, uid string, cause *durabletype.Error) {
	attrs := []any{"workflow", workflow, "uid", uid, "code", cause.Code}
	if r.Codec == nil { // A panic's text may hold what the codec is there to hide.
		attrs = append(attrs, "cause", cause.Message)
	}
	r.Logger.Error("a run has stalled", attrs...)
	if observer, ok := r.Observer.(durabletype.StallObserver); ok {
		observer.Stalled(workflow, uid, cause)
	}
}

func (t *Txn) offer(r *Run) {
	if x := t.Fleet.Untried(&r.Row); x != nil {
		t.Offer(r, x)
	}
}

// Offer queues a stalled run for an executor's version.
func (t *Txn) Offer(r *Run, x *durabletype.Executor) {
	r.Version = x.Version
	t.Enqueue(r)
}

// Unstall queues a stalled run for any build, those that stalled on it included.
func (t *Txn) Unstall(r *Run) {
	r.StalledOn = nil
	t.Enqueue(r)
}

// Terminate ends an open run at once, whatever it is doing, and has its children cancelled.
// The parent's lock must have been asked for.
func (t *Txn) Terminate(r *Run, request durabletype.Cancellation) {
	if r.Status == durabletype.Running {
		t.Alert(r) // Its owner finds that the run is no longer its own.
	}
	request.At, request.Terminated = t.Now, true
	r.Cancel, r.Cascade = &request, r.HasChildren
	t.End(r, store.Outcome{})
}

// StallError returns the error for those who wait for a stalled run, or nil if a live build has yet to try it.
func (r *Runner) StallError(ctx context.Context, run *store.Run) error {
	fleet, err := r.ReadFleet(ctx)
	if err != nil || fleet.Untried(&run.Row) != nil {
		return err
	}
	return stallError{r.Coder.Failure(run.StallCause().Cause)}
}

// stallError is both its cause and ErrStalled.
type stallError struct{ cause *durabletype.Error }

func (e stallError) Error() string   { return durabletype.ErrStalled.Message + ": " + e.cause.Error() }
func (e stallError) Unwrap() []error { return []error{e.cause, durabletype.ErrStalled} }
