package catalog_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

const (
	launchRoute = "POST /runtimes"
	deleteRoute = "DELETE /runtimes/{name}"
	pauseRoute  = "POST /runtimes/{name}/pause"
	resumeRoute = "POST /runtimes/{name}/resume"
)

func (s *stage) runningSandbox(caller string) string {
	uid := s.Start(caller, sandbox.Name, object{"user_uid": person})
	s.UntilWaiting(uid, "await_expiry")
	return uid
}

func TestASandboxEndsAtItsTimer(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uid := s.Start("ai-agents", sandbox.Name, object{
			"user_uid": person, "ttl_seconds": "0.25", "environment": " " + standin.Environment, "from": "snapshot-1", "parent_reservation_uid": "tree-1",
		})
		run := s.UntilEnded(uid, wire.Completed)
		runtime := s.Platform.Runtimes.All()[0]
		assert.True(s, runtime.Gone)
		assert.Equal(s, "ttl", runtime.Reason)
		assert.InDelta(s, 0.25*standin.BurningRate, runtime.CreditsLimit, 1e-9)
		assert.Equal(s, []string{"snapshot-1", "tree-1"}, []string{runtime.From, runtime.ParentReservationUID})
		assert.Equal(s, runtime.Name, decoded[sandbox.Ended](s, run.Result).RuntimeName)
		assert.GreaterOrEqual(s, run.EndedAt.Sub(run.CreatedAt).Seconds(), 0.25)
	})
}

func TestASandboxPausesAndResumes(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uid := s.runningSandbox("ai-agents")
		assert.Equal(s, http.StatusUnprocessableEntity, statusOf(s.Signal(uid, "pause", object{"checkpoint_mode": "deep"})))
		// The pause lands but its answer is lost, and the first resumes come while it is still under way.
		s.Platform.Runtimes.Intercept(pauseRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			s.Platform.Runtimes.Intercept(pauseRoute, nil)
			next(r)
			return standin.Hangup()
		})
		s.Platform.Runtimes.AnswerNext(resumeRoute, 2, standin.Detail(http.StatusConflict, "still pausing"))

		require.NoError(s, s.Signal(uid, "pause", object{"checkpoint_mode": "Light"}))
		s.Eventually("the pause is confirmed", func() bool { return len(s.Platform.Runtimes.Calls(pauseRoute)) == 2 })
		assert.True(s, s.Platform.Runtimes.All()[0].Paused)
		require.NoError(s, s.Signal(uid, "pause", nil))
		require.NoError(s, s.Signal(uid, "resume", nil))
		s.Eventually("it resumes", func() bool { return !s.Platform.Runtimes.All()[0].Paused })
		assert.Len(s, s.Platform.Runtimes.Calls(pauseRoute), 2)
		assert.Contains(s, string(s.Platform.Runtimes.Calls(resumeRoute)[2].Content), `"checkpoint_mode":"light"`)

		require.NoError(s, s.Signal(uid, "pause", nil))
		require.NoError(s, s.Signal(uid, "expiry", object{"reason": "done"}))
		s.UntilEnded(uid, wire.Completed)
		runtime := s.Platform.Runtimes.All()[0]
		assert.True(s, runtime.Paused && runtime.Gone)
		assert.Equal(s, "done", runtime.Reason)
	})
}

func TestAResumeUndoesAPauseWhoseAnswerWasLost(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.runningSandbox("ai-agents")
		s.Platform.Runtimes.Intercept(pauseRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			next(r)
			return standin.Hangup()
		})
		require.NoError(s, s.Signal(uid, "pause", nil))
		s.Eventually("it pauses", func() bool { return s.Platform.Runtimes.All()[0].Paused })
		require.NoError(s, s.Signal(uid, "resume", nil))
		s.Eventually("it resumes", func() bool { return !s.Platform.Runtimes.All()[0].Paused })
	})
}

func TestARefusedPauseLeavesTheSandboxRunning(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.runningSandbox("ai-agents")
		s.Platform.Runtimes.Answer(pauseRoute, standin.Detail(http.StatusBadRequest, "this provider cannot pause"))
		require.NoError(s, s.Signal(uid, "pause", nil))
		s.Eventually("the person is told", func() bool { return len(s.Platform.AIAgents.Notifications()) == 2 })
		assert.Contains(s, s.Platform.AIAgents.Notifications()[1].Body, "this provider cannot pause")
		assert.Len(s, s.Platform.Runtimes.Running(), 1)
	})
}

func TestALaunchWhoseAnswerIsLostIsFoundAndNotRepeated(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		namesake := s.Platform.Runtimes.Add(person, "mine")
		s.Platform.Runtimes.Intercept(launchRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			next(r)
			return standin.Detail(http.StatusGatewayTimeout, "upstream timed out")
		})
		s.UntilEnded(s.Start("ai-agents", sandbox.Name, object{"user_uid": person, "given_name": "mine", "ttl_seconds": 0.001}), wire.Completed)
		assert.Len(s, s.Platform.Runtimes.Calls(launchRoute), 1)
		assert.Equal(s, []standin.Runtime{namesake}, s.Platform.Runtimes.Running())
	})
}

func TestALaunchThatLandsAfterACrashAndACancelIsStillStopped(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		land := make(chan struct{})
		s.Platform.Runtimes.Intercept(launchRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			select {
			case <-land:
			case <-s.Context().Done():
			}
			return next(r)
		})
		uid := s.Start("ai-agents", sandbox.Name, object{"user_uid": person})
		s.Eventually("the launch is sent", func() bool { return len(s.Platform.Runtimes.Calls(launchRoute)) == 1 })
		s.worker.crash()
		_, err := s.Cancel(uid)
		require.NoError(s, err)
		s.StartWorker()
		s.Eventually("it is looked for in vain", func() bool { return len(s.Platform.Runtimes.Calls("GET /runtimes")) > 1 })
		close(land)

		s.UntilEnded(uid, wire.Cancelled)
		require.Len(s, s.Platform.Runtimes.All(), 1)
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestOnlyALaunchThatDidNothingIsTriedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		first standin.Reply
		code  string
	}{
		"no capacity":   {standin.Detail(http.StatusServiceUnavailable, "no capacity"), ""},
		"success false": {standin.JSON(http.StatusOK, object{"success": false, "runtime": object{"reason": "no credits"}}), sandbox.CodeLaunchFailed},
		"no answer":     {standin.Hangup(), catalog.CodeMayHaveRun},
	} {
		t.Run(name, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				s.Platform.Runtimes.AnswerNext(launchRoute, 1, test.first)
				uid := s.Start("ai-agents", sandbox.Name, object{"ttl_seconds": 0.001})
				if test.code == "" {
					s.UntilEnded(uid, wire.Completed)
					assert.Len(s, s.Platform.Runtimes.All(), 1)
					return
				}
				s.UntilFailed(uid, test.code)
				assert.Len(s, s.Platform.Runtimes.Calls(launchRoute), 1)
			})
		})
	}
}

func TestASandboxIsStoppedDespiteAnOutageAndAnExpiredGrant(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.runningSandbox(gateway)
		s.Platform.IAM.ExpireGrants()
		// An ingress with no Runtimes behind it answers 404 too, which must not pass for "already gone".
		s.Platform.Runtimes.AnswerNext(deleteRoute, 1, http.NotFoundHandler())
		require.NoError(s, s.Signal(uid, "expiry", nil))
		s.UntilEnded(uid, wire.Completed)
		assert.Empty(s, s.Platform.Runtimes.Running())
		assert.Equal(s, person, s.Platform.Runtimes.Calls(deleteRoute)[1].User)
	})
}

// loseLaunch has the next launch land with no answer, and then calls after.
func (s *stage) loseLaunch(after func()) {
	s.Platform.Runtimes.Intercept(launchRoute, func(r *standin.Request, next standin.Route) standin.Reply {
		next(r)
		after()
		return standin.Hangup()
	})
}

func TestALostLaunchIsFoundAndStoppedAfterAnIngress404OrAnEndedGrant(t *testing.T) {
	for name, trouble := range map[string]func(s *stage){
		"ingress": func(s *stage) { s.Platform.Runtimes.AnswerNext("GET /runtimes", 1, http.NotFoundHandler()) },
		"grant":   func(s *stage) { s.Platform.IAM.ExpireGrants() },
	} {
		t.Run(name, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				s.loseLaunch(func() { trouble(s) })
				s.UntilEnded(s.Start(gateway, sandbox.Name, object{"user_uid": person, "ttl_seconds": 0.001}), wire.Completed)
				assert.Len(s, s.Platform.Runtimes.All(), 1)
				assert.Empty(s, s.Platform.Runtimes.Running())
			})
		})
	}
}

func TestAForkNeitherUsesNorRevokesItsSourcesGrant(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		source := s.runningSandbox(gateway)
		_, err := s.Backend().(api.Repairer).Fork(s.Context(), api.ForkRequest{Origin: api.Origin{Caller: "operator"}, UID: source, NewUID: "fork", Step: "reserve"})
		require.NoError(s, err)
		s.UntilWaiting("fork", "await_expiry")
		require.NoError(s, s.Signal("fork", "expiry", nil))
		s.UntilEnded("fork", wire.Completed)

		grants, launches := s.Platform.IAM.Grants(), s.Platform.Runtimes.Calls(launchRoute)
		require.Len(s, grants, 1)
		require.Len(s, launches, 2)
		assert.Equal(s, []string{grants[0].UID, ""}, []string{launches[0].Grant, launches[1].Grant})
		assert.False(s, grants[0].Revoked, "the source still needs it")
	})
}
