package temporal

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/lines"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// maxHistoryBytes ends a round whose steps carry much, since each call's input repeats it.
	maxHistoryBytes = 4 << 20
	// unbounded stands in for a timeout that Temporal requires. A step's own is applied when it is invoked.
	unbounded = 10 * 365 * 24 * time.Hour
)

// host is the walker's host for one round of a run.
type host struct {
	round
	config roundConfig
	// outer ends on a cancel made with Temporal's own tools. ctx never ends.
	outer, ctx  workflow.Context
	mail        workflow.ReceiveChannel
	stepTimeout time.Duration
	member      lines.Member

	published        snapshot
	sawOutsideCancel bool
	calls            int
	// saved is what a lost at-most-once call had saved, for the call that resumes it.
	saved json.RawMessage
	// claimed and recovered go to the next call, for the metrics.
	claimed, recovered bool
}

func newHost(outer workflow.Context, r round, stepTimeout time.Duration) *host {
	ctx, _ := workflow.NewDisconnectedContext(outer)
	return &host{
		round: r, published: r.Snapshot, outer: outer, ctx: ctx, stepTimeout: stepTimeout,
		mail: workflow.GetSignalChannel(ctx, messageSignal),
	}
}

func (h *host) now() time.Time { return instant(workflow.Now(h.ctx)) }

func (h *host) interrupts(mode walker.Mode) bool {
	return h.Mailbox.Reader.Cancel != nil && !mode.IgnoreCancel
}

func (h *host) interrupted(name, kind string) error {
	h.Snapshot.Interrupted = operation{name, kind}
	return h.Mailbox.Reader.cancellation()
}

// Call implements walker.Host.
func (h *host) Call(in stepcall.Invocation, mode walker.Mode) (stepcall.Reply, error) {
	resuming := in.Woke.Lost && h.saved != nil
	if resuming {
		in.State = h.saved
	}
	for !h.interrupts(mode) {
		result, err := h.execute(in, mode)
		reached, known := progressIn(err)
		switch {
		case result.OtherPlan:
			return stepcall.Reply{}, walker.ErrFull
		case err == nil && !result.Cancelled:
			if resuming {
				h.saved = nil
			}
			return result.Reply, nil
		case err == nil || temporal.IsCanceledError(err) || !mode.AtMostOnce && h.interrupts(mode):
			return stepcall.Reply{}, h.Mailbox.Reader.cancellation()
		case !mode.AtMostOnce: // only an operator can make it fail for good
			return stepcall.Reply{Failure: catalog.Failure(catalog.CodeStepFailed, "%v", err)}, nil
		case reached.Begun || !known:
			h.saved, h.recovered = reached.State, !reached.HandedOver
			return stepcall.Reply{}, durabletype.ErrMayHaveRun
		}
		// The call was lost on its way to a worker, so making it again is still the first attempt.
	}
	return stepcall.Reply{}, h.interrupted(in.Step, kindStep)
}

// execute runs one activity to its end, even if it has to be cancelled.
func (h *host) execute(in stepcall.Invocation, mode walker.Mode) (result stepResult, err error) {
	// Temporal repeats only a call whose worker went away. A step's errors are replies, which the walker retries.
	retry := &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second}
	if mode.AtMostOnce {
		retry.MaximumAttempts = 1
	}
	h.calls++
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(h.ctx, workflow.ActivityOptions{
		ActivityID: fmt.Sprintf("%d %s", h.calls, in.Step), Summary: in.Step, RetryPolicy: retry,
		StartToCloseTimeout: unbounded, HeartbeatTimeout: h.stepTimeout, WaitForCancellation: true,
	}))
	defer cancel()
	future := workflow.ExecuteActivity(ctx, stepActivity, stepCall{
		Invocation: in, Plan: h.config.Plan.Digest, AtMostOnce: mode.AtMostOnce, Claimed: h.claimed, Recovered: h.recovered,
	})
	h.claimed, h.recovered = false, false

	h.sleepUntil(func() bool { return future.IsReady() || h.interrupts(mode) })
	if !future.IsReady() {
		cancel()
		h.sleepUntil(future.IsReady)
	}
	h.Snapshot.Status = durabletype.Running
	if err = future.Get(h.ctx, &result); err == nil {
		h.Snapshot.moveTo(result.Version, h.now())
	}
	return result, err
}

// progressIn reads how far a failed activity had got. If that is not known, it may have begun.
func progressIn(err error) (reached progress, known bool) {
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return reached, !timeout.HasLastHeartbeatDetails() || timeout.LastHeartbeatDetails(&reached) == nil
	}
	if stopped, ok := errors.AsType[*temporal.ApplicationError](err); ok && stopped.Type() == stoppedError {
		return reached, stopped.Details(&reached) == nil
	}
	return reached, false
}

// Wait implements walker.Host.
func (h *host) Wait(step string, wait catalog.Wait, mode walker.Mode) (walker.Woken, error) {
	// The walker doesn't ask while a run is ending, but Temporal would terminate one that retried for days.
	// The mailbox carries the cancel and the settling over.
	if h.Full() {
		return walker.Woken{}, walker.ErrFull
	}
	now, until, elapsed := h.now(), wait.Until.UTC(), false
	if after := now.Add(wait.For); wait.For > 0 && (until.IsZero() || after.Before(until)) {
		until, elapsed = after, true
	}
	ctx, cancel := workflow.WithCancel(h.ctx)
	defer cancel()
	var timer workflow.Future
	over := func() bool {
		return h.interrupts(mode) || h.Mailbox.find(wait.Signals) >= 0 ||
			!until.IsZero() && !until.After(now) || timer != nil && timer.IsReady()
	}
	if !over() {
		if !until.IsZero() {
			timer = workflow.NewTimer(ctx, until.Sub(now))
		}
		h.Snapshot.Status, h.Snapshot.WaitingOn = durabletype.Waiting, conditions(wait.Signals, until)
		h.sleepUntil(over)
		h.Snapshot.Status, h.Snapshot.WaitingOn, h.claimed = durabletype.Running, nil, true
	}

	if h.interrupts(mode) {
		return walker.Woken{}, h.interrupted(step, kindWait)
	}
	if at := h.Mailbox.find(wait.Signals); at >= 0 {
		signal := h.Mailbox.take(at)
		return walker.Woken{Signal: signal.Name, Payload: signal.Payload}, nil
	}
	if until.After(h.Mailbox.Reader.Clock) {
		h.Mailbox.Reader.Clock = until
	}
	return walker.Woken{Elapsed: elapsed}, nil
}

func conditions(signals []string, until time.Time) (all []durabletype.Condition) {
	for _, name := range signals {
		all = append(all, durabletype.Condition{Kind: durabletype.OnSignal, Name: name})
	}
	if !until.IsZero() {
		all = append(all, durabletype.Condition{Kind: durabletype.OnTimer, Until: until})
	}
	return all
}

// Settle implements walker.Host.
func (h *host) Settle() error {
	if line := h.State.Run.Line(); line != "" {
		h.leave(line)
	}
	if h.Mailbox.Reader.Cancel != nil {
		return h.Mailbox.Reader.cancellation()
	}
	h.Mailbox.Reader.Settled = true
	return nil
}

// Full implements walker.Host. Every round makes at least one call, so that a run always gets on.
func (h *host) Full() bool {
	info := workflow.GetInfo(h.ctx)
	return h.calls > 0 && (info.GetCurrentHistoryLength() >= h.config.HistoryLimit ||
		info.GetCurrentHistorySize() >= maxHistoryBytes || info.GetContinueAsNewSuggested())
}
