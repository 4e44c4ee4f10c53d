// Package heartbeat decides when a running activity beats. Temporal Cloud bills each heartbeat, and each must carry
// the step's whole state, since Temporal keeps only the last.
package heartbeat

import (
	"context"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/datalayer/datalayer-durable/internal/async"
)

// briefStep is how long a step runs before its run's history is followed. Most have answered by then.
const briefStep = time.Second

// Keep calls beat until ctx ends: as seldom as the activity's timeout allows, and at once when its run is cancelled or
// ends, because a heartbeat's answer is how a step hears of those.
func Keep(ctx context.Context, temporal client.Client, info activity.Info, beat func() error) {
	every := info.HeartbeatTimeout / 3
	go func() {
		// While the history can't be read, the step hears at its next regular beat.
		for wait := min(every, briefStep); async.Sleep(ctx, wait); wait = every {
			if follow(ctx, temporal, info, beat) == nil {
				return
			}
		}
	}()
	for wait := every; async.Sleep(ctx, wait); {
		if wait = every; beat() != nil {
			wait = min(every, time.Second)
		}
	}
}

// follow long-polls the run's history until the run ends.
func follow(ctx context.Context, temporal client.Client, info activity.Info, beat func() error) error {
	run := info.WorkflowExecution
	events := temporal.GetWorkflowHistory(ctx, run.ID, run.RunID, true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return err
		}
		if event.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED {
			if err := beat(); err != nil {
				return err
			}
		}
	}
	return beat()
}
