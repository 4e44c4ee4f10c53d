package temporal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/heartbeat"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	stepActivity = "datalayer.step"
	// stoppedError is the type of the error of a call that its worker gave up. Its details are the progress.
	stoppedError = "datalayer.stopped"
)

var errHandedOver = errors.New("the worker is stopping")

// stepCall is the activity's input.
type stepCall struct {
	stepcall.Invocation
	Plan       string `json:"plan"`
	AtMostOnce bool   `json:"at_most_once,omitempty"`
	// Claimed marks the first call after a start or a wait, and Recovered the first after a lost worker.
	Claimed   bool `json:"claimed,omitempty"`
	Recovered bool `json:"recovered,omitempty"`
}

// stepResult is the activity's result. A step's failure is a result too, so Temporal never retries it.
type stepResult struct {
	Reply   stepcall.Reply `json:"reply,omitzero"`
	Version string         `json:"version,omitempty"`
	// Cancelled says that a cancel stopped the step.
	Cancelled bool `json:"cancelled,omitempty"`
	// OtherPlan says that the step was not called, because this worker's entry has other steps.
	OtherPlan bool `json:"other_plan,omitempty"`
}

// progress is what heartbeats store.
type progress struct {
	// Begun is stored before an at-most-once step is attempted.
	Begun      bool            `json:"begun,omitempty"`
	State      json.RawMessage `json:"state,omitempty"`
	HandedOver bool            `json:"handed_over,omitempty"`
}

// stepTimeout is how long a step's worker may be silent.
func (e *Engine) stepTimeout(entry *catalog.Entry) time.Duration {
	return min(cmp.Or(entry.Heartbeat, e.config.DeadAfter), e.config.DeadAfter)
}

// step is the one activity.
func (e *Engine) step(task context.Context, call stepCall) (stepResult, error) {
	result := stepResult{Version: e.config.Version}
	// A projection may come after a step that the walker has yet to mark as over, so no round ends at one.
	if result.OtherPlan = call.Activity == nil && call.Plan != e.plans[call.Run.Workflow].Digest; result.OtherPlan {
		return result, nil
	}
	var earlier progress
	if activity.HasHeartbeatDetails(task) {
		if err := activity.GetHeartbeatDetails(task, &earlier); err != nil {
			return result, err
		}
	}
	info := activity.GetInfo(task)
	if repeated := info.Attempt > 1; call.Claimed || call.Recovered || repeated {
		durableotel.Global().Claimed(&durabletype.Identity{Workflow: call.Run.Workflow, Queue: info.TaskQueue},
			info.StartedTime.Sub(info.ScheduledTime), call.Recovered || repeated && !earlier.HandedOver)
	}

	ctx, stop := context.WithCancelCause(context.WithoutCancel(task))
	defer stop(nil)
	a := &attempt{engine: e, call: call, token: info.TaskToken, stop: stop, progress: progress{State: earlier.State}}
	defer context.AfterFunc(task, func() { a.stopIfOver(context.Cause(task)) })()
	watching, unwatch := context.WithCancel(context.Background())
	defer unwatch()
	// It goes on after a cancel, since the run waits for the step to return.
	go heartbeat.Keep(watching, e.client, info, func() error { return a.record(watching, func(*progress) {}) })
	go a.handOver(watching, unwatch)

	if call.AtMostOnce {
		if err := a.record(ctx, func(p *progress) { p.Begun = true }); err != nil {
			stop(err)
		}
	}
	begun := ctx.Err() == nil
	if begun {
		result.Reply = a.invoke(ctx, earlier.State)
	}
	switch cause := context.Cause(ctx); {
	case cause == nil || begun && result.Reply.Failure == nil:
		if failure := checkCarried(call.Invocation, result.Reply); failure != nil {
			result.Reply = stepcall.Reply{Failure: failure}
		}
		result.Reply = result.Reply.ForStorage()
		return result, nil
	case errors.Is(cause, durabletype.ErrCancelled):
		return stepResult{Version: result.Version, Cancelled: true}, nil
	default:
		return result, a.giveUp(cause, begun)
	}
}

// attempt is one execution of the activity.
//
// It sends its own heartbeats. The SDK's are batched, so they can't tell a step that its state is stored, and they
// stop the step when the server is merely away.
type attempt struct {
	engine *Engine
	call   stepCall
	token  []byte
	stop   context.CancelCauseFunc

	// mu is held across a heartbeat, so that an older state never overwrites a newer.
	mu       sync.Mutex
	progress progress
}

func (a *attempt) invoke(ctx context.Context, saved json.RawMessage) stepcall.Reply {
	in := a.call.Invocation
	invoke := func() stepcall.Reply {
		return a.engine.service.Invoke(ctx, in, stepcall.Progress{
			Facilities: catalog.Facilities{Stopping: a.engine.draining.Done(), MaxCarried: MaxCarried},
			Load:       func() (json.RawMessage, error) { return saved, nil },
			Save: func(ctx context.Context, state json.RawMessage) error {
				if failure := checkCarried(in, stepcall.Reply{State: state}); failure != nil {
					return failure
				}
				return a.record(ctx, func(p *progress) { p.State = state })
			},
		})
	}
	if around := a.engine.config.Around; around != nil {
		return around(ctx, in, invoke)
	}
	return invoke()
}

// record stores the progress as change leaves it. It fails if this attempt no longer counts.
func (a *attempt) record(ctx context.Context, change func(*progress)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, a.engine.config.CallTimeout)
	defer cancel()
	next := a.progress
	change(&next)
	err := a.engine.client.RecordActivityHeartbeat(ctx, a.token, next)
	a.stopIfOver(err)
	if err != nil && !temporal.IsCanceledError(err) {
		return err
	}
	a.progress = next
	return nil
}

// stopIfOver ends the step's context if err says that the run was cancelled, or that the call is no longer ours.
func (a *attempt) stopIfOver(err error) {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	switch {
	case temporal.IsCanceledError(err):
		a.stop(durabletype.ErrCancelled)
	case gone || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset):
		a.stop(err)
	}
}

// handOver stops the step once a drain's grace is over. It also silences it, so that Temporal takes the call back
// from a step that ignores its context.
func (a *attempt) handOver(ctx context.Context, silence func()) {
	e := a.engine
	select {
	case <-ctx.Done():
		return
	case <-e.draining.Done():
	}
	grace := e.config.StepGrace
	if a.call.AtMostOnce {
		grace = e.config.AtMostOnceGrace
	}
	select {
	case <-ctx.Done():
		return
	case <-e.abandoned.Done():
	case <-time.After(grace):
	}
	a.stop(errHandedOver)
	silence()
}

// giveUp is the error that has Temporal, or the run, take the call elsewhere.
func (a *attempt) giveUp(cause error, begun bool) error {
	handedOver := errors.Is(cause, errHandedOver)
	if handedOver {
		_ = a.record(a.engine.abandoned, func(p *progress) { p.HandedOver = true }) // only the metrics read it
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return temporal.NewApplicationErrorWithOptions(cause.Error(), stoppedError, temporal.ApplicationErrorOptions{
		Details:  []any{progress{Begun: begun, State: a.progress.State, HandedOver: handedOver}},
		Category: temporal.ApplicationErrorCategoryBenign,
	})
}

// pause waits, and reports false if ctx ended first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
