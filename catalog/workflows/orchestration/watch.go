package orchestration

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// watch is one stretch of following a worker. One goroutine hears the worker,
// through the observer, while another reads the store for commands.
type watch struct {
	*observer
	remote *remote

	// done is closed once the adapter has returned ending and err.
	done   chan struct{}
	ending worker.Ending
	err    error

	// read is the last event that was looked at for commands, and steerKey the key of the last steer received.
	read     int
	steerKey execution.Text
}

// watch runs follow until the worker ends, the execution is stopped, or ctx ends.
func (a *attempt) watch(ctx context.Context, remote *remote, handle worker.Handle, claim store.Claim,
	follow func(context.Context, worker.Observer) (worker.Ending, error),
) (watchResult, error) {
	a.record.WaitOutOutages()
	w := &watch{observer: newObserver(a, remote.link, handle), remote: remote, done: make(chan struct{}), read: max(claim.Inherited, claim.Delivered)}

	// The connection outlives ctx for a moment: a cancel is sent over it, and the handle may be on its way.
	following, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	go func() {
		defer close(w.done)
		defer func() {
			if cause := recover(); cause != nil {
				w.err = catalog.Refusal(catalog.CodePanic, "%v", cause)
			}
		}()
		if w.ending, w.err = follow(following, w.observer); w.err == nil {
			w.ending, w.err = w.accepted(following, w.ending)
		}
	}()
	stop, err := w.supervise(ctx)
	if stop || ctx.Err() != nil {
		w.windDown(ctx, stop || errors.Is(context.Cause(ctx), durabletype.ErrCancelled))
	}
	hangUp()
	<-w.done

	recording, cancel := store.WithGrace(ctx)
	defer cancel()
	if flushErr := w.inOrder(recording, func() error { return nil }); w.ending.Move != "" && w.err == nil {
		return watchResult{}, cmp.Or(flushErr, w.conclude(recording, stop || ctx.Err() != nil))
	}
	if err != nil || stop || ctx.Err() != nil {
		return watchResult{}, cmp.Or(context.Cause(ctx), err)
	}
	if fault, ok := errors.AsType[*execution.Error](w.err); ok {
		return watchResult{Unseen: fault.Code}, a.noteFault(ctx, fault, nil)
	}
	return watchResult{}, w.err
}

// supervise passes commands on until the adapter returns, ctx ends, or the worker has to stop.
func (w *watch) supervise(ctx context.Context) (stop bool, err error) {
	ticks, flushes := time.Tick(w.platform.Settings.Tick), time.Tick(joinTextFor)
	for err == nil && !stop {
		select {
		case <-w.done:
			return false, nil
		case <-ctx.Done():
			return false, nil
		case <-flushes:
			err = w.flush(ctx)
		case <-ticks:
			if stop, err = w.mustStop(ctx); err == nil && !stop {
				err = w.deliverCommands(ctx)
			}
		}
	}
	return stop, err
}

func (w *watch) mustStop(ctx context.Context) (bool, error) {
	if _, err := w.record.Refresh(ctx); err != nil {
		return false, err
	}
	if !w.deciding() {
		return w.over(ctx)
	}
	// An approval times out at the deadline too. The worker hears that refusal before the deadline stops it.
	err := w.obeyStop(ctx)
	return w.execution().Status.Terminal() || w.replaced(), err
}

// windDown gives the worker a moment to name its handle, so that it can be found
// again. If it has to stop, it is told to, and gets a moment to say how it ended.
func (w *watch) windDown(ctx context.Context, stop bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bestEffortTimeout)
	defer cancel()
	select {
	case <-w.done:
		return
	case <-ctx.Done():
		return
	case <-w.named:
	}
	if !stop {
		return
	}
	w.stopAsking()
	if err := w.stopWorker(ctx, w.remote, w.handle); err != nil {
		return // release tries again
	}
	select {
	case <-w.done:
	case <-ctx.Done():
	}
}

// stopWorker cancels the attempt's work, and notes that it did.
func (a *attempt) stopWorker(ctx context.Context, remote *remote, handle worker.Handle) error {
	if err := remote.Cancel(ctx, handle); err != nil {
		return err
	}
	_, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) { c.Stopped = true })
	return err
}

// deliverCommands hands the worker the steers and pauses that it has not had, once its handle is known.
func (w *watch) deliverCommands(ctx context.Context) error {
	select {
	case <-w.named:
	default:
		return nil
	}
	type command struct {
		sequence int
		key      execution.Text
		steer    *execution.Text
	}
	var pending []command
	err := w.record.EachEvent(ctx, w.read, func(event execution.Event) {
		w.read = event.Sequence
		switch {
		case event.Command() == execution.CommandSteer:
			w.steerKey = event.Acknowledgement.IdempotencyKey
		case event.Type == execution.Steered:
			pending = append(pending, command{event.Sequence, cmp.Or(w.steerKey, execution.Text(event.ID)), &event.Message})
			w.steerKey = ""
		case event.Command() == execution.CommandPause:
			pending = append(pending, command{sequence: event.Sequence, key: cmp.Or(event.Acknowledgement.IdempotencyKey, execution.Text(event.ID))})
		case event.Command() == execution.CommandResume:
			// A pause from before a resume has had its effect.
			pending = slices.DeleteFunc(pending, func(c command) bool { return c.steer == nil })
		}
	})
	for _, c := range pending {
		if err != nil {
			break
		}
		if c.steer != nil {
			err = w.delivered(ctx, "steer", c.key, w.remote.Steer(ctx, w.handle, string(*c.steer)))
		} else {
			err = w.delivered(ctx, "pause", c.key, w.remote.Pause(ctx, w.handle))
		}
		if err == nil {
			_, err = w.record.UpdateClaim(ctx, w.number, func(claim *store.Claim) { claim.Delivered = c.sequence })
		}
	}
	return err
}

// delivered records what came of a command. A worker that can't be reached or declines is recorded, not raised.
func (w *watch) delivered(ctx context.Context, command string, key execution.Text, failure error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	data := execution.Data{command + "Delivered": key}
	if failure != nil {
		return w.noteFault(ctx, worker.Unreachable(w.execution().Agent.Protocol, failure), data)
	}
	return w.note(ctx, execution.Progress, "The "+command+" was sent to the worker.", data)
}

// conclude records the ending that the worker reported. asked says that it may have been told to stop.
func (w *watch) conclude(ctx context.Context, asked bool) error {
	ending := w.ending
	change := store.Change{Attempt: w.number, Message: ending.Message, Error: ending.Error, Usage: ending.Usage}
	// Only a running execution completes or pauses, and a quick worker may never have said that it began.
	if ending.Move == execution.Complete || ending.Move == execution.Pause {
		if err := w.Working(ctx); err != nil {
			return err
		}
	}
	if ending.Move == execution.Pause {
		return w.paused(ctx)
	}
	if ending.Move == execution.Fail {
		if spent := w.spentTree(ctx); spent != nil {
			change.Message, change.Error = spent.Message+" "+ending.Message, spent
		}
	}

	e, err := w.record.Refresh(ctx)
	if err != nil {
		return err
	}
	moved := false
	// A cancel that only confirms ours is no second ending.
	if confirms := ending.Move == execution.Cancel && (asked || e.Status.Terminal()); !confirms {
		if moved, err = w.record.Observe(ctx, change, ending.Move); err != nil {
			return err
		}
	}
	switch {
	case moved && ending.Move == execution.Complete:
		err = w.reach(ctx, execution.MilestoneCompleted, "")
	case !moved && ending.Usage != nil:
		_, err = w.record.UpdateAttempt(ctx, w.number, func(a *execution.Attempt) { a.Usage = ending.Usage })
	}
	if moved {
		w.announce(ctx, w.ExecutionID)
	}
	if err == nil {
		_, err = w.record.UpdateClaim(ctx, w.number, func(c *store.Claim) { c.Stopped = true })
	}
	return err
}

func (w *watch) paused(ctx context.Context) error {
	// This is noted before the move, so that no resume can arrive unnoticed in between.
	last, err := w.record.LastSequence(ctx)
	if err != nil {
		return err
	}
	_, err = w.record.UpdateClaim(ctx, w.number, func(c *store.Claim) { c.Stopped, c.PausedAfter, c.Checkpoint = true, last, w.ending.CheckpointID })
	if err != nil {
		return err
	}
	return w.recordPause(ctx, w.ending.CheckpointID, w.ending.Usage)
}
