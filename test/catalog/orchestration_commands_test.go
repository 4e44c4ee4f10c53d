package catalog_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestOrchestrationSteersAWorkerOnce(t *testing.T) {
	onBindings(t, []agents.Binding{agents.A2AHybrid, agents.ACP, agents.ACPNoLoad}, func(o *orchestra, binding agents.Binding) {
		gate := make(chan struct{})
		w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Say(<-job.Steers)
			return job.Hold(gate)
		})
		w.Extended.Store(binding != agents.ACPNoLoad)
		d := o.accept(agents.NewExecution(w.Agent))
		key := o.control.Receive(d.Record, execution.CommandSteer, "Skip the header.") // before there is a worker to tell
		assert.Equal(o, key, d.start().untilNoted("steerDelivered").Data["steerDelivered"])
		d.until(execution.Running)
		close(gate)
		d.ends(execution.Completed)
		d.assertStory(plainSuccess)
		assert.Equal(o, "Skip the header.", d.answer())
		assert.Empty(o, w.Jobs()[0].Steers)
	})
}

func TestOrchestrationRecordsACommandThatTheWorkerCannotTake(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		gate := make(chan struct{})
		d := o.delegate(agents.NewExecution(o.newWorker(agents.A2Av1, working(gate)).Agent))
		d.until(execution.Running)
		d.command(execution.CommandSteer, "Skip the header.")
		d.command(execution.CommandPause, "")
		assert.True(o, d.untilNoted("pauseDelivered").Error.Has(execution.UnsupportedOperation))
		assert.True(o, d.untilNoted("steerDelivered").Error.Has(execution.UnsupportedOperation))
		close(gate)
		d.ends(execution.Completed)
	})
}

// paused returns an execution that has paused at checkpoint-1, whose worker completes any later job.
func (o *orchestra) paused(binding agents.Binding) (*delegated, *agents.Worker) {
	w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
		if job.Number == 1 {
			return working(nil)(job)
		}
		job.Say("Resumed.")
		// Long enough for the old pause to be delivered again, if it were going to be.
		brief := make(chan struct{})
		time.AfterFunc(4*orchestraTick, func() { close(brief) })
		return job.Hold(brief)
	})
	w.Extended.Store(true)
	d := o.delegate(agents.NewExecution(w.Agent))
	d.until(execution.Running)
	d.command(execution.CommandResume, "too-early")
	d.command(execution.CommandPause, "")
	d.until(execution.Paused)
	d.parked(1, "reconcile")
	return d, w
}

func TestOrchestrationPausesWithNoSlotAndResumesAfterARestart(t *testing.T) {
	t.Parallel()
	for _, binding := range bothProtocols {
		t.Run(string(binding), func(t *testing.T) {
			onEachEngine(t, func(s *stage) {
				o := newOrchestra(s)
				d, w := o.paused(binding)
				o.Crash()
				o.control.Receive(d.Record, execution.CommandResume, "") // with no signal
				d.ends(execution.Completed)
				d.assertStory("assign [received] start [started] pause [checkpointed] [received] resume [started] complete [completed]")

				attempts, resumed := d.attempts(), w.Jobs()[1]
				assert.False(o, attempts[0].Lost())
				assert.NotNil(o, attempts[0].EndedAt)
				assert.NotNil(o, attempts[0].Usage)
				assert.EqualValues(o, "checkpoint-1", attempts[1].ResumedFrom)
				assert.Equal(o, object{"checkpointId": "checkpoint-1"}, resumed.Meta["checkpoint"])
				assert.Equal(o, o.control.Account, resumed.Meta["execution"].(object)["accountUid"])
				assert.Contains(o, resumed.Prompt, "do not start over")
				assert.Empty(o, d.noted("reattached"))
				assert.Len(o, d.noted("pauseDelivered"), 1)
			})
		})
	}
}

func TestOrchestrationStaysPausedWhenTheWorkerCannotResume(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		d, w := o.paused(binding)
		w.Extended.Store(false)
		d.command(execution.CommandResume, "")
		d.untilNoted("resumeRefused")
		looks := len(o.Invocations(d.id))
		o.Eventually("the store is read again", func() bool { return len(o.Invocations(d.id)) > looks+2 })
		assert.Len(o, d.faults(execution.UnsupportedOperation), 1)
		assert.Equal(o, execution.Paused, d.now().Status)

		d.command(execution.CommandTerminate, "Enough.")
		d.ends(execution.Terminated)
		assert.Len(o, w.Jobs(), 1)
		o.assertReleased()
	})
}

func TestOrchestrationPassesACheckpointOnWhenAResumeNeverArrives(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d, w := o.paused(agents.ACP)
		w.Down.Store(true)
		d.command(execution.CommandResume, "checkpoint-0")
		d.fails(execution.LeaseExpired)
		d.assertMoves("assign start pause fail")
		attempts := d.attempts()
		require.Len(o, attempts, 4, "the paused attempt does not count against the two retries")
		for _, attempt := range attempts[1:] {
			assert.EqualValues(o, "checkpoint-0", attempt.ResumedFrom)
		}
	})
}

func TestOrchestrationCancelStopsTheWorker(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, working(nil))

		// ai-agents moves the execution and then cancels its run.
		d := o.delegate(agents.NewExecution(w.Agent))
		d.until(execution.Running)
		_, err := d.Observe(o.Context(), store.Change{Message: "Never mind."}, execution.Cancel)
		require.NoError(o, err)
		_, _ = o.Cancel(d.id) // the run may have read the store and ended
		d.ends(execution.Cancelled)
		o.untilStopped(w.Jobs()[0])
		assert.Empty(o, d.faults(execution.InvalidTransition))

		// An operator cancels the run alone.
		d = o.delegate(agents.NewExecution(w.Agent))
		child := o.accept(agents.NewChild(d.Execution(), w.Agent))
		d.until(execution.Running)
		_, err = o.Cancel(d.id)
		require.NoError(o, err)
		assert.Contains(o, d.ends(execution.Cancelled).StatusMessage, "no longer wanted")
		o.untilStopped(w.Jobs()[1])
		assert.Equal(o, execution.Cancelled, child.now().Status)
		o.assertReleased()
	})
}

func TestOrchestrationFailsAtItsDeadline(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.A2Av1, working(nil))
		for allowance := 500 * time.Millisecond; len(w.Jobs()) == 0; allowance *= 2 {
			e := agents.NewExecution(w.Agent)
			e.Policy.Deadline = new(execution.Now().Add(allowance))
			o.delegate(e).fails(execution.DeadlineExceeded)
		}
		o.untilStopped(w.Jobs()[0])
		exchanges := o.Platform.IAM.Calls("POST /oauth/task-grants/{uid}/token")
		assert.False(o, decoded[struct{ Until time.Time }](o, exchanges[len(exchanges)-1].Content).Until.After(time.Now()), "the token outlives the deadline")
	})
}

// untilAsked waits until the person has the approval, and returns the uid of its run.
func (d *delegated) untilAsked() string {
	d.until(execution.Waiting)
	uid := d.noted("taskUid")[0].Data["taskUid"].(string)
	d.UntilWaiting(uid, "await_decision")
	return uid
}

func TestOrchestrationPutsAPermissionRequestToThePerson(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		o := newOrchestra(s)
		w := o.newWorker(agents.ACP, asking)
		for i, approved := range []bool{true, false} {
			d := o.delegate(agents.NewExecution(w.Agent))
			uid := d.untilAsked()
			asked := o.Platform.AIAgents.Approvals()[i]
			assert.Equal(o, []any{person, uid, "delete_file", object{"path": "data.csv"}}, []any{asked.User, asked.TaskID, asked.ToolName, asked.ToolArgs})
			waiting := d.eventsWhere(func(event execution.Event) bool { return event.Moved(execution.Wait) })[0]
			row, _ := o.task(uid)
			assert.EqualValues(o, row.String("approval_uid"), waiting.ApprovalUID)
			assert.Regexp(o, "^apr_", waiting.ApprovalUID)

			require.NoError(o, o.Signal(uid, approval.Input.Name, object{"approved": approved, "decided_by": person}))
			d.ends(execution.Completed)
			d.assertMoves("assign start wait resume complete")
			assert.Equal(o, map[bool]string{true: "got allow-once", false: "got reject-once"}[approved], d.answer())
			assert.Equal(o, !approved, len(d.faults(execution.ApprovalDenied)) == 1)
		}
	})
}

func TestOrchestrationRefusesAPermissionThatCannotBeAsked(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		o.Platform.AIAgents.Answer("POST /tool-approvals", standin.Detail(http.StatusForbidden, "no"))
		d := o.delegate(agents.NewExecution(o.newWorker(agents.ACP, asking).Agent))
		d.ends(execution.Completed)
		assert.Equal(o, "got reject-once", d.answer())
		assert.Len(o, d.faults(execution.ApprovalDenied), 1)
	})
}

func TestOrchestrationWithdrawsAnApprovalThatNobodyWaitsFor(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.ACP, asking)
		cancelled := o.delegate(agents.NewExecution(w.Agent))
		uid := cancelled.untilAsked()
		cancelled.command(execution.CommandCancel, "")
		cancelled.ends(execution.Cancelled)
		o.UntilEnded(uid, wire.Cancelled)

		e := agents.NewExecution(w.Agent)
		e.Recovery.RetryPolicy.MaxRetries = 0
		lost := o.delegate(e)
		uid = lost.untilAsked()
		o.Crash()
		lost.fails(execution.LeaseExpired)
		o.UntilEnded(uid, wire.Cancelled)
	})
}

func TestOrchestrationWaitsOnA2AInputWithNoApproval(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d := o.delegate(agents.NewExecution(o.newWorker(agents.A2Av03, func(job *agents.Job) agents.Outcome {
			job.NeedInput()
			return agents.Completes
		}).Agent))
		d.until(execution.Waiting)
		assert.EqualValues(o, "Which one?", d.now().StatusMessage)
		d.command(execution.CommandCancel, "")
		d.ends(execution.Cancelled)
		d.assertMoves("assign start wait cancel")
		assert.Empty(o, o.Platform.AIAgents.Approvals())
	})
}
