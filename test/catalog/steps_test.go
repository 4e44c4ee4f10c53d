package catalog_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

type probeArguments struct {
	Word string `json:"word,omitempty"`
}

type probeStep = catalog.Step[probeArguments]

var nudge = catalog.Signal[int]{Name: "nudge"}

// probe adds a workflow of the given steps to the catalog, and starts it.
func (s *stage) probe(steps ...probeStep) string {
	s.Entries = append(s.Entries, catalog.Workflow[probeArguments]{
		Name: "Probe", Queue: approval.Queue, Heartbeat: time.Minute, AwaitsChildren: true, Signals: []catalog.AnySignal{nudge}, Steps: steps,
	}.Entry())
	return s.Start(gateway, "Probe", object{"word": "kept"})
}

func answering(answer func(call *catalog.Call) (catalog.Answer, error)) catalog.StepFunc[probeArguments] {
	return func(_ context.Context, call *catalog.Call, _ probeArguments) (catalog.Answer, error) {
		return answer(call)
	}
}

var doNothing = answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Done(nil) })

func (s *stage) invoked(uid string) string {
	var names []string
	for _, in := range s.Invocations(uid) {
		names = append(names, in.Step)
	}
	return strings.Join(names, " ")
}

func TestWhatAStepAnswersDecidesWhichStepsFollow(t *testing.T) {
	for name, test := range map[string]struct {
		step    probeStep
		invoked string
		code    string
	}{
		"value": {probeStep{Run: doNothing}, "first next clean end", ""},
		"finish": {probeStep{Run: answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Finish(1) })},
			"first clean end", ""},
		"refusal": {probeStep{Run: answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Refuse("NO", "\xff") })},
			"first clean handle end", "NO"},
		"error": {probeStep{Run: answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Fail(errors.New("flaky")) })},
			"first first first clean handle end", catalog.CodeStepFailed},
		"error at most once": {probeStep{AtMostOnce: true, Run: answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Fail(errors.New("flaky")) })},
			"first clean handle end", catalog.CodeStepFailed},
		"panic": {probeStep{Run: answering(func(*catalog.Call) (catalog.Answer, error) { panic("bug") })},
			"first clean handle end", catalog.CodePanic},
		"too large": {probeStep{Run: answering(func(*catalog.Call) (catalog.Answer, error) { return catalog.Done(make([]byte, catalog.MaxValueBytes)) })},
			"first clean handle end", catalog.CodeInvalid},
		"timeout": {probeStep{Timeout: time.Millisecond, Run: func(ctx context.Context, _ *catalog.Call, _ probeArguments) (catalog.Answer, error) {
			<-ctx.Done()
			return catalog.Fail(ctx.Err())
		}}, "first first first clean handle end", catalog.CodeTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			onEachEngine(t, func(s *stage) {
				first := test.step
				first.Name, first.Retry = "first", catalog.Retry{Attempts: 3, Delay: time.Millisecond}
				uid := s.probe(first,
					probeStep{Name: "next", Run: doNothing},
					probeStep{Name: "clean", Run: doNothing, When: catalog.Always},
					probeStep{Name: "handle", Run: doNothing, When: catalog.OnFailure},
					probeStep{Name: "end", When: catalog.Ending, Run: answering(func(*catalog.Call) (catalog.Answer, error) {
						return catalog.Refuse("LATE", "too late to matter")
					})},
				)
				if test.code == "" {
					s.UntilEnded(uid, wire.Completed)
				} else {
					s.UntilFailed(uid, test.code)
					run := s.Describe(uid)
					assert.Equal(s, "first", run.Error.Step)
					assert.Equal(s, wire.Failed, run.Steps[0].Status)
					assert.Equal(s, strings.Count(test.invoked, "first"), run.Steps[0].Attempts)
				}
				assert.Equal(s, test.invoked, s.invoked(uid))
			})
		})
	}
}

func TestALongStepResumesFromWhatItSaved(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		saved := make(chan struct{})
		uid := s.probe(probeStep{Name: "long", Retry: catalog.Retry{Delay: time.Millisecond}, Run: func(ctx context.Context, call *catalog.Call, _ probeArguments) (catalog.Answer, error) {
			done, err := catalog.StateOf[[]string](call)
			if err == nil && len(done) < 2 {
				err = call.Save(ctx, append(done, []string{"before the crash", "before the error"}[len(done)]))
			}
			switch {
			case err != nil:
				return catalog.Fail(err)
			case len(done) == 0:
				close(saved)
				<-ctx.Done()
				return catalog.Fail(ctx.Err())
			case len(done) == 1:
				return catalog.Fail(errors.New("flaky"))
			default:
				return catalog.Result(done)
			}
		}})
		<-saved
		s.Crash()
		assert.JSONEq(s, `["before the crash","before the error"]`, string(s.UntilEnded(uid, wire.Completed).Result))
	})
}

func TestALongPollingRunContinuesAsNewAndLosesNothing(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.HistoryLimit = 7
		first := catalog.StepValue[time.Time]{Step: "first"}
		uid := s.probe(
			probeStep{Name: first.Step, Run: answering(func(call *catalog.Call) (catalog.Answer, error) { return first.Done(call.StartedAt) })},
			probeStep{Name: "sum", Run: answering(func(call *catalog.Call) (catalog.Answer, error) {
				seen, stateErr := catalog.StateOf[[]int](call)
				next, nudged, nudgeErr := nudge.Received(call)
				startedAt, firstErr := first.Get(call)
				if err := errors.Join(stateErr, nudgeErr, firstErr); err != nil || !startedAt.Equal(call.StartedAt) {
					return catalog.Refuse("LOST", "%v, started at %s and then %s", err, startedAt, call.StartedAt)
				}
				if nudged {
					seen = append(seen, next)
				}
				if len(seen) == 20 {
					return catalog.Result(seen)
				}
				return catalog.Await(catalog.Wait{Signals: []string{nudge.Name}, For: 5 * time.Millisecond, State: seen})
			})},
		)
		var sent []int
		for i := range 20 {
			require.NoError(s, s.Signal(uid, nudge.Name, i))
			sent = append(sent, i)
		}
		run := s.UntilEnded(uid, wire.Completed)
		assert.Equal(s, sent, decoded[[]int](s, run.Result))
		assert.JSONEq(s, `{"word":"kept"}`, string(run.Arguments))
		assert.Equal(s, 1, strings.Count(s.invoked(uid), "first"))
		assert.False(s, slices.ContainsFunc(run.Steps, func(step wire.Step) bool { return step.Name == "first" }), "the history was never cut")
	})
}

func TestAStepReachesOtherRunsOncePerKey(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uid := s.probe(probeStep{Name: "reach", Run: func(ctx context.Context, call *catalog.Call, _ probeArguments) (catalog.Answer, error) {
			decided, cancelled := call.UID+":decided", call.UID+":cancelled"
			for _, child := range []string{decided, decided, cancelled} {
				_, err := call.Runs.Start(ctx, approval.Name, child, nil)
				assert.NoError(s, err)
			}
			yes := object{"approved": true}
			assert.NoError(s, call.Runs.Signal(ctx, decided, "input", yes, "key"))
			assert.NoError(s, call.Runs.Signal(ctx, decided, "input", yes, "key"))
			assert.ErrorIs(s, call.Runs.Signal(ctx, decided, "input", yes, "another key"), durabletype.ErrEnded)
			assert.NoError(s, call.Runs.Cancel(ctx, cancelled, "enough"))
			_, err := call.Runs.Describe(ctx, "absent")
			assert.ErrorIs(s, err, durabletype.ErrNotFound)
			_, err = call.Runs.Start(ctx, sandbox.Name, decided, nil)
			assert.True(s, catalog.IsFinal(err), err)
			_, err = call.Runs.Start(ctx, approval.Name, call.UID+":bad", object{"timeout": -1})
			assert.True(s, catalog.IsFinal(err), err)
			return catalog.Done(nil)
		}})
		s.UntilEnded(uid, wire.Completed)
		s.UntilEnded(uid+":decided", wire.Completed)
		s.UntilEnded(uid+":cancelled", wire.Cancelled)
	})
}

func TestABadStartNamesItsCauseAndStoresNothing(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		refused := func(s *stage, workflow string, arguments any, cause string) {
			_, err := s.TryStart(gateway, workflow, newUID(), arguments)
			assert.Equal(s, http.StatusUnprocessableEntity, statusOf(err), cause)
			assert.ErrorContains(s, err, cause)
		}
		refused(s, "Unknown", nil, approval.Name)
		refused(s, approval.Name, []int{1}, "arguments: must be a JSON object")
		refused(s, approval.Name, object{"expires_at": "03/04/2027"}, "arguments.expires_at")
		refused(s, approval.Name, object{"user_uid": 7}, "arguments.user_uid must be a string")
		refused(s, notebook.Name, object{"runtime_name": "r", "code": " \n"}, "arguments.code is required")
		refused(s, notebook.Name, object{"code": "1"}, "arguments.runtime_name")
		refused(s, sandbox.Name, object{"environment": 3}, "arguments.environment")
		refused(s, sandbox.Name, object{"credits_limit": -1}, "arguments.credits_limit")
		refused(s, contents.Name, nil, "arguments.operation_uid")
		refused(s, agent.Name, nil, "arguments.user_uid")
		refused(s, agent.ScheduledName, object{"user_uid": person, "notebook_uid": "n"}, "arguments.run_uid")

		bare := newStage(t, s.cluster)
		bare.Configure = withNoPlatform
		bare.Replica()
		refused(bare, sandbox.Name, nil, "DATALAYER_RUNTIMES_URL")
		refused(bare, notebook.Name, object{"code": "1"}, "--jupyter-url")

		page, err := s.Backend().List(s.Context(), api.ListRequest{Limit: 1})
		require.NoError(s, err)
		assert.Empty(s, page.Items)
	})
}

func TestTheCatalogIsPublished(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		operations, err := s.Backend().Operations(s.Context())
		require.NoError(s, err)
		assert.NotEmpty(s, operations.CatalogVersion)
		published, queues := map[string]string{}, map[string]bool{}
		for _, workflow := range operations.Catalog {
			published[workflow.Name], queues[workflow.Queue] = workflow.Queue+": "+strings.Join(workflow.Steps, " "), true
			assert.NotEmpty(s, decoded[struct{ Properties object }](s, workflow.Arguments).Properties, workflow.Name)
			assert.Len(s, workflow.SignalPayloads, len(workflow.Signals))
			assert.Contains(s, workflows.Queues(), workflow.Queue)
		}
		assert.Len(s, published, 10)
		assert.Len(s, queues, 8)
		assert.Subset(s, published, map[string]string{
			"NotebookRunWorkflow":          "notebook: resolve_session_sandbox execute write_outputs project_task",
			"SandboxWorkflow":              "sandbox: reserve launch await_expiry terminate project_task",
			"ContentsOperationWorkflow":    "contents: claim_operation run_operation mirror_state project_task",
			"ApprovalWorkflow":             "approval: request_approval await_decision project_task",
			"AgentRunWorkflow":             "agent: mint_run_credential launch_compute await_agent release_compute project_task",
			"ScheduledNotebookRunWorkflow": "agent: mint_run_credential launch_compute run_notebook release_compute report_schedule_run",
		})
	})
}

func TestARunThatCleanedUpAfterItsFailureIsNotRetried(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid := s.Start(gateway, sandbox.Name, object{"environment": "typo"})
		s.UntilFailed(uid, sandbox.CodeLaunchFailed)
		assert.Equal(s, http.StatusConflict, statusOf(s.Backend().(api.Repairer).Retry(s.Context(), api.RunRequest{UID: uid})))
	})
}
