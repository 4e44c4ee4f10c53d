package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

// inNamespace polls only the queues given, since each queue's version takes the server a while to register.
func inNamespace(namespace *temporaltest.Namespace, queues string) env {
	return withoutDatabase().with(env{
		"DATALAYER_DURABLE_ENGINE": "temporal", "DATALAYER_DURABLE_QUEUES": queues, "DATALAYER_DURABLE_DEAD_AFTER_SECONDS": "6",
		"DATALAYER_TEMPORAL_ADDRESS": namespace.Settings.Address, "DATALAYER_TEMPORAL_NAMESPACE": namespace.Settings.Namespace,
	})
}

func onTemporal(t *testing.T, queues string) env {
	return inNamespace(temporaltest.Shared(t).Namespace(t), queues)
}

// outline is JSON with each time and each process's own name blanked.
func outline(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			value[key] = outline(key, field)
		}
	case []any:
		for i, item := range value {
			value[i] = outline(key, item)
		}
	case string:
		if strings.HasSuffix(key, "_at") || key == "until" || key == "executor" {
			return "..."
		}
	}
	return value
}

// converse makes the same requests of any engine, and returns each status and answer.
func converse(s server) (transcript []string) {
	say := func(method, path, body string) {
		status, answer := s.call(method, "/v1/workflows"+path, body)
		var value any
		require.NoError(s.t, json.Unmarshal([]byte(answer), &value), answer)
		outlined, err := json.Marshal(outline("", value))
		require.NoError(s.t, err)
		transcript = append(transcript, fmt.Sprintln(method, path, status, string(outlined)))
	}
	const get, post, stop = http.MethodGet, http.MethodPost, `{"reason": "no longer wanted"}`
	for _, uid := range []string{"approved", "cancelled", "open"} {
		s.start(approvalOf(uid))
		s.await(uid, wire.Waiting)
	}
	say(post, "", approvalOf("open"))
	say(get, "/open?wait=0.2", "")
	say(post, "/open/signal", `{"name": "input", "payload": {}}`)
	say(post, "/open/signal", `{"name": "unknown"}`)
	say(post, "/approved/signal", approve)
	say(get, "/approved?wait=60", "")
	say(post, "/cancelled/cancel", stop)
	say(get, "/cancelled?wait=60", "")
	s.start(personsApproval)
	say(get, "/tsk_1?wait=60", "")
	for _, uid := range []string{"approved", "cancelled", "tsk_1", "unknown"} {
		say(post, "/"+uid+"/signal", approve)
		say(post, "/"+uid+"/cancel", stop)
		say(get, "?task_uid="+uid, "")
	}
	say(get, "/%20open%0A/", "")
	say(get, "?task_uid=open%20&workflow=approvalworkflow%0A&queue=%20Approval", "")
	say(post, "", approvalOf(" open "))
	say(get, "/unknown", "")
	say(post, "", approvalOf("approved"))
	say(post, "", `{"workflow": "Unknown", "task_uid": "bad"}`)
	say(post, "", `{"workflow": "ApprovalWorkflow", "task_uid": "bad", "queue": "unknown"}`)
	say(post, "", `{"workflow": "ApprovalWorkflow", "task_uid": "bad", "arguments": {"timeout": "soon"}}`)
	say(get, "?cursor=nonsense", "")
	require.Eventually(s.t, func() bool {
		list := func(status string) int {
			return len(expect[wire.Page](s, http.StatusOK, get, "/v1/workflows?status="+status, "").Items)
		}
		return list("waiting") == 1 && list("ended") == 3
	}, patience, tick)
	say(get, "", "")
	return transcript
}

func TestACallerCannotTellTemporalFromPostgres(t *testing.T) {
	t.Parallel()
	same := withRefusingAgents(t, env{"DATALAYER_DURABLE_APPLICATION_VERSION": "7.1", "DATALAYER_DURABLE_QUEUES": "approval"})
	s := serve(t, onTemporal(t, "approval").with(same))
	s.awaitReadiness(http.StatusOK)
	got, want := converse(s), converse(serve(t, onPostgres(t).with(same)))
	for i := range want {
		assert.Equal(t, want[i], got[i])
	}
	o := s.operations()
	assert.Equal(t, "temporal", o.Engine)
	assert.True(t, o.Durable && o.Serving && o.Versioned && o.Healthy, o.Detail)
	assert.Equal(t, []string{"7.1"}, o.WorkerVersions)
	assert.Len(t, o.Catalog, 10)
}

func TestTemporalHasTheSameSpansAndInstruments(t *testing.T) {
	t.Parallel()
	c, exporting := newCollector(t, "grpc")
	s := serve(t, withRefusingAgents(t, onTemporal(t, "approval")).with(exporting))
	s.runTracedApprovals()
	c.drain(s)
	checkSpans(t, c)
	checkInstruments(t, c)
}

func TestOnTemporalAWorkerKilledInTheMiddleOfAStepIsReplaced(t *testing.T) {
	t.Parallel()
	a := newAgents(t)
	e := a.env().with(onTemporal(t, "approval"))
	first := a.midStep(e)
	first.approve("tsk_1")
	first.kill()

	second := serve(t, e)
	second.requireApproved("tsk_1")
	assert.EqualValues(t, 2, a.requests.Load())
	assert.Contains(t, second.metrics(), `durable_recoveries_total{workflow="ApprovalWorkflow"} 1`+"\n")
}

func TestOnTemporalALaunchKilledInTheMiddleIsNotRepeatedOrLeaked(t *testing.T) {
	t.Parallel()
	const launchRoute = "POST /runtimes"
	p := standin.Start(t)
	e := onTemporal(t, "sandbox").with(env{
		"DATALAYER_RUNTIMES_URL": p.Runtimes.URL, "DATALAYER_RUNTIMES_API_KEY": p.Runtimes.Key,
		"DATALAYER_IAM_URL": p.IAM.URL, "DATALAYER_IAM_API_KEY": p.IAM.Key,
	})
	first := serve(t, e)
	kill := sync.OnceFunc(first.kill)
	p.Runtimes.Intercept(launchRoute, func(r *standin.Request, next standin.Route) standin.Reply {
		defer kill()
		return next(r)
	})
	first.awaitReadiness(http.StatusOK)
	serve(t, e, "--hold").start(`{"workflow": "SandboxWorkflow", "task_uid": "tsk_1", "arguments": {"user_uid": "user-1", "ttl_seconds": 1}}`)
	first.exitCode()
	require.Len(t, p.Runtimes.Running(), 1)

	second := serve(t, e)
	require.True(t, second.describe("tsk_1?wait=100").Status.Ended())
	assert.Len(t, p.Runtimes.Calls(launchRoute), 1)
	assert.Empty(t, p.Runtimes.Running())
}

func TestABenchmarkRunsOnTemporal(t *testing.T) {
	t.Parallel()
	b := newBenchmark(t, 3, 2)
	s := b.serve(t, onTemporal(t, "evals,sandbox"))
	b.start(s)

	assert.Contains(t, string(s.await(b.run, wire.Completed).Result), `"pass_rate":1,`)
	assert.Len(t, b.recorded(t, "passed"), 3)
	assert.Empty(t, b.platform.Runtimes.Running())
}

func TestAServerWhoseNamespaceIsMissingStaysUpAndSaysSo(t *testing.T) {
	t.Parallel()
	namespace := temporaltest.Shared(t).MissingNamespace(t)
	e := inNamespace(namespace, "approval")
	s := serve(t, e)
	s.awaitOutput("cannot poll")
	missing := fmt.Sprintf("%q does not exist", namespace.Settings.Namespace)
	assert.Contains(t, s.awaitReadiness(http.StatusServiceUnavailable).Parts.Workers.Detail, missing)
	assert.False(t, s.operations().Durable)
	assert.Contains(t, expect[wire.Problem](s, http.StatusServiceUnavailable, http.MethodPost, "/v1/workflows", approvalOf("tsk_1")).Detail, missing)
	checking := launch(t, e, "check")
	assert.Equal(t, 1, checking.exitCode())
	assert.Contains(t, checking.output(), missing)

	namespace.Create(t)
	s.awaitReadiness(http.StatusOK)
	assert.Equal(t, 1, strings.Count(s.output(), "cannot poll: the namespace"), "an outage is one line")
	s.terminate()
	assert.Zero(t, s.exitCode())
}
