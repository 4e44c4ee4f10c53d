package lines

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// Member is a run's side of its lines, for one round.
type Member struct {
	Lines
	// Ctx never ends.
	Ctx workflow.Context
	// SleepUntil is how the run waits.
	SleepUntil func(done func() bool)
}

// Await joins a line, and reports whether the run became its first before until, unless that is zero, and before giveUp.
func (m Member) Await(key string, until time.Time, giveUp func() bool) (first bool) {
	info := workflow.GetInfo(m.Ctx)
	ctx, cancel := workflow.WithCancel(m.Ctx)
	defer cancel()
	// A local activity, since the run's history is read as its steps.
	local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: callTimeout, RetryPolicy: untilDone})
	m.SleepUntil(workflow.ExecuteLocalActivity(local, m.Join, info.TaskQueueName, key, info.WorkflowExecution.ID).IsReady)

	late := func() bool { return false }
	if !until.IsZero() {
		// Even a run whose time is up gives the line a moment to answer.
		late = workflow.NewTimer(ctx, max(until.Sub(workflow.Now(ctx)), time.Second)).IsReady
	}
	grants := workflow.GetSignalChannel(ctx, grantSignal)
	for !first && !late() && !giveUp() {
		m.SleepUntil(func() bool { return grants.Len() > 0 || late() || giveUp() })
		for granted := ""; grants.ReceiveAsync(&granted); {
			first = first || granted == key
		}
	}
	return first
}

// Leave takes the run out of a line, if it is in it.
func (m Member) Leave(key string) {
	leave := move{UID: workflow.GetInfo(m.Ctx).WorkflowExecution.ID, Leave: true}
	m.SleepUntil(workflow.SignalExternalWorkflow(m.Ctx, workflowID(key), "", moveSignal, leave).IsReady)
}
