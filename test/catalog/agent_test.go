package catalog_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const outcomeRoute = "POST /schedules/runs/{uid}/outcome"

func (s *stage) untilReleased(uid string) {
	s.Helper()
	s.UntilEnded(uid+":compute", wire.Completed)
	assert.Empty(s, s.Platform.Runtimes.Running())
}

func TestAnAgentsSandboxIsAChildThatIsReadyBeforeTheWait(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		s.Platform.Runtimes.OnLaunch(func(r *standin.Runtime) { r.Starting = true })
		uid := s.Start(scheduler, agent.Name, object{"user_uid": person, "agent_spec_id": "analyst", "credits_limit": 2})
		s.UntilWaiting(uid, "launch_compute")
		child := s.UntilWaiting(uid+":compute", "await_expiry")
		assert.Equal(s, catalog.StartedByRun(uid), child.StartedBy)
		assert.False(s, waitsIn(s.Describe(uid), "await_agent"))

		runtime := s.Platform.Runtimes.All()[0]
		assert.Equal(s, []any{person, "analyst", 2.0}, []any{runtime.Owner, runtime.AgentSpecID, runtime.CreditsLimit})
		s.Platform.Runtimes.Edit(runtime.Name, func(r *standin.Runtime) { r.Starting = false })
		s.UntilWaiting(uid, "await_agent")

		require.NoError(s, s.Signal(uid, "agent_done", object{"error": "out of ideas"}))
		assert.Equal(s, http.StatusConflict, statusOf(s.Signal(uid, "agent_done", nil)))
		assert.Equal(s, "out of ideas", s.UntilFailed(uid, agent.CodeAgentFailed))
		s.untilReleased(uid)
		_, projected := s.task(uid + ":compute")
		assert.False(s, projected, "the child is no task of its own")
	})
}

func TestAnAgentRunDoesNotOutliveItsSandbox(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.Start(scheduler, agent.Name, object{"user_uid": person})
		s.UntilWaiting(uid, "await_agent")
		require.NoError(s, s.Signal(uid+":compute", "expiry", nil))
		s.UntilFailed(uid, sandbox.CodeLost)

		assert.Contains(s, s.UntilFailed(s.Start(scheduler, agent.Name, object{"user_uid": person, "environment": "typo"}), sandbox.CodeLaunchFailed), `"typo"`)
	})
}

func TestAnAgentThatNeverEndsTimesOut(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.Start(scheduler, agent.Name, object{"user_uid": person, "timeout": 0.001})
		s.UntilFailed(uid, catalog.CodeTimeout)
		s.untilReleased(uid)
	})
}

func (s *stage) schedule() string {
	return s.Start(scheduler, agent.ScheduledName, object{"user_uid": person, "run_uid": "run/1", "notebook_uid": "notebook-1"})
}

func TestAScheduledNotebookStopsAtTheCellThatRaises(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseJupyter()
		s.addNotebook("notebook-1", "base = 20\nbase += 1", " ", "base * 2", "1 / 0", "print('never')")
		uid := s.schedule()
		assert.Equal(s, "code cell 3 failed: ZeroDivisionError: division by zero", s.UntilFailed(uid, agent.CodeCellFailed))
		s.untilReleased(uid)

		outcome, _ := s.Platform.Scheduler.Outcome("run/1")
		assert.False(s, outcome.Success)
		executed, err := jupyter.ParseNotebook(outcome.ExecutedNotebook)
		require.NoError(s, err)
		assert.Contains(s, string(executed.Cells[3]["outputs"]), `"42"`)
		assert.Contains(s, string(executed.Cells[4]["outputs"]), "ZeroDivisionError")
		assert.JSONEq(s, "[]", string(executed.Cells[5]["outputs"]))
		assert.Equal(s, person, s.Platform.Scheduler.Calls(outcomeRoute)[0].User)
	})
}

func TestAnOutcomeIsKeptUntilTheSchedulerTakesIt(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseJupyter()
		s.addNotebook("notebook-1", "1")
		s.Configure = func(settings *workflows.Settings) { settings.Platform.SchedulerURL = "" }
		uid := s.schedule()
		s.UntilWaiting(uid, "report_schedule_run")
		s.untilReleased(uid)

		s.Configure = nil
		s.Platform.Scheduler.AnswerNext(outcomeRoute, 1, standin.Detail(http.StatusNotFound, "not deployed yet"))
		s.StartWorker().stop()
		assert.JSONEq(s, `{"run_uid":"run/1","cells":1,"truncated":false}`, string(s.UntilEnded(uid, wire.Completed).Result))
		outcome, _ := s.Platform.Scheduler.Outcome("run/1")
		assert.True(s, outcome.Success)
	})
}

func TestWithNoSpacerTheOutcomeSaysSoAndNothingIsLaunched(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = func(settings *workflows.Settings) { settings.Platform.SpacerURL = "" }
		s.UntilFailed(s.schedule(), catalog.CodeNotConfigured)
		outcome, _ := s.Platform.Scheduler.Outcome("run/1")
		assert.Contains(s, outcome.Error, "DATALAYER_SPACER_URL")
		assert.Empty(s, s.Platform.Runtimes.All())
	})
}
