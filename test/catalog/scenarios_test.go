package catalog_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestAnApprovalSurvivesEveryBoundary(t *testing.T)   { survivesEveryBoundary(t, approvalScenario) }
func TestASandboxSurvivesEveryBoundary(t *testing.T)     { survivesEveryBoundary(t, sandboxScenario) }
func TestANotebookRunSurvivesEveryBoundary(t *testing.T) { survivesEveryBoundary(t, notebookScenario) }
func TestAContentsMirrorSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, contentsScenario)
}
func TestAnAgentRunSurvivesEveryBoundary(t *testing.T) { survivesEveryBoundary(t, agentScenario) }
func TestAScheduledRunSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, scheduledScenario)
}

func approvalScenario(s *stage) play {
	s.Platform.UseSolr()
	return play{
		Caller: gateway, Workflow: approval.Name, Arguments: object{"user_uid": person, "tool": "delete_cell"},
		Drive: s.signalOnce("await_decision", "input", object{"approved": true}),
		Check: func(run wire.Run) {
			s.taskAgrees(run)
			assert.LessOrEqual(s, len(s.Platform.AIAgents.Approvals()), 1)
			if run.Status == wire.Completed {
				assert.JSONEq(s, `{"approved":true,"decision":"approved"}`, string(run.Result))
			}
		},
	}
}

func sandboxScenario(s *stage) play {
	s.Platform.UseSolr()
	return play{
		Caller: "ai-agents", Workflow: sandbox.Name, Arguments: object{"user_uid": person},
		Drive: s.signalOnce("await_expiry", "expiry", nil),
		Check: s.launchedAtMostOnce,
	}
}

func agentScenario(s *stage) play {
	s.Platform.UseSolr()
	return play{
		Caller: scheduler, Workflow: agent.Name, Arguments: object{"user_uid": person, "agent_spec_id": "analyst"},
		Drive: s.signalOnce("await_agent", "agent_done", object{"result": 7}),
		Check: s.launchedAtMostOnce,
	}
}

func notebookScenario(s *stage) play {
	s.Platform.UseSolr()
	runtime, effect := s.session(), s.newEffect()
	s.addNotebook("notebook-1", effect.code)
	return play{
		Caller: gateway, Workflow: notebook.Name,
		Arguments: object{"user_uid": person, "runtime_name": runtime.Name, "code": effect.code, "notebook_uid": "notebook-1", "cell_id": "cell-0"},
		Check: func(run wire.Run) {
			s.taskAgrees(run)
			s.atMostOnce(run, "the cell ran", effect.count())
			s.atMostOnce(run, "the outputs were written", len(s.Platform.Spacer.Calls("PUT /notebooks/{uid}/model")))
		},
	}
}

func scheduledScenario(s *stage) play {
	s.Platform.UseSolr()
	s.Platform.UseJupyter()
	effect := s.newEffect()
	s.addNotebook("notebook-1", effect.code)
	return play{
		Caller: scheduler, Workflow: agent.ScheduledName, Arguments: object{"user_uid": person, "run_uid": "run-1", "notebook_uid": "notebook-1"},
		Check: func(run wire.Run) {
			s.launchedAtMostOnce(run)
			s.atMostOnce(run, "the notebook ran", effect.count())
			outcome, reported := s.Platform.Scheduler.Outcome("run-1")
			assert.True(s, reported)
			assert.Equal(s, run.Status == wire.Completed, outcome.Success)
		},
	}
}

func contentsScenario(s *stage) play {
	s.Platform.UseSolr()
	s.Platform.Contents.Set("operations", "op-1", object{"status": "running"})
	return play{
		Caller: "contents", Workflow: contents.Name, Arguments: object{"user_uid": person, "operation_uid": "op-1"},
		Drive: func(run wire.Run) {
			if waitsIn(run, "run_operation") && s.Platform.Contents.Status("operations", "op-1") == "running" {
				s.Platform.Contents.Set("operations", "op-1", object{"status": "succeeded"})
			}
		},
		Check: func(run wire.Run) {
			s.taskAgrees(run)
			assert.NotEqual(s, "running", s.Platform.Contents.Status("operations", "op-1"), "the work outlived its task")
			assert.LessOrEqual(s, len(s.Platform.Contents.Calls("POST /operations/{uid}/cancel")), 1)
		},
	}
}

// signalOnce is a Drive that sends one signal when the run waits in a step. A cancelled run may refuse it.
func (s *stage) signalOnce(step, name string, payload any) func(wire.Run) {
	sent := false
	return func(run wire.Run) {
		if !sent && waitsIn(run, step) {
			sent = true
			err := s.Signal(run.UID, name, payload)
			require.Contains(s, []int{http.StatusOK, http.StatusConflict}, statusOf(err), err)
		}
	}
}

func (s *stage) launchedAtMostOnce(run wire.Run) {
	s.taskAgrees(run)
	s.atMostOnce(run, "a runtime was launched", len(s.Platform.Runtimes.Calls("POST /runtimes")))
}

// atMostOnce checks an effect that a completed run has had exactly once.
func (s *stage) atMostOnce(run wire.Run, what string, times int) {
	s.Helper()
	assert.True(s, times == 1 || times == 0 && run.Status != wire.Completed, "%s %d times in a run that is %s", what, times, run.Status)
}

// task reads a run's row from the real Solr, whatever outage the test has caused.
func (s *stage) task(uid string) (task tasks.Task, found bool) {
	s.Helper()
	task, found, err := tasks.NewStore(realPlatform(s.T)).Get(s.Context(), uid)
	require.NoError(s, err)
	return task, found
}

func (s *stage) untilTask(uid, status string) (task tasks.Task) {
	s.Helper()
	s.Eventually("the task is "+status, func() bool {
		task, _ = s.task(uid)
		return task.Status() == status
	})
	return task
}

// taskAgrees checks that the ending was projected, and that nobody was told anything twice.
func (s *stage) taskAgrees(run wire.Run) {
	s.Helper()
	task, _ := s.task(run.UID)
	assert.Equal(s, string(run.Status), task.Status())
	s.holdsNoSecret("the task", string(s.encode(task.Fields)))
	if run.Error != nil {
		assert.Contains(s, task.String("error"), run.Error.Code)
	}
	assert.LessOrEqual(s, len(s.Platform.AIAgents.Events()), 1)
	told := map[string]bool{}
	for _, notice := range s.Platform.AIAgents.Notifications() {
		assert.False(s, told[notice.Title+notice.Body], "told twice: %v", notice)
		told[notice.Title+notice.Body] = true
	}
}

// session is the person's runtime, with a real kernel behind it.
func (s *stage) session() standin.Runtime {
	s.Platform.UseJupyter()
	return s.Platform.Runtimes.Add(person, "session")
}

// addNotebook stores a notebook of the person's with a title, and code cells that have ids from cell-0.
func (s *stage) addNotebook(uid string, sources ...string) {
	cells := []object{{"cell_type": "markdown", "id": "title", "source": "# Title", "metadata": object{}}}
	for i, source := range sources {
		cells = append(cells, object{
			"cell_type": "code", "id": fmt.Sprint("cell-", i), "source": strings.SplitAfter(source, "\n"), "metadata": object{"tags": []string{"kept"}},
			"execution_count": 99, "outputs": []object{{"output_type": "stream", "name": "stdout", "text": "stale"}},
		})
	}
	content := s.encode(object{"nbformat": 4, "nbformat_minor": 5, "metadata": object{"big": int64(1<<62 + 1)}, "cells": cells})
	s.Platform.Spacer.Add(standin.Item{Kind: "notebook", UID: uid, Owner: person, Content: string(content)})
}

// effect is Python that leaves a mark each time it runs.
type effect struct{ code, file string }

func (s *stage) newEffect() effect {
	file := filepath.Join(s.TempDir(), "marks")
	return effect{file: file, code: fmt.Sprintf("with open(%q, 'a') as marks: marks.write('x')", file)}
}

func (e effect) count() int {
	marks, _ := os.ReadFile(e.file) // no file is no mark
	return len(marks)
}
