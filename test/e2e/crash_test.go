package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const personsApproval = `{"workflow": "ApprovalWorkflow", "task_uid": "tsk_1", "arguments": {"tool": "deploy", "user_uid": "usr_1"}}`

// agents stands in for ai-agents, where the step request_approval leaves a trace outside the
// database. It keeps the first request unanswered until released, which holds the step open.
type agents struct {
	t        *testing.T
	url      string
	requests atomic.Int32
	release  func()
}

func newAgents(t *testing.T) *agents {
	released := make(chan struct{})
	a := &agents{t: t, release: sync.OnceFunc(func() { close(released) })}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if strings.HasSuffix(r.URL.Path, "/tool-approvals") && a.requests.Add(1) == 1 {
			<-released
		}
		fmt.Fprint(w, `{"success": true, "id": "apr_1"}`)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(a.release)
	a.url = server.URL
	return a
}

func (a *agents) env() env {
	return onPostgres(a.t).with(env{
		"DATALAYER_AI_AGENTS_URL": a.url, "DATALAYER_AI_AGENTS_API_KEY": "agents-key",
		"DATALAYER_DURABLE_CALL_TIMEOUT": "10m", "DATALAYER_DURABLE_STEP_GRACE_SECONDS": "10m",
	})
}

// midStep returns a server that is in the middle of request_approval.
func (a *agents) midStep(e env) server {
	s := serve(a.t, e)
	s.start(personsApproval)
	require.Eventually(a.t, func() bool { return a.requests.Load() == 1 }, patience, tick)
	return s
}

func finishedSteps(run wire.Run) (steps []wire.Step) {
	for _, step := range run.Steps {
		if step.Status == wire.Completed {
			steps = append(steps, step)
		}
	}
	return steps
}

func TestAWaitingApprovalSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	a := newAgents(t)
	a.release()
	e := a.env()
	first := serve(t, e)
	first.start(personsApproval)
	before := finishedSteps(first.await("tsk_1", wire.Waiting))
	require.NotEmpty(t, before)
	first.kill()

	second := serve(t, e)
	second.approve("tsk_1")
	run := second.requireApproved("tsk_1")
	assert.Contains(t, string(run.Result), `"decided_by":"usr_1"`)
	assert.Subset(t, run.Steps, before)
	assert.EqualValues(t, 1, a.requests.Load(), "no finished step ran twice")
	assert.Equal(t, http.StatusConflict, second.status(http.MethodPost, "/v1/workflows/tsk_1/signal", approve))
}

func TestAnApprovalKilledInTheMiddleOfAStepKeepsItsSignalAndRepeatsTheStep(t *testing.T) {
	t.Parallel()
	a := newAgents(t)
	e := a.env()
	first := a.midStep(e)
	first.approve("tsk_1")
	require.Equal(t, wire.Running, first.describe("tsk_1").Status)
	first.kill()

	serve(t, e).requireApproved("tsk_1")
	assert.EqualValues(t, 2, a.requests.Load())
}

func TestSIGTERMDropsReadinessAndKeepsAnsweringUntilTheStepHasFinished(t *testing.T) {
	t.Parallel()
	a := newAgents(t)
	e := a.env()
	first := a.midStep(e)
	first.terminate()
	require.Eventually(t, func() bool { return !first.operations().Serving }, patience, tick)
	assert.False(t, first.awaitReadiness(http.StatusServiceUnavailable).Parts.Frontend.Ready)
	first.approve("tsk_1")
	first.start(approvalOf("late"))
	assert.Equal(t, wire.Queued, first.describe("late?wait=0.3").Status, "nothing new is claimed")

	a.release()
	require.Zero(t, first.exitCode())
	second := serve(t, e)
	second.requireApproved("tsk_1")
	second.await("late", wire.Waiting)
	assert.EqualValues(t, 1, a.requests.Load())
}

func TestAStopCutShortHandsTheRunOverWithoutFailingIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		grace        string
		secondSignal bool
	}{"by a second signal": {"10m", true}, "by the end of the grace": {"0.2", false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAgents(t)
			// With so long a dead-after, only a hand-over can let the run go on.
			e := a.env().with(env{"DATALAYER_DURABLE_STEP_GRACE_SECONDS": c.grace, "DATALAYER_DURABLE_DEAD_AFTER_SECONDS": "1h"})
			first := a.midStep(e)
			first.terminate()
			if first.awaitOutput("a second signal stops at once"); c.secondSignal {
				first.terminate()
			}
			require.Zero(t, first.exitCode())

			second := serve(t, e)
			second.approve("tsk_1")
			second.requireApproved("tsk_1")
			assert.EqualValues(t, 2, a.requests.Load())
		})
	}
}

func TestAnUpgradeAdoptsAWaitingRunAndDescribeSaysFromWhere(t *testing.T) {
	t.Parallel()
	e := onPostgres(t)
	old := serve(t, e.with(env{"DATALAYER_DURABLE_APPLICATION_VERSION": "1.0"}))
	old.start(approvalOf("tsk_1"))
	old.await("tsk_1", wire.Waiting)
	old.terminate()
	require.Zero(t, old.exitCode())

	upgraded := serve(t, e.with(env{"DATALAYER_DURABLE_APPLICATION_VERSION": "2.0", "DBOS_APPLICATION_VERSION": "loses"}))
	upgraded.approve("tsk_1")
	run := upgraded.requireApproved("tsk_1")
	assert.Equal(t, "2.0", run.ApplicationVersion)
	require.Len(t, run.Generations, 1)
	assert.Equal(t, []string{"1.0", "adopted"}, []string{run.Generations[0].ApplicationVersion, run.Generations[0].Reason})
}
