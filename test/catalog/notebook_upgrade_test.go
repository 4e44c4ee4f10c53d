package catalog_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// firstReleaseResult is a cell's result as the first release recorded it.
const firstReleaseResult = `{"kernel_id":"k","status":"ok","execution_count":1,
	"outputs":[{"output_type":"stream","name":"stdout","text":"earlier\n"}],"truncated":false,"written":false}`

// asFirstReleased gives the notebook workflows the steps of the first release, and the values that those recorded.
// hold comes before each step, and answers for it if it fails.
func (s *stage) asFirstReleased(hold func(ctx context.Context, call *catalog.Call) error) func(*process) {
	values := map[string]any{"await_kernel": 1500 * time.Microsecond, "execute": json.RawMessage(firstReleaseResult), "check_notebook": nil}
	edit := func(steps []catalog.StepInfo) []catalog.StepInfo {
		steps = slices.DeleteFunc(steps, func(step catalog.StepInfo) bool { return step.Name == "release_kernel" || step.Name == "keep_outputs" })
		for i, step := range steps {
			steps[i].Retry = catalog.Retry{Delay: 200 * time.Millisecond, MaxDelay: 500 * time.Millisecond}
			steps[i].Run = func(ctx context.Context, call *catalog.Call) (catalog.Answer, error) {
				if err := hold(ctx, call); err != nil {
					return catalog.NotAttempted(err)
				}
				if value, ok := values[step.Name]; ok {
					return catalog.Done(value)
				}
				answer, err := step.Run(ctx, call)
				if running := s.Platform.Runtimes.Running(); step.Name == "launch_compute" && answer.Value != nil {
					answer.Value = running[slices.IndexFunc(running, func(r standin.Runtime) bool { return strings.Contains(r.GivenName, call.UID) })].Name
				}
				return answer, err
			}
		}
		return steps
	}
	return func(p *process) {
		withSteps(notebook.Name, edit)(p)
		withSteps(agent.ScheduledName, edit)(p)
	}
}

// upgrade has later workers run today's steps. The library takes other steps only from another version.
func (s *stage) upgrade() {
	s.Build = nil
	if _, replays := s.cluster.(libraryCluster); replays {
		s.Build = func(p *process) { p.version = "2" }
	}
}

func (s *stage) untilCalled(uid, step string) {
	s.Eventually(step+" is called", func() bool {
		return slices.ContainsFunc(s.Invocations(uid), func(in stepcall.Invocation) bool { return in.Step == step })
	})
}

func TestOpenCellRunsOfTheFirstReleaseCarryOn(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Build = s.asFirstReleased(func(_ context.Context, call *catalog.Call) error {
			if strings.Contains(string(call.Arguments), "held in "+call.Step) {
				return errors.New("held")
			}
			return nil
		})
		runtime, sent := s.session(), s.newEffect()
		start := func(step string) string {
			uid := s.runCell(runtime, sent.code+"\nprint('now') # held in "+step, nil)
			s.untilCalled(uid, step)
			return uid
		}
		unsent, unwritten, unshown, cancelled := start("execute"), start("write_outputs"), start("project_task"), start("write_outputs")
		s.worker.stop()
		_, err := s.Cancel(cancelled)
		require.NoError(s, err)
		s.upgrade()
		s.StartWorker()

		assert.Equal(s, "now\n", textOf(s.cellResult(unsent).Outputs))
		assert.Equal(s, "earlier\n", textOf(s.cellResult(unwritten).Outputs))
		assert.Equal(s, "earlier\n", textOf(s.cellResult(unshown).Outputs))
		assert.Equal(s, "earlier\n", textOf(decoded[notebook.Result](s, s.UntilEnded(cancelled, wire.Cancelled).Result).Outputs))
		assert.Equal(s, 1, sent.count())
	})
}

func holdWhileSending(ctx context.Context, call *catalog.Call) error {
	if call.Step == "execute" || call.Step == "run_notebook" {
		<-ctx.Done()
	}
	return ctx.Err()
}

func TestCodeThatTheFirstReleaseMayHaveSentIsNotSentAgain(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Build = s.asFirstReleased(holdWhileSending)
		runtime, sent := s.session(), s.newEffect()
		s.addNotebook("notebook-1", sent.code)
		cell, scheduled := s.runCell(runtime, sent.code, nil), s.schedule()
		s.untilCalled(cell, "execute")
		s.untilCalled(scheduled, "run_notebook")
		s.upgrade()
		s.Crash()

		s.UntilFailed(cell, catalog.CodeMayHaveRun)
		s.UntilFailed(scheduled, catalog.CodeMayHaveRun)
		assert.Zero(s, sent.count())
	})
}

// On Temporal a worker calls no step of a run that was planned with other steps.
func TestAScheduledNotebookThatPassesThroughTheFirstReleaseIsNotSentAgain(t *testing.T) {
	t.Parallel()
	s := newStage(t, newLibraryCluster(rig.Postgres(t)))
	s.Platform.UseJupyter()
	sent := s.newEffect()
	s.addNotebook("notebook-1", sent.code)
	s.Platform.Runtimes.OnLaunch(func(r *standin.Runtime) { r.Starting = true })
	uid := s.schedule()
	s.UntilWaiting(uid, "launch_compute")
	s.UntilWaiting(uid+":compute", "await_expiry")
	s.worker.stop()

	s.Platform.Runtimes.Edit(s.Platform.Runtimes.All()[0].Name, func(r *standin.Runtime) { r.Starting = false })
	first := s.asFirstReleased(holdWhileSending)
	s.Build = func(p *process) { first(p); p.version = "1" }
	s.StartWorker()
	s.untilCalled(uid, "run_notebook")
	s.upgrade()
	s.Crash()
	s.UntilFailed(uid, catalog.CodeMayHaveRun)
	assert.Zero(s, sent.count())
}

func TestTheFirstReleaseCannotGoOnWithANotebookThatThisOneHasLaunchedOrBegun(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseJupyter()
		s.addNotebook("notebook-1", "1")
		uid := s.schedule()
		s.UntilEnded(uid, wire.Completed)
		run, err := s.client().Describe(s.Context(), uid)
		require.NoError(s, err)
		replies := map[string][]stepcall.Reply{}
		for _, step := range run.Steps {
			if step.Kind == "step" {
				replies[step.Name] = append(replies[step.Name], decoded[stepcall.Reply](s, step.Result))
			}
		}
		launched, unfinished := replies["launch_compute"][len(replies["launch_compute"])-1], replies["run_notebook"][0]
		assert.Error(s, json.Unmarshal(launched.Value, new(string)), "it reads a string before it sends any code")
		require.True(s, unfinished.Again)
		assert.NotNil(s, unfinished.Failure, "it knows no Again, and takes a reply with no failure for the step's success")
		shown := s.Describe(uid).Steps
		assert.Equal(s, 1, shown[slices.IndexFunc(shown, func(step wire.Step) bool { return step.Name == "run_notebook" })].Attempts, "to us it is no failure")
	})
}
