package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

var (
	evalEquals = []object{{"name": "equals"}}
	evalModel  = []object{{"kind": "model", "ref": "small"}}
)

// evalStage is a stage with a launch on it.
type evalStage struct {
	*stage
	evals  *standin.Evals
	launch standin.BenchmarkLaunch
	// run is the launch's first.
	run string
}

func newEvalStage(s *stage, b standin.Benchmark) *evalStage {
	e := &evalStage{stage: s, evals: s.Platform.AddEvals()}
	e.relaunch(b)
	return e
}

func (e *evalStage) relaunch(b standin.Benchmark) {
	if b.Evaluators == nil {
		b.Evaluators = evalEquals
	}
	e.launch = e.evals.Launch(b)
	e.run = e.launch.Runs[0]
}

func (e *evalStage) start() {
	for _, run := range e.launch.Runs {
		_, err := e.TryStart("ai-agents", evals.Name, run, object{"user_uid": person})
		require.NoError(e, err)
	}
}

func (e *evalStage) result() evals.Result {
	e.Helper()
	return decoded[evals.Result](e, e.UntilEnded(e.run, wire.Completed).Result)
}

func (e *evalStage) runRecord() solr.Doc { return e.evals.Record("eval_runs", standin.DocID(e.run)) }
func (e *evalStage) launchRecord() solr.Doc {
	return e.evals.Record("eval_launches", standin.DocID(e.launch.UID))
}

// tasks is one field of the first n tasks.
func (e *evalStage) tasks(n int, field string) (values []string) {
	for i := range n {
		values = append(values, e.evals.Task(e.run, i).String(field))
	}
	return values
}

// notices is each notification as its kind and its link.
func (e *evalStage) notices() (sent []string) {
	for _, notice := range e.Platform.AIAgents.Notifications() {
		assert.Equal(e, person, notice.UserUID)
		link := strings.NewReplacer(e.launch.UID, "L", e.run, "R").Replace(fmt.Sprint(notice.Metadata["link"]))
		sent = append(sent, fmt.Sprint(notice.Metadata["kind"], " ", link))
	}
	return sent
}

// evalHang holds a request open until its caller goes away.
var evalHang = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

// onPrompt answers the agent's requests for one prompt in the test's own way. A nil reply leaves it to the agent.
func (e *evalStage) onPrompt(prompt string, answer standin.Route) {
	e.Platform.Ingress.Intercept(standin.AgentRoute, func(r *standin.Request, next standin.Route) standin.Reply {
		if r.Prompt() == prompt && r.PathValue("agent") == standin.AgentSpec {
			if reply := answer(r); reply != nil {
				return reply
			}
		}
		return next(r)
	})
}

func (e *evalStage) loseSandbox(r *standin.Request) standin.Reply {
	e.Platform.Runtimes.Edit(r.PathValue("runtime"), func(runtime *standin.Runtime) { runtime.Gone = true })
	return evalHang
}

func TestEvalSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, func(s *stage) play {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(2), Evalset: object{"dataset_ref": object{"source_uid": "source"}}})
		return play{
			UID: e.run, Caller: "ai-agents", Workflow: evals.Name, Arguments: object{"user_uid": person},
			Check: func(run wire.Run) {
				assert.Equal(s, string(run.Status), e.runRecord().String("status"))
				assert.Equal(s, string(run.Status), e.launchRecord().String("status"))
				for i := range 2 {
					s.atMostOnce(run, "a task was asked", e.evals.Asked()[fmt.Sprint("task ", i)])
					assert.Contains(s, []string{"", "passed", "cancelled"}, e.evals.Task(e.run, i).String("status"))
					s.holdsNoSecret("a task", string(s.encode(e.evals.Task(e.run, i).Fields)))
				}
				assert.LessOrEqual(s, len(s.Platform.Runtimes.All()), 2)
				assert.LessOrEqual(s, len(e.evals.Attachments()), 2)
				assert.LessOrEqual(s, len(s.Platform.Spacer.Items()), 2)
				s.atMostOnce(run, "the person was told", len(e.notices()))
			},
		}
	})
}

func TestEvalOfAnAgentKeepsEveryTaskWithItsEvidence(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		cases := standin.Cases(3)
		cases[1]["expected_output"], cases[1]["metadata"] = object{"rows": 3}, object{"category": "tables", "priority": 2}
		cases[2]["evaluators"] = []object{{"name": "contains", "arguments": object{"substring": "task"}}}
		e := newEvalStage(s, standin.Benchmark{
			Cases: cases, ReportEvaluators: []object{{"name": "pass-rate-threshold"}}, Config: object{"concurrency": 2, "git": object{}},
			Evalset: object{"dataset_ref": object{"source_uid": "source", "revision_uid": "revision"}},
		})
		e.start()

		result := e.result()
		assert.Equal(s, evals.Progress{Total: 3, Completed: 3, Failed: 1, Cost: 0.75}, result.Progress)
		assert.Equal(s, evals.Summary{}, result.Summary)
		assert.InDelta(s, 0.6667, result.Metrics.PassRate, 0)
		assert.Equal(s, "1 of 2 cases passed", result.Metrics.EvaluatorResults[0].Summary)
		assert.Equal(s, []string{"passed", "failed", "passed"}, e.tasks(3, "status"))

		task := e.evals.Task(e.run, 1)
		for field, want := range map[string]string{"output": "TASK 1", "category": "tables", "difficulty": "2", "launch_uid": e.launch.UID, "owner_uid": "account"} {
			assert.Equal(s, want, task.String(field))
		}
		assert.Contains(s, task.String("trajectory"), "shout")
		require.NotEmpty(s, task.String("sandbox_snapshot_uid"))
		notebooks := map[string]standin.Item{}
		for _, item := range s.Platform.Spacer.Items() {
			notebooks[item.UID] = item
		}
		assert.Len(s, notebooks, 3)
		evidence := notebooks[task.String("notebook_uid")]
		assert.Equal(s, []string{person, "space-benchmarks"}, []string{evidence.Owner, evidence.Space})
		assert.Contains(s, evidence.Content, "TASK 1")
		assert.Contains(s, evidence.Content, task.String("sandbox_snapshot_uid"))

		run := e.runRecord()
		assert.JSONEq(s, string(s.encode(result.Metrics)), run.String("metrics"))
		assert.InDelta(s, 0.75, solr.Value[float64](run, "cost_credits"), 0)
		assert.Positive(s, solr.Value[int64](run, "elapsed_ms"))
		assert.Contains(s, run.String("summary"), `"origin":"cli"`)
		assert.JSONEq(s, run.String("progress"), e.launchRecord().String("progress"))
		assert.Equal(s, []string{"run.completed /runs/L/experiments/R"}, e.notices())

		var names []string
		for _, runtime := range s.Platform.Runtimes.All() {
			names = append(names, runtime.GivenName)
			assert.True(s, runtime.Gone)
			assert.Contains(s, e.evals.Attachments(), object{
				"uid": runtime.ContentAttachmentUIDs[0], "sandbox_uid": strings.TrimPrefix(runtime.Name, "runtime-"), "revision_uid": "revision", "mode": "ro",
			})
		}
		assert.ElementsMatch(s, []string{"benchmark-" + e.run + "-slot-0", "benchmark-" + e.run + "-slot-1"}, names)
	})
}

func TestEvalResumesInTheMiddleOfItsTasks(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(4), Config: object{"slots": 1}})
		var askedOne, snapshotTaken atomic.Bool
		e.onPrompt("task 1", func(*standin.Request) standin.Reply {
			if askedOne.CompareAndSwap(false, true) {
				return evalHang
			}
			return nil
		})
		s.Platform.Runtimes.Intercept(standin.SnapshotRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			reply := next(r)
			if strings.Contains(string(r.Content), e.run+"-c2") && snapshotTaken.CompareAndSwap(false, true) {
				return evalHang
			}
			return reply
		})
		e.start()

		s.Eventually("a task is being asked", askedOne.Load)
		s.Eventually("watchers see it", func() bool {
			return strings.Contains(e.launchRecord().String("progress"), `"running_cases":1,"completed_cases":1`)
		})
		assert.Equal(s, "running", e.runRecord().String("status"))
		s.Crash()
		s.Eventually("a task is answered and not yet graded", snapshotTaken.Load)
		s.Platform.IAM.ExpireTokens()
		s.Crash()

		assert.Equal(s, 4, e.result().Metrics.Passed)
		assert.Equal(s, map[string]int{"task 0": 1, "task 1": 2, "task 2": 1, "task 3": 1}, e.evals.Asked())
		assert.Len(s, s.Platform.Runtimes.Calls(standin.SnapshotRoute), 4)
		assert.NotContains(s, e.tasks(4, "sandbox_snapshot_uid"), "")
		assert.Len(s, s.Platform.Runtimes.All(), 1)
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestEvalCancelledInTheMiddleKeepsWhatItGraded(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(3), Config: object{"slots": 1}})
		e.onPrompt("task 1", func(*standin.Request) standin.Reply { return evalHang })
		e.start()
		s.Eventually("the second task is asked", func() bool { return e.evals.Asked()["task 1"] == 1 })
		_, err := s.Cancel(e.run)
		require.NoError(s, err)

		s.UntilEnded(e.run, wire.Cancelled)
		assert.Equal(s, []string{"passed", "cancelled", "cancelled"}, e.tasks(3, "status"))
		assert.Contains(s, e.runRecord().String("metrics"), `"total_cases":1,"passed":1`)
		assert.Equal(s, "cancelled", e.launchRecord().String("status"))
		assert.Empty(s, s.Platform.Runtimes.Running())
		assert.Empty(s, e.notices())
	})
}

func TestEvalStopsWhenItsRecordSaysCancelled(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1)})
		_, err := e.evals.Solr.Records("eval_runs").Update(s.Context(), standin.DocID(e.run), solr.Fields{"status": "cancelled"}, solr.MustExist)
		require.NoError(s, err)
		e.start()
		s.UntilEnded(e.run, wire.Cancelled)
		assert.Empty(s, s.Platform.Runtimes.All())
	})
}

func TestEvalThatHasEndedIsNotRunAgainUnderAnotherUID(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1), Subjects: evalModel})
		e.start()
		e.result()
		version := e.runRecord().Version

		s.UntilFailed(s.Start("ai-agents", evals.Name, object{"user_uid": person, "run_id": e.run}), evals.CodeAlreadyEnded)
		assert.Equal(s, version, e.runRecord().Version)
		assert.Len(s, e.notices(), 1)
	})
}

func TestEvalIsBlockedByItsBudget(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(4), Config: object{"slots": 1, "budget": 9}, Run: object{"budget_limit": 0.5}})
		e.start()

		result := e.result()
		assert.Equal(s, evals.Progress{Total: 4, Completed: 2, Blocked: 2, Cost: 0.5}, result.Progress)
		assert.Equal(s, []string{"passed", "passed", "blocked", "blocked"}, e.tasks(4, "status"))
		for _, record := range []solr.Doc{e.runRecord(), e.launchRecord()} {
			assert.Equal(s, "blocked budget_reached", record.String("status")+" "+record.String("blocked_reason"))
		}
		assert.Equal(s, []string{"budget.reached /runs/L/experiments/R"}, e.notices())
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestEvalWithNoComputeIsBlocked(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(2), Config: object{"time_reservation": 0.005}})
		s.Platform.Runtimes.OnLaunch(func(runtime *standin.Runtime) { runtime.Starting = true })
		e.start()

		assert.Equal(s, evals.ReasonNoCompute, e.result().BlockedReason)
		assert.Equal(s, []string{"blocked", "blocked"}, e.tasks(2, "status"))
		assert.Equal(s, "no_compute", e.launchRecord().String("blocked_reason"))
		assert.Equal(s, []string{"run.blocked /runs/L/experiments/R"}, e.notices())
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestEvalGoesOnWithTheSlotsThatAreLeft(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(6), Config: object{"slots": 3}})
		s.Platform.Runtimes.AnswerNext("POST /runtimes", 1, standin.Detail(http.StatusPaymentRequired, "no credits"))
		e.onPrompt("task 0", e.loseSandbox)
		e.start()

		assert.Equal(s, 5, e.result().Metrics.Passed)
		assert.Equal(s, "infrastructure", e.evals.Task(e.run, 0).String("failure_stage"))
		assert.Equal(s, 1, e.evals.Asked()["task 0"])
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestEvalFailsWhenItsLastSandboxDies(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(3), Config: object{"slots": 1}})
		// Runtimes still lists it.
		e.onPrompt("task 1", func(*standin.Request) standin.Reply {
			s.Platform.Ingress.Answer("GET /health", standin.Hangup())
			return standin.Hangup()
		})
		e.start()

		s.UntilFailed(e.run, evals.CodeInfrastructure)
		assert.Equal(s, []string{"", "infrastructure", "infrastructure"}, e.tasks(3, "failure_stage"))
		assert.Zero(s, e.evals.Asked()["task 2"])
		assert.Contains(s, e.runRecord().String("summary"), `"stage":"infrastructure"`)
		assert.Equal(s, "failed", e.launchRecord().String("status"))
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestEvalRecordsHowAnAgentFailedATask(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(5), Config: object{"slots": 1, "retention": "none"}})
		s.Platform.Ingress.Intercept(standin.AgentRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			key := r.Header.Get("Authorization")
			if reply, ok := map[string]standin.Reply{
				"task 1": standin.Detail(http.StatusInternalServerError, "refused "+key),
				"task 2": standin.JSON(http.StatusOK, object{"error": "no model for " + key}),
				"task 3": standin.EventStream(object{"delta": key + strings.Repeat("é", 200<<10)}, "[DONE]"),
			}[r.Prompt()]; ok {
				return reply
			}
			return next(r)
		})
		e.start()

		assert.Equal(s, 2, e.result().Metrics.Passed)
		for i, kind := range []string{"runtime_http_error", "runtime_agent_unavailable"} {
			assert.Equal(s, kind, decoded[evals.FailureCause](s, []byte(e.evals.Task(e.run, i+1).String("failure_cause"))).Type)
		}
		assert.True(s, strings.HasSuffix(e.evals.Task(e.run, 3).String("output"), "é\n[cut at 256 KiB]"))
		for i := range 5 {
			assert.Equal(s, 1, e.evals.Asked()[fmt.Sprint("task ", i)])
			s.holdsNoSecret("a task", string(s.encode(e.evals.Task(e.run, i).Fields)))
		}
		assert.Empty(s, s.Platform.Runtimes.Calls(standin.SnapshotRoute))
	})
}

func TestEvalGivesUpOnASlowAgentAndCountsTheSandboxsTime(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1), Config: object{"request_timeout_seconds": 0.1}})
		s.Platform.Ingress.Answer(standin.AgentRoute, evalHang)
		e.start()

		s.UntilFailed(e.run, evals.CodeInfrastructure)
		assert.Equal(s, []string{"timeout"}, e.tasks(1, "failure_mode"))
		assert.Positive(s, solr.Value[float64](e.runRecord(), "cost_credits"))
	})
}

func TestEvalWaitsOutSolrAndAsksNothingTwice(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(2), Config: object{"slots": 1}})
		e.onPrompt("task 0", func(*standin.Request) standin.Reply {
			s.Platform.Solr.AnswerNext(standin.SolrRoute, 6, standin.Detail(http.StatusInternalServerError, "down"))
			return nil
		})
		s.Platform.AIAgents.Answer("POST /notifications", standin.Detail(http.StatusInternalServerError, "down"))
		s.Platform.Spacer.AnswerNext("POST /notebooks", 1, standin.Detail(http.StatusInternalServerError, "down"))
		e.start()

		assert.Equal(s, []string{"1 of 2 tasks have no evidence notebook: Spacer did not take them"}, e.result().Summary.Notes)
		assert.Equal(s, map[string]int{"task 0": 1, "task 1": 1}, e.evals.Asked())
		assert.Equal(s, "completed", e.runRecord().String("status"))
	})
}

func TestEvalSaysWhatItsDeploymentLacks(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = func(settings *workflows.Settings) {
			settings.Platform.SpacerURL, settings.Platform.AIInferenceURL = "", ""
		}
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1), Evaluators: []object{{"name": "llm-judge"}}})
		e.start()
		result := e.result()
		assert.Contains(s, result.Summary.Notes[0], "DATALAYER_SPACER_URL")
		assert.Contains(s, result.Metrics.CaseResults[0].Explanation, "DATALAYER_AI_INFERENCE_URL")

		e.relaunch(standin.Benchmark{Cases: standin.Cases(1), Subjects: evalModel})
		e.start()
		assert.Contains(s, s.UntilFailed(e.run, catalog.CodeNotConfigured), "DATALAYER_AI_INFERENCE_URL")
		assert.Contains(s, e.runRecord().String("summary"), `"stage":"resolve_definition"`)
	})
}

func TestEvalWithoutSolrIsRefused(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		_, err := s.TryStart("ai-agents", evals.Name, newUID(), object{"user_uid": person})
		require.ErrorContains(s, err, "DATALAYER_SOLR_ZK_HOST")
	})
}

func TestEvalRunsOnlyTheVersionThatItPinned(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Subjects: evalModel, Evalset: object{"version": 1, "cases": standin.Cases(2)}})
		e.evals.Set("evalsets/"+e.launch.Evalset+"/versions/1", nil)
		e.start()
		assert.Equal(s, 2, e.result().Progress.Completed, "the current version is the pinned one")

		e.relaunch(standin.Benchmark{Subjects: evalModel})
		e.evals.Set("evalsets/"+e.launch.Evalset+"/versions/1", nil)
		e.start()
		assert.Contains(s, s.UntilFailed(e.run, evals.CodeBadDefinition), "no longer kept")
	})
}
