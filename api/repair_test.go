package api_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// story is a run's interventions, each as its action, caller, reason and the code that it followed.
func story(t *testing.T, run wire.Run) (lines []string) {
	for _, i := range run.Interventions {
		assert.NotZero(t, i.RequestedAt)
		line := string(i.Action) + " by " + i.RequestedBy + ": " + i.Reason
		if i.Error != nil {
			line += ", after " + i.Error.Code
		}
		lines = append(lines, line)
	}
	return lines
}

func TestARunShowsWhoIntervenedAndWhy(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Refund", "a")
		s.await("a", wire.Waiting)
		ok[wire.Ack](t, s.post("/v1/workflows/a/pause", `{"Reason": " an audit\n"}`))
		ok[wire.Ack](t, s.post("/v1/workflows/a/resume", `null`))
		ok[wire.Ack](t, s.post("/v1/workflows/a/pause", `{"force": true}`))
		fork := ok[wire.Run](t, s.post("/v1/workflows/a/fork", `{"task_uid": "b", "reason": "a trial"}`))
		assert.Equal(t, []string{"fork by shop: a trial"}, story(t, fork))

		ok[wire.Ack](t, s.post("/v1/workflows/a/signal", approve))
		ok[wire.Ack](t, s.post("/v1/workflows/a/terminate", `{"reason": "enough"}`))
		run := s.await("a", wire.Cancelled)
		assert.Equal(t, []string{"pause by shop: an audit", "resume by shop: ", "pause by shop: ", "terminate by shop: enough"}, story(t, run))
		assert.Empty(t, ok[wire.Page](t, s.get("/v1/workflows?task_uid=a")).Items[0].Interventions)
	})
}

func TestARetryIsToldWhatToRedoAndKeepsTheEarlierAttempt(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Flaky", "a")
		s.await("a", wire.Failed)
		for body, says := range map[string]string{
			`{"redo": ["cal"]}`: `"cal" is not among`, `{"redo": [1]}`: "redo must be a list of strings", `redo=call`: "JSON object",
			`{"reason": "` + strings.Repeat("x", api.MaxReason+1) + `"}`: "reason is 4097 bytes",
		} {
			refused(t, s.post("/v1/workflows/a/retry", body), http.StatusUnprocessableEntity, says)
		}
		ok[wire.Ack](t, s.post("/v1/workflows/a/retry", `{"redo": [], "reason": "only replay"}`))
		assert.Empty(t, s.await("a", wire.Failed).Steps[0].Earlier)
		ok[wire.Ack](t, s.post("/v1/workflows/a/retry", `{"redo": "Call ", "reason": "it is back"}`))

		run := s.await("a", wire.Completed)
		assert.Equal(t, []string{"retry by shop: only replay, after BUSY", "retry by shop: it is back, after BUSY"}, story(t, run))
		for _, step := range []wire.Step{run.Steps[0], ok[wire.Journal](t, s.get("/v1/workflows/a/journal")).Steps[0]} {
			require.Len(t, step.Earlier, 1)
			assert.Equal(t, "BUSY", step.Earlier[0].Error.Code)
			assert.Nil(t, step.Error)
		}
	})
}

func TestASignalThatWasNotReceivedIsMarked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Chat", "a")
	s.await("a", wire.Waiting)
	ok[wire.Ack](t, s.post("/v1/workflows/a/pause", ""))
	for _, word := range []string{"bye", "wait"} {
		ok[wire.Ack](t, s.post("/v1/workflows/a/signal", `{"name": "say", "payload": "`+word+`"}`))
	}
	ok[wire.Ack](t, s.post("/v1/workflows/a/resume", ""))
	signals := s.await("a", wire.Completed).Signals
	require.Len(t, signals, 2)
	assert.Equal(t, []bool{false, true}, []bool{signals[0].Unread, signals[1].Unread})
}

// plainRepairer has just the methods that a backend needed for repairs before there was anything to redo.
type plainRepairer struct {
	api.Backend
	api.Repairer
	retried chan api.RunRequest
}

func (p plainRepairer) Retry(_ context.Context, req api.RunRequest) error {
	p.retried <- req
	return nil
}

func TestABackendThatWouldIgnoreRedoIsNotGivenIt(t *testing.T) {
	t.Parallel()
	backend := plainRepairer{Backend: inMemory(t, durable.Config{}), retried: make(chan api.RunRequest, 2)}
	s := mount(t, api.Config{Backend: backend})
	refused(t, s.post("/v1/workflows/a/retry", `{"redo": []}`), http.StatusNotImplemented, "what to redo")
	ok[wire.Ack](t, s.post("/v1/workflows/a/retry", `{"reason": "why not"}`))
	assert.Equal(t, "why not", (<-backend.retried).Reason)
}
