package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

const approve = `{"name": "decision", "payload": true}`

func TestARunShowsWhatItWaitsOnAndWhoAskedForWhat(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
		started := ok[wire.Run](t, s.with("traceparent", traceparent).post("/v1/workflows",
			`{"workflow": "Refund", "task_uid": "tsk_1", "queue": "", "arguments": {"amount": 7}}`))
		assert.Equal(t, []string{"tsk_1", "tsk_1", "Refund", "payments", "shop"},
			[]string{started.UID, started.TaskUID, started.Workflow, started.Queue, started.StartedBy})
		assert.Equal(t, map[string]string{api.LabelTraceparent: traceparent}, started.Labels)

		waiting := s.await("tsk_1", wire.Waiting)
		require.Len(t, waiting.WaitingOn, 2)
		assert.Equal(t, wire.Condition{Kind: wire.OnSignal, Name: "decision"}, waiting.WaitingOn[0])
		assert.WithinDuration(t, waiting.CreatedAt.Add(time.Hour), waiting.WaitingOn[1].Until, patience)
		assert.Equal(t, "quote", waiting.Steps[0].Name)
		assert.Equal(t, "7", string(waiting.Steps[0].Result))

		assert.JSONEq(t, `{"ok": true}`, s.post("/v1/workflows/tsk_1/signal", approve).body)
		ended := ok[wire.Run](t, s.get("/v1/workflows/tsk_1?wait=1m"))
		assert.Equal(t, wire.Completed, ended.Status)
		assert.Equal(t, "true", string(ended.Result))
		assert.Equal(t, "v1", ended.ApplicationVersion)
		assert.NotZero(t, ended.EndedAt)
		assert.Empty(t, ended.WaitingOn)
		require.Len(t, ended.Signals, 1)
		assert.Equal(t, "shop", ended.Signals[0].SentBy)
	})
}

func TestARepeatedStartAnswersTheRunThatExists(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		first := ok[wire.Run](t, s.post("/v1/workflows", `{"workflow": "Refund", "task_uid": "a", "arguments": {"amount": 1}}`))
		again := ok[wire.Run](t, s.post("/v1/workflows", `{"workflow": "Refund", "task_uid": "a", "arguments": {"amount": 2}}`))
		assert.Equal(t, first.CreatedAt, again.CreatedAt)
		assert.JSONEq(t, `{"amount": 1}`, string(again.Arguments))
		assert.Equal(t, []string{"a"}, s.list(""))
	})
}

func TestValuesComeBackExactly(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		const value = `{"id":9007199254740993,"big":123456789012345678901234567890,"price":1.10,"text":"<b>\u0000 é 🙂 '; --"}`
		s.post("/v1/workflows", `{"workflow": "Echo", "task_uid": "a", "arguments": `+value+`}`)
		run := s.await("a", wire.Completed)
		assert.Equal(t, value, string(run.Arguments))
		assert.Equal(t, value, string(run.Result))
	})
}

func TestACancelKeepsItsReasonAndEndedRunsRefuseCommands(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Refund", "a")
		s.await("a", wire.Waiting)
		ok[wire.Ack](t, s.post("/v1/workflows/a/cancel", `{"reason": "changed my mind"}`))
		run := s.await("a", wire.Cancelled)
		assert.Equal(t, "CANCELLED", run.Error.Code)
		assert.Equal(t, []string{"changed my mind", "shop"}, []string{run.Cancel.Reason, run.Cancel.RequestedBy})

		for command, body := range map[string]string{"cancel": "", "signal": approve, "pause": "", "resume": ""} {
			refused(t, s.post("/v1/workflows/a/"+command, body), http.StatusConflict, "ended")
			refused(t, s.post("/v1/workflows/absent/"+command, body), http.StatusNotFound, "no such run")
		}
		refused(t, s.post("/v1/workflows/a/signal", `{"name": "other"}`), http.StatusConflict, "ended")
		for _, path := range []string{"", "?wait=1m", "/state/heard", "/streams/words"} {
			refused(t, s.get("/v1/workflows/absent"+path), http.StatusNotFound, "no such run")
		}
	})
}

func TestASignalIsRepeatableOnlyWithItsIdempotencyKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Refund", "a")
	keyed := s.with("Idempotency-Key", "click-1")
	ok[wire.Ack](t, keyed.post("/v1/workflows/a/signal", approve))
	s.await("a", wire.Completed)
	ok[wire.Ack](t, keyed.post("/v1/workflows/a/signal", approve))
	assert.Equal(t, http.StatusConflict, s.post("/v1/workflows/a/signal", approve).status)
	assert.Len(t, s.await("a", wire.Completed).Signals, 1)
}

func TestListGivesOpenRunsFirstAndPagesByCursor(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		assert.JSONEq(t, `{"items": []}`, s.get("/v1/workflows?task_uid=&limit=50").body)
		s.start("Echo", "done")
		s.await("done", wire.Completed)
		s.start("Refund", "old")
		s.start("Batch", "parent")
		s.await("child", wire.Waiting)
		assert.Equal(t, []wire.Condition{{Kind: wire.OnChild, Name: "child"}}, s.await("parent", wire.Waiting).WaitingOn)

		for query, want := range map[string][]string{
			"task_uid=&limit=50":           {"old", "parent", "child", "done"},
			"limit=100000":                 {"old", "parent", "child", "done"},
			"task_uid=+old+":               {"old"},
			"task_uid=absent":              nil,
			"Workflow=refund":              {"old", "child"},
			"queue=Payments&parent=parent": {"child"},
			"status=OPEN&limit=2":          {"old", "parent"},
			"status=canceled,+Completed":   {"done"},
			"status=failed&status=ended":   {"done"},
		} {
			assert.Equal(t, want, s.list(query), query)
		}
		first := ok[wire.Page](t, s.get("/v1/workflows?limit=3"))
		assert.Equal(t, "parent", first.Items[2].Parent)
		assert.Equal(t, []string{"done"}, s.list("cursor="+first.NextCursor))
	})
}

func TestDescribeAnswersWithTheOpenRunWhenItsWaitRunsOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Refund", "a")
	assert.False(t, ok[wire.Run](t, s.get("/v1/workflows/a?wait=0.05")).Status.Ended())
	s.server.Close()
	assert.False(t, ok[wire.Run](t, s.get("/v1/workflows/a?wait=5m")).Status.Ended())
}

func TestAPausedRunTakesItsSignalOnlyOnceResumed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Refund", "a")
	s.await("a", wire.Waiting)
	ok[wire.Ack](t, s.post("/v1/workflows/a/pause", ""))
	ok[wire.Ack](t, s.post("/v1/workflows/a/signal", approve))
	paused := ok[wire.Run](t, s.get("/v1/workflows/a?wait=0.2"))
	assert.True(t, paused.Paused)
	assert.Equal(t, wire.Waiting, paused.Status)
	ok[wire.Ack](t, s.post("/v1/workflows/a/resume", ""))
	s.await("a", wire.Completed)
}

func TestAFailedRunCanBeRetriedAndForked(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Flaky", "a")
		assert.Equal(t, &wire.Error{Code: "BUSY", Message: "try later", Step: "call"}, s.await("a", wire.Failed).Error)

		ok[wire.Ack](t, s.post("/v1/workflows/a/retry", ""))
		retried := s.await("a", wire.Completed)
		assert.Equal(t, "2", string(retried.Result))
		require.Len(t, retried.Generations, 1)
		assert.Equal(t, []string{"retried", "shop"}, []string{retried.Generations[0].Reason, retried.Generations[0].RetiredBy})
		refused(t, s.post("/v1/workflows/a/retry", ""), http.StatusConflict, "only a failed or stalled run")

		assert.Equal(t, "a", ok[wire.Run](t, s.post("/v1/workflows/a/fork", `{"task_uid": "b", "step": "call"}`)).ForkedFrom)
		assert.Equal(t, "3", string(s.await("b", wire.Completed).Result))
		refused(t, s.post("/v1/workflows/a/fork", `{"task_uid": "c", "step": "cal"}`), http.StatusUnprocessableEntity, `step "cal"`)
		refused(t, s.post("/v1/workflows/b/fork", `{"task_uid": "a"}`), http.StatusConflict, "uid")
	})
}

func TestOperationsDescribesTheDeployment(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		for i := range 21 {
			s.start("Echo", fmt.Sprint(i))
		}
		o := ok[wire.Operations](t, s.get("/v1/operations"))
		assert.Equal(t, map[string]bool{"postgres": true, "none": false}[o.Engine], o.Durable)
		assert.Equal(t, o.Durable, o.Detail == "", o.Detail)
		assert.True(t, o.Serving && o.Healthy)
		assert.Equal(t, []string{"v1"}, o.WorkerVersions)
		assert.Contains(t, o.Catalog, wire.Workflow{Name: "Refund", Queue: "payments", Signals: []string{"decision"},
			Arguments:      json.RawMessage(`{"type":"object","properties":{"amount":{"type":"integer","minimum":-9223372036854775808,"maximum":9223372036854775807}}}`),
			SignalPayloads: map[string]json.RawMessage{"decision": json.RawMessage(`{"type":"boolean"}`)},
		})
		assert.Contains(t, o.Queues, wire.Queue{Name: "payments", Polled: true})
		require.Len(t, o.Executors, 1)
		assert.Equal(t, []string{"default", "payments"}, o.Executors[0].Queues)
		assert.Len(t, o.RecentRuns, 20)
	})
}

func TestOperationsNamesABacklogThatNothingPolls(t *testing.T) {
	t.Parallel()
	s := mount(t, api.Config{Backend: onPostgres(t, durable.Config{Queues: map[string]durable.Queue{"bulk": {}}})})
	assert.True(t, s.start("Refund", "stuck").Unserved)
	o := ok[wire.Operations](t, s.get("/v1/operations"))
	assert.False(t, o.Healthy)
	assert.Contains(t, o.Detail, "no worker polls the queue payments")
	require.Len(t, o.Queues, 3)
	assert.Equal(t, wire.Queue{Name: "default"}, o.Queues[1])
	assert.EqualValues(t, 1, o.Queues[2].Backlog)
	assert.Positive(t, o.Queues[2].OldestWaitSeconds)

	ok[wire.Run](t, s.post("/v1/workflows", `{"workflow": "Echo", "task_uid": "moved", "queue": "Bulk"}`))
	assert.Equal(t, "bulk", s.await("moved", wire.Completed).Queue)
}
