package api_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

const (
	annsUpdate = "/v1/workflows/ann/update"
	orOpen     = `"or_start": {"workflow": "Account", "arguments": {"amount": 100}}`
)

func withdrawal(amount string) string {
	return `{"name": "withdraw", "payload": ` + amount + `, ` + orOpen + `}`
}

func accepted(t *testing.T, r response) (answer wire.Answer) {
	t.Helper()
	require.Equal(t, http.StatusAccepted, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &answer))
	return answer
}

func TestAnUpdateStartsItsRunAndIsAnsweredOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		for range 2 {
			assert.JSONEq(t, `{"outcome": "replied", "reply": 30, "idempotency_key": "a"}`, s.with("Idempotency-Key", "a").post(annsUpdate, withdrawal("70")).body)
		}
		refusal := ok[wire.Answer](t, s.post(annsUpdate, `{"name": "withdraw", "payload": 70}`))
		assert.Equal(t, wire.Refused, refusal.Outcome)
		assert.Equal(t, &wire.Error{Code: "INVALID", Message: "only 30 is left"}, refusal.Error)

		run := s.await("ann", wire.Waiting)
		assert.Equal(t, "shop", run.StartedBy)
		assert.Equal(t, []wire.Condition{{Kind: wire.OnUpdate, Name: "withdraw"}}, run.WaitingOn)
		require.Len(t, run.Signals, 2)
		assert.True(t, run.Signals[0].Update)

		assert.Equal(t, wire.Unanswered, ok[wire.Answer](t, s.post(annsUpdate, withdrawal("0"))).Outcome)
		refused(t, s.post(annsUpdate, `{"name": "withdraw", "payload": 1}`), http.StatusConflict, "ended")
		assert.Equal(t, refusal, ok[wire.Answer](t, s.with("Idempotency-Key", refusal.IdempotencyKey).post(annsUpdate, `{"name": "withdraw", "payload": 70}`)))

		assert.JSONEq(t, "99", string(ok[wire.Answer](t, s.post(annsUpdate, withdrawal("1"))).Reply))
		assert.JSONEq(t, "30", string(s.await(s.await("ann", wire.Waiting).Previous, wire.Completed).Result))

		stalled := accepted(t, s.post(annsUpdate, withdrawal("-1")))
		assert.Equal(t, wire.Stalled, stalled.Outcome)
		assert.ErrorIs(t, stalled.Error, durable.ErrPanic)
	})
}

func TestAfterItsWaitRunsOutAnUpdateIsAnsweredByItsKey(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		ok[wire.Answer](t, s.post(annsUpdate, withdrawal("10")))
		s.await("ann", wire.Waiting)
		ok[wire.Ack](t, s.post("/v1/workflows/ann/pause", ""))
		pending := accepted(t, s.post(annsUpdate+"?wait=0", withdrawal("20")))
		assert.Equal(t, wire.Pending, pending.Outcome)

		ok[wire.Ack](t, s.post("/v1/workflows/ann/resume", ""))
		answer := ok[wire.Answer](t, s.post(annsUpdate, `{"name": "withdraw", "payload": 20, "idempotency_key": "`+pending.IdempotencyKey+`"}`))
		assert.JSONEq(t, "70", string(answer.Reply))
		assert.Len(t, s.await("ann", wire.Waiting).Signals, 2)
	})
}

func TestASignalStartsItsRunAndAUIDStartsAgain(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		const again = `{"workflow": "Chat", "task_uid": "bo", "again": true}`
		ok[wire.Ack](t, s.post("/v1/workflows/bo/signal", `{"name": "say", "payload": "bye", "or_start": {"workflow": "Chat"}}`))
		s.await("bo", wire.Completed)
		assert.Equal(t, wire.Completed, s.start("Chat", "bo").Status)
		second := ok[wire.Run](t, s.post("/v1/workflows", again))
		assert.Len(t, s.await(second.Previous, wire.Completed).Signals, 1)
		assert.Equal(t, second.Previous, ok[wire.Run](t, s.post("/v1/workflows", again)).Previous, "the second is still open")
		refused(t, s.post("/v1/workflows/bo/update", withdrawal("1")), http.StatusConflict, "a run of Chat")
	})
}

func TestWhatMayStartARunNeedsTheRightToStartOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	teller := s.with(api.KeyHeader, "teller-key")
	refused(t, teller.post(annsUpdate, withdrawal("1")), http.StatusForbidden, "scope start")
	refused(t, teller.post("/v1/workflows/bo/signal", `{"name": "say", "payload": "hi", "or_start": {"workflow": "Chat"}}`), http.StatusForbidden, "scope start")
	assert.Empty(t, s.list(""))
	s.start("Account", "ann")
	assert.Equal(t, wire.Refused, ok[wire.Answer](t, teller.post(annsUpdate, `{"name": "withdraw", "payload": 1}`)).Outcome)
}

func TestAnUpdateAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for body, says := range map[string]string{
		`{"payload": 1, ` + orOpen + `}`:                                                                       "name is required",
		`{"name": "withdrew", "payload": 1, ` + orOpen + `}`:                                                   `only ["withdraw"]`,
		`{"name": "withdraw", "request": 1, ` + orOpen + `}`:                                                   "does it belong in payload?",
		withdrawal(`"70"`):                                                                                     "payload",
		`{"name": "withdraw", "payload": 1, "or_start": true}`:                                                 "or_start must be an object",
		`{"name": "withdraw", "payload": 1, "or_start": {}}`:                                                   "or_start: workflow is required",
		`{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Acount"}}`:                               "or_start: workflow",
		`{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Account", "queue": "nowhere"}}`:          "or_start: queue",
		`{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Account", "input": {}}}`:                 "does it belong in arguments?",
		`{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Account", "arguments": 100}}`:            "arguments",
		`{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Account"}, "arguments": {"amount": 10}}`: "belongs inside or_start",
		`{"name": "withdraw", "payload": 1, "idempotency_key": "b", ` + orOpen + `}`:                           "differs from the header",
	} {
		refused(t, s.with("Idempotency-Key", "a").post(annsUpdate, body), http.StatusUnprocessableEntity, says)
	}
	refused(t, s.post(annsUpdate+"?wait=soon", withdrawal("1")), http.StatusUnprocessableEntity, "wait")
	refused(t, s.post("/v1/workflows/"+strings.Repeat("a", 219)+"/update", withdrawal("1")), http.StatusUnprocessableEntity, "218 bytes")
	refused(t, s.post("/v1/workflows/..%0A/update", withdrawal("1")), http.StatusUnprocessableEntity, "another meaning")
	refused(t, s.post("/v1/workflows", `{"workflow": "Chat", "task_uid": "bo", "again": "yes"}`), http.StatusUnprocessableEntity, "true or false")
	refused(t, s.post(annsUpdate, `{"name": "withdraw", "payload": 1}`), http.StatusNotFound, "no such run")
	assert.Empty(t, s.list(""))

	answer := ok[wire.Answer](t, s.post("/v1/workflows/%20ann%0A/update/?Wait=1%20M",
		"\uFEFF"+`{"Name": " Withdraw ", "PAYLOAD": 1, "Or_Start": {"Workflow": "account\n", "Arguments": {"amount": 9007199254740994}}}`+"\r\n"))
	assert.Equal(t, "9007199254740993", string(answer.Reply))
	assert.Equal(t, []string{"ann"}, s.list(""))
}

func TestABackendIsNotGivenAStartThatItWouldIgnore(t *testing.T) {
	t.Parallel()
	s := mount(t, api.Config{Backend: struct{ api.Backend }{inMemory(t, durable.Config{})}})
	refused(t, s.post(annsUpdate, withdrawal("1")), http.StatusNotImplemented, "no updates")
	refused(t, s.post("/v1/workflows/bo/signal", `{"name": "say", "payload": "hi", "or_start": {"workflow": "Chat"}}`), http.StatusNotImplemented, "or_start")
	refused(t, s.post("/v1/workflows", `{"workflow": "Chat", "task_uid": "bo", "again": true}`), http.StatusNotImplemented, "again")
	assert.Empty(t, s.list(""))
	assert.False(t, ok[wire.Operations](t, s.get("/v1/operations")).Restarts)
}

// silent is a backend that never answers an update, and stores only that of the run ann.
type silent struct{ api.Backend }

func (silent) Update(ctx context.Context, req api.SignalRequest, stored func()) (json.RawMessage, error) {
	if req.UID == "ann" {
		stored()
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestTheCallTimeoutBoundsTheStoringOfAnUpdateAndNotItsWait(t *testing.T) {
	t.Parallel()
	s := mount(t, api.Config{Backend: silent{}, CallTimeout: 200 * time.Millisecond})
	refused(t, s.post("/v1/workflows/bo/update?wait=5m", `{"name": "withdraw"}`), http.StatusServiceUnavailable, "may have taken effect")

	const untilClosed = 500 * time.Millisecond
	began := time.Now()
	time.AfterFunc(untilClosed, s.server.Close)
	assert.Equal(t, wire.Pending, accepted(t, s.post(annsUpdate+"?wait=5m", `{"name": "withdraw"}`)).Outcome)
	assert.GreaterOrEqual(t, time.Since(began), untilClosed)
}
