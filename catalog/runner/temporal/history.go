package temporal

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// record is a run as the history of its latest round tells it.
type record struct {
	run wire.Run
	// runID names the round that is being read, and continued the one after it.
	runID, continued string
	snapshot         snapshot
	mailbox          mailbox
	// verdicts are what came of each message, by its ID.
	verdicts map[string]error
	// calls are the activities, by the id of the event that scheduled them.
	calls map[int64]recordedCall
	// cancelBeforeTermination is the cancel that a termination replaced, if any.
	cancelBeforeTermination *wire.Cancellation
	// lastCall is the input of the round's latest call, and carried the steps' values that the round began with.
	lastCall  *commonpb.Payloads
	carried   map[string]json.RawMessage
	updatedAt time.Time
	ending    durabletype.Status
}

type recordedCall struct {
	activityID string
	// step is a place in run.Steps.
	step       int
	atMostOnce bool
}

// lookUp reads what Temporal keeps of a run beside its history.
func (e *Engine) lookUp(ctx context.Context, uid string) (*workflowservice.DescribeWorkflowExecutionResponse, wire.Run, error) {
	if uid == "" {
		return nil, wire.Run{}, durabletype.ErrNotFound
	}
	description, err := e.client.DescribeWorkflow(ctx, uid, "")
	if err != nil {
		return nil, wire.Run{}, err
	}
	run, ours := summarise(description.RawResponse.GetWorkflowExecutionInfo())
	if !ours {
		return nil, run, durabletype.ErrNotFound
	}
	return description.RawResponse, run, nil
}

// read reads a run as it now is.
func (e *Engine) read(ctx context.Context, uid string) (*record, error) {
	live, summary, err := e.lookUp(ctx, uid)
	if err != nil {
		return nil, err
	}
	r := &record{run: summary, runID: live.GetWorkflowExecutionInfo().GetExecution().GetRunId()}
	if err := e.replay(ctx, r, ""); err != nil {
		return nil, err
	}
	r.finish(live)
	return r, nil
}

// replay fills r from the start of its round, through any later ones. With the ID of a message, it waits for that
// message and stops there.
func (e *Engine) replay(ctx context.Context, r *record, awaited string) error {
	for {
		events := e.client.GetWorkflowHistory(ctx, r.run.UID, r.runID, awaited != "", enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			if err == nil {
				err = r.apply(event)
			}
			if _, arrived := r.verdicts[awaited]; err != nil || arrived && awaited != "" {
				return err
			}
		}
		if r.continued == "" {
			return nil
		}
		r.runID = r.continued
	}
}

func (r *record) apply(event *historypb.HistoryEvent) error {
	at := instant(event.GetEventTime().AsTime())
	r.updatedAt = at
	switch a := event.Attributes.(type) {
	case *historypb.HistoryEvent_WorkflowExecutionStartedEventAttributes:
		return r.begin(a.WorkflowExecutionStartedEventAttributes)
	case *historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes:
		signal := a.WorkflowExecutionSignaledEventAttributes
		if m := (message{}); signal.SignalName == messageSignal && payloads.FromPayloads(signal.Input, &m) == nil {
			r.verdicts[m.ID] = r.mailbox.admit(m)
		}
	case *historypb.HistoryEvent_WorkflowPropertiesModifiedEventAttributes:
		if next := (snapshot{}); memoField(a.WorkflowPropertiesModifiedEventAttributes.UpsertedMemo, snapshotField, &next) {
			r.applySnapshot(next, at)
		}

	case *historypb.HistoryEvent_ActivityTaskScheduledEventAttributes:
		scheduled := a.ActivityTaskScheduledEventAttributes
		r.lastCall = scheduled.Input
		_, name, _ := strings.Cut(scheduled.ActivityId, " ")
		r.calls[event.EventId] = recordedCall{scheduled.ActivityId, len(r.run.Steps), scheduled.GetRetryPolicy().GetMaximumAttempts() == 1}
		r.run.Steps = append(r.run.Steps, wire.Step{Name: name, Kind: kindStep, Status: durabletype.Running, StartedAt: at})
	case *historypb.HistoryEvent_ActivityTaskCompletedEventAttributes:
		return r.answered(a.ActivityTaskCompletedEventAttributes, at)
	case *historypb.HistoryEvent_ActivityTaskCanceledEventAttributes:
		r.stopped(a.ActivityTaskCanceledEventAttributes.ScheduledEventId, false, at)
	case *historypb.HistoryEvent_ActivityTaskTimedOutEventAttributes:
		r.stopped(a.ActivityTaskTimedOutEventAttributes.ScheduledEventId, true, at)
	case *historypb.HistoryEvent_ActivityTaskFailedEventAttributes:
		r.stopped(a.ActivityTaskFailedEventAttributes.ScheduledEventId, true, at)

	case *historypb.HistoryEvent_WorkflowExecutionContinuedAsNewEventAttributes:
		r.continued = a.WorkflowExecutionContinuedAsNewEventAttributes.NewExecutionRunId
	case *historypb.HistoryEvent_WorkflowExecutionCompletedEventAttributes:
		r.ending = durabletype.Completed
		return payloads.FromPayloads(a.WorkflowExecutionCompletedEventAttributes.Result, &r.run.Result)
	case *historypb.HistoryEvent_WorkflowExecutionFailedEventAttributes:
		return r.fail(durabletype.Failed, a.WorkflowExecutionFailedEventAttributes.GetFailure().GetApplicationFailureInfo().GetDetails())
	case *historypb.HistoryEvent_WorkflowExecutionCanceledEventAttributes:
		return r.fail(durabletype.Cancelled, a.WorkflowExecutionCanceledEventAttributes.Details)
	case *historypb.HistoryEvent_WorkflowExecutionTerminatedEventAttributes:
		r.terminated(a.WorkflowExecutionTerminatedEventAttributes, at)
	case *historypb.HistoryEvent_WorkflowExecutionTimedOutEventAttributes:
		r.ending = durabletype.Failed
	}
	return nil
}

func (r *record) begin(started *historypb.WorkflowExecutionStartedEventAttributes) error {
	var input round
	err := payloads.FromPayloads(started.Input, &input)
	*r = record{
		run: r.run, runID: r.runID, updatedAt: r.updatedAt, snapshot: input.Snapshot, mailbox: input.Mailbox,
		verdicts: map[string]error{}, calls: map[int64]recordedCall{}, carried: input.State.Results,
	}
	r.run.Arguments, r.run.Steps, r.run.StepsTruncated = input.State.Run.Arguments, nil, started.ContinuedExecutionRunId != ""
	return err
}

func (r *record) applySnapshot(next snapshot, at time.Time) {
	if interrupted := next.Interrupted; interrupted != r.snapshot.Interrupted {
		// The memo is written after the clean-up's first call is scheduled, which came later.
		place := len(r.run.Steps)
		for id, call := range r.calls {
			place = min(place, call.step)
			call.step++
			r.calls[id] = call
		}
		r.run.Steps = slices.Insert(r.run.Steps, place, wire.Step{
			Name: interrupted.Name, Kind: interrupted.Kind, Status: durabletype.Cancelled,
			Error: next.Reader.cancellation(), StartedAt: at, EndedAt: at,
		})
	}
	r.snapshot, r.mailbox.Reader = next, next.Reader
}

// closeCall returns the step of a call that has just ended.
func (r *record) closeCall(scheduled int64, at time.Time) *wire.Step {
	step := &r.run.Steps[r.calls[scheduled].step]
	step.EndedAt = at
	delete(r.calls, scheduled)
	return step
}

func (r *record) answered(completed *historypb.ActivityTaskCompletedEventAttributes, at time.Time) error {
	var result struct {
		stepResult
		Reply json.RawMessage `json:"reply"`
	}
	if err := payloads.FromPayloads(completed.Result, &result); err != nil {
		return err
	}
	if result.Cancelled {
		r.stopped(completed.ScheduledEventId, false, at)
		return nil
	}
	step := r.closeCall(completed.ScheduledEventId, at)
	if step.Status, step.Result = durabletype.Completed, result.Reply; result.OtherPlan {
		step.Status = durabletype.Queued
	}
	return nil
}

func (r *record) stopped(scheduled int64, lost bool, at time.Time) {
	mayHaveRun := lost && r.calls[scheduled].atMostOnce
	step := r.closeCall(scheduled, at)
	step.Status, step.Error = durabletype.Cancelled, r.mailbox.Reader.cancellation()
	if mayHaveRun {
		step.Status, step.Error = durabletype.Failed, new(*durabletype.ErrMayHaveRun)
		step.Error.Step = step.Name
	}
}

func (r *record) fail(status durabletype.Status, details *commonpb.Payloads) error {
	var failure *durabletype.Error
	err := payloads.FromPayloads(details, &failure)
	r.ending, r.snapshot.Error = status, failure
	return err
}

// finish completes r.run. Only live says that a worker has taken a call: the history says so once the call is over.
func (r *record) finish(live *workflowservice.DescribeWorkflowExecutionResponse) {
	run := &r.run
	r.snapshot.describe(run)
	run.Cancel, run.WaitingOn, run.UpdatedAt, run.EndedAt = r.mailbox.Reader.Cancel, r.snapshot.WaitingOn, r.updatedAt, time.Time{}
	for _, stop := range []*wire.Cancellation{r.cancelBeforeTermination, run.Cancel} {
		if stop != nil {
			run.Interventions = append(run.Interventions, interventionOf(stop))
		}
	}
	for _, m := range r.mailbox.Unread {
		run.Signals = append(run.Signals, wire.Signal{Name: m.Name, Payload: m.Payload, SentBy: m.By, SentAt: m.At})
	}
	for _, call := range r.calls {
		for _, pending := range live.GetPendingActivities() {
			switch {
			case pending.ActivityId != call.activityID:
			case pending.State == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED:
				run.Steps[call.step].Status = durabletype.Queued
			default:
				run.Status, run.Executor = durabletype.Running, parseIdentity(pending.LastWorkerIdentity).ID
			}
		}
	}
	if r.ending != "" {
		end(run, r.ending, r.updatedAt)
	}
}
