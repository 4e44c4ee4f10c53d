package temporal

import (
	"context"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
)

// briefStep is how long a step runs before its run's history is followed. Most have answered by then.
const briefStep = time.Second

// keepAlive beats as seldom as the timeout allows, since Temporal Cloud bills each heartbeat and each must carry the
// whole state: Temporal keeps only the last. It goes on after a cancel, since the run waits for the step to return.
func (a *attempt) keepAlive(ctx context.Context, info activity.Info) {
	every := info.HeartbeatTimeout / 3
	go a.awaitCancel(ctx, info, min(every, briefStep))
	for wait := every; pause(ctx, wait); {
		if wait = every; a.beat(ctx) != nil {
			wait = min(every, time.Second)
		}
	}
}

func (a *attempt) beat(ctx context.Context) error { return a.record(ctx, func(*progress) {}) }

// awaitCancel beats as soon as the history shows a cancel or the run's end, because a heartbeat's answer is how a
// step hears of those. Reading a history is not billed. If it fails, the step hears at its next regular beat.
func (a *attempt) awaitCancel(ctx context.Context, info activity.Info, after time.Duration) {
	for pause(ctx, after) {
		run := info.WorkflowExecution
		events := a.engine.client.GetWorkflowHistory(ctx, run.ID, run.RunID, true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		var err error
		for err == nil && events.HasNext() {
			event, failed := events.Next()
			if err = failed; event.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED {
				_ = a.beat(ctx)
			}
		}
		if err == nil {
			_ = a.beat(ctx)
			return
		}
		after = info.HeartbeatTimeout / 3
	}
}
