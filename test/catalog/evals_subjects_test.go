package catalog_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestEvalOfAModelIsJudged(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{
			Cases: standin.Cases(5), Subjects: evalModel, Evaluators: []object{{"name": "llm_judge", "arguments": object{"model": "judge"}}},
		})
		s.Platform.AIInference.Intercept(standin.InferenceRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			model := decoded[struct{ Model string }](s, r.Content).Model
			switch about := func(answer string) bool { return strings.Contains(r.Prompt(), answer) }; {
			case model == "small":
				return next(r)
			case about("TASK 0"):
				return standin.JSON(http.StatusOK, object{"data": object{"response": `{"score": 0.9, "explanation": "Right."}`}})
			case about("TASK 1"):
				return standin.Completion("```json\n{\"score\": 0.2, \"failure_mode\": \"incomplete\"}\n```")
			case about("TASK 2"):
				return standin.Completion("It is hard to say.")
			case about("TASK 3") && model == "alibaba:qwen-max":
				return standin.JSON(http.StatusOK, object{"assistant_message": object{"content": `{"score": 1}`}})
			case about("TASK 3"):
				return standin.Detail(http.StatusBadGateway, "Rate limit exceeded")
			default:
				return standin.Detail(http.StatusInternalServerError, "broken")
			}
		})
		e.start()

		assert.EqualValues(s, 25, e.result().Metrics.Usage.TotalTokens)
		assert.Equal(s, []string{"passed", "failed", "review", "passed", "failed"}, e.tasks(5, "status"))
		assert.Equal(s, []string{"", "incomplete", "other", "", "other"}, e.tasks(5, "failure_mode"))
		assert.Equal(s, []string{"", "", "scorer", "", "scorer"}, e.tasks(5, "failure_stage"))
		assert.Len(s, s.Platform.AIInference.Calls(standin.InferenceRoute), 5+5+1)
		assert.Equal(s, []string{"run.completed /runs/L/experiments/R", "task.review /runs/L/experiments/R/tasks/c2"}, e.notices())
		assert.Empty(s, s.Platform.Runtimes.All())
	})
}

func TestEvalFailsWhenNoTaskGetsAnAnswer(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(2), Subjects: evalModel})
		s.Platform.AIInference.Answer(standin.InferenceRoute, standin.Detail(http.StatusNotFound, "no such model"))
		e.start()
		assert.Contains(s, s.UntilFailed(e.run, evals.CodeInfrastructure), "no such model")
		assert.Equal(s, "error", s.Platform.AIAgents.Notifications()[0].Level)
	})
}

func TestEvalLaunchSaysOnceThatItDidNotReproduce(t *testing.T) {
	subjects := []object{{"kind": "model", "ref": "small"}, {"kind": "model", "ref": "large"}}
	runs := []object{
		{"launch_id": "first", "experiment_id": "was-small", "metrics": object{"passed": 2, "total_cases": 3}},
		{"launch_id": "first", "experiment_id": "was-large", "metrics": object{"passed": 1, "total_cases": 3}},
	}
	t.Parallel()
	for baseline, told := range map[string]int{"own": 1, "published": 1, "none": 0} {
		t.Run(baseline, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(3), Subjects: subjects, Reproduces: "first"})
				switch baseline {
				case "own":
					e.evals.Set("launches/first", object{"runs": runs})
					e.evals.Set("experiments/was-small", object{"experiment": object{"subject": subjects[0]}})
					e.evals.Set("experiments/was-large", object{"experiment": object{"subject": subjects[1]}})
				case "published":
					e.evals.Set("public/evalsets/"+e.launch.Evalset+"/publication", object{"publication": object{"contents": object{
						"runs": runs, "experiment_to_subject": object{"was-small": "small", "was-large": "large"},
					}}})
				}
				e.start()
				for _, run := range e.launch.Runs {
					s.UntilEnded(run, wire.Completed)
				}

				assert.Equal(s, "completed", e.launchRecord().String("status"))
				assert.Contains(s, e.launchRecord().String("progress"), `"completed_cases":6`)
				assert.Len(s, e.notices(), 2+told)
				for _, notice := range s.Platform.AIAgents.Notifications() {
					if notice.Metadata["kind"] == "reproduction.failed" {
						assert.Equal(s, "large passed 3 tasks, and 1 before.", notice.Body)
					}
				}
			})
		})
	}
}

// evalTeam is a control plane whose executions are named after their goal, and say what the test has them say.
type evalTeam struct {
	mu     sync.Mutex
	traces map[string]string // by idempotency key
	events map[string][]any  // by execution
}

const (
	evalDelegate = "POST /orchestration/executions/delegate"
	evalCancel   = "POST /orchestration/executions/cancel"
	evalEvents   = "GET /orchestration/executions/{id}/events"
)

func newEvalTeam(s *stage, config object, cases int) (*evalStage, *evalTeam) {
	e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(cases), Config: config, Subjects: []object{{"kind": "team", "ref": "crew"}}})
	team := &evalTeam{traces: map[string]string{}, events: map[string][]any{}}
	s.Platform.AIAgents.Handle(evalDelegate, standin.Person, func(r *standin.Request) standin.Reply {
		var command struct {
			Command, IssuedAt, IdempotencyKey, Traceparent string
			Agent, Objective, Trace                        object
		}
		if broken := r.Decode(&command, "command", "issuedAt", "idempotencyKey", "traceparent"); broken != nil {
			return broken
		}
		if command.Agent["agentId"] != "crew" || command.Agent["protocol"] != "datalayer" || r.URL.Query().Get("account_uid") != "account" {
			return r.Violation("it names no team of the account's")
		}
		team.mu.Lock()
		defer team.mu.Unlock()
		if team.traces[command.IdempotencyKey] == "" {
			team.traces[command.IdempotencyKey] = command.Traceparent
		}
		return standin.JSON(http.StatusOK, object{"execution": object{
			"executionId": command.Objective["goal"], "trace": object{"traceparent": team.traces[command.IdempotencyKey]},
		}})
	})
	s.Platform.AIAgents.Handle(evalEvents, standin.Person, func(r *standin.Request) standin.Reply {
		team.mu.Lock()
		defer team.mu.Unlock()
		return standin.EventStream(team.events[r.PathValue("id")]...)
	})
	s.Platform.AIAgents.Handle(evalCancel, standin.Person, func(*standin.Request) standin.Reply { return standin.JSON(http.StatusOK, object{}) })
	return e, team
}

func (team *evalTeam) say(execution, attempt string, event object) {
	team.mu.Lock()
	defer team.mu.Unlock()
	event["executionId"], event["attemptId"] = execution, attempt
	team.events[execution] = append(team.events[execution], event)
}

func (team *evalTeam) answer(execution, attempt, text string) {
	team.say(execution, attempt, object{"type": "execution.artifact_registered", "artifact": object{"artifactId": text}, "data": object{"text": text}})
}

func (e *evalStage) cancelledExecutions() (ids []string) {
	for _, r := range e.Platform.AIAgents.Calls(evalCancel) {
		ids = append(ids, decoded[struct{ ExecutionID string }](e, r.Content).ExecutionID)
	}
	return ids
}

func TestEvalOfATeamFindsItsExecutionsAgainAfterACrash(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e, team := newEvalTeam(s, nil, 2)
		e.start()
		s.Eventually("both tasks are delegated", func() bool { return strings.Join(e.tasks(2, "execution_uid"), ",") == "task 0,task 1" })
		s.Crash()
		team.answer("task 0", "lost", "WRONG")
		team.answer("task 0", "second", "TASK 0")
		team.say("task 0", "second", object{"type": "execution.state_changed", "state": "completed"})
		team.say("task 1", "first", object{"type": "execution.state_changed", "state": "failed", "error": object{"code": "worker_rejected"}})

		assert.Contains(s, e.result().Metrics.CaseResults[1].Explanation, "worker_rejected")
		assert.Equal(s, []string{"passed", "failed"}, e.tasks(2, "status"))
		traces := e.tasks(2, "trace_uid")
		require.Len(s, team.traces, 2)
		assert.Equal(s, traces[0], strings.Split(team.traces[e.run+":c0"], "-")[1])
		assert.NotEqual(s, traces[0], traces[1])
		assert.Empty(s, e.cancelledExecutions())
	})
}

func TestEvalOfATeamCancelsWhatItStopsWaitingFor(t *testing.T) {
	t.Parallel()
	t.Run("when the run is cancelled", func(t *testing.T) {
		onOneEngine(t, func(s *stage) {
			e, _ := newEvalTeam(s, object{"concurrency": 2}, 3)
			var unanswered atomic.Bool
			// The second delegation is taken, and its answer never arrives.
			s.Platform.AIAgents.Intercept(evalDelegate, func(r *standin.Request, next standin.Route) standin.Reply {
				if reply := next(r); !strings.Contains(string(r.Content), "task 1") || !unanswered.CompareAndSwap(false, true) {
					return reply
				}
				return evalHang
			})
			e.start()
			s.Eventually("two tasks are delegated", func() bool { return unanswered.Load() && e.tasks(1, "execution_uid")[0] != "" })
			_, err := s.Cancel(e.run)
			require.NoError(s, err)
			s.UntilEnded(e.run, wire.Cancelled)
			assert.ElementsMatch(s, []string{"task 0", "task 1"}, e.cancelledExecutions())
		})
	})
	t.Run("when its time is up", func(t *testing.T) {
		onOneEngine(t, func(s *stage) {
			e, _ := newEvalTeam(s, object{"time_reservation": 0.002}, 1)
			e.start()
			s.UntilEnded(e.run, wire.Failed)
			assert.Equal(s, []string{"timeout"}, e.tasks(1, "failure_mode"))
			assert.Equal(s, []string{"task 0"}, e.cancelledExecutions())
		})
	})
}
