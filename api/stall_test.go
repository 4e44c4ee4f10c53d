package api_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// fragile panics the first time that any run gets a decision.
func fragile() durable.Handler {
	var panicked atomic.Bool
	return durable.Workflow[struct{}, bool]{Name: "Fragile"}.Handle(func(ctx durable.Context, _ struct{}) (bool, error) {
		approved, err := decision.Receive(ctx, time.Hour)
		if err == nil && !panicked.Swap(true) {
			panic("no price list")
		}
		return approved, err
	}, decision)
}

// stall starts a run, and returns what a wait for it answers.
func (s site) stall(uid string) wire.Run {
	s.t.Helper()
	s.start("Fragile", uid)
	ok[wire.Ack](s.t, s.post("/v1/workflows/"+uid+"/signal", `{"name": "decision", "payload": true}`))
	// The wait is longer than the test's client allows.
	run := ok[wire.Run](s.t, s.get("/v1/workflows/"+uid+"?wait=5m"))
	require.NotNil(s.t, run.Stalled)
	return run
}

func TestAStalledRunIsShownEverywhereUntilItIsRetried(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Refund", "sound")
		s.await("sound", wire.Waiting)
		run := s.stall("a")
		assert.Equal(t, wire.Waiting, run.Status)
		assert.Nil(t, run.Error)
		assert.Equal(t, &wire.Stall{
			Code: "PANIC", Message: "panic: no price list", Details: run.Stalled.Details, ApplicationVersion: "v1", Since: run.UpdatedAt,
		}, run.Stalled)
		assert.Contains(t, string(run.Stalled.Details), "stall_test.go")

		page := ok[wire.Page](t, s.get("/v1/workflows?Stalled=True"))
		require.Len(t, page.Items, 1)
		assert.Equal(t, run.Stalled, page.Items[0].Stalled)
		assert.ElementsMatch(t, []string{"sound", "a"}, s.list("status=waiting&stalled=false"))
		assert.Empty(t, s.list("status=ended&stalled=1"))
		assert.Equal(t, s.list("stalled=true"), s.list("stalled"))
		refused(t, s.get("/v1/workflows?stalled=maybe"), http.StatusUnprocessableEntity, "stalled must be true or false")
		refused(t, s.get("/v1/workflows?status=stalled"), http.StatusUnprocessableEntity, "the filter named stalled")

		o := ok[wire.Operations](t, s.get("/v1/operations"))
		assert.Equal(t, map[string]int{"Fragile": 1}, o.Stalled)
		assert.False(t, o.Healthy)
		assert.Contains(t, o.Detail, "stalled runs of Fragile: 1")
		assert.True(t, ok[wire.Readiness](t, s.get("/readyz")).Ready)

		refused(t, s.post("/v1/workflows/a/accept", ""), http.StatusConflict, "PANIC")
		refused(t, s.post("/v1/workflows/sound/accept", ""), http.StatusConflict, "not stalled")
		refused(t, s.post("/v1/workflows/nothing/accept", ""), http.StatusNotFound, "no such run")
		ok[wire.Ack](t, s.post("/v1/workflows/a/retry", ""))
		assert.Nil(t, s.await("a", wire.Completed).Stalled)
		o = ok[wire.Operations](t, s.get("/v1/operations"))
		assert.Empty(t, o.Stalled)
		assert.True(t, o.Healthy)
	})
}

func TestTerminateEndsARunAtOnceAndRecordsWhoAsked(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.stall("a")
		const path = "/v1/workflows/a/terminate"
		refused(t, s.post(path, `{"reson": "typo"}`), http.StatusUnprocessableEntity, "does it belong in reason")
		refused(t, s.post(path, `{"reason": "`+strings.Repeat("x", api.MaxReason+1)+`"}`), http.StatusUnprocessableEntity, "the limit is")
		refused(t, s.post("/v1/workflows/nothing/terminate", ""), http.StatusNotFound, "no such run")

		assert.True(t, ok[wire.Ack](t, s.post(path, `{"Reason": " beyond repair "}`)).OK)
		run := ok[wire.Run](t, s.get("/v1/workflows/a"))
		assert.Equal(t, wire.Cancelled, run.Status)
		assert.Nil(t, run.Stalled)
		assert.Equal(t, durable.ErrTerminated.Withf("beyond repair"), run.Error)
		assert.Equal(t, &wire.Cancellation{Reason: "beyond repair", RequestedBy: "shop", RequestedAt: run.EndedAt, Terminated: true}, run.Cancel)
		refused(t, s.post(path, ""), http.StatusConflict, "has ended")
	})
}

func TestACallerThatMayCancelMayNotTerminateOrAccept(t *testing.T) {
	t.Parallel()
	s := newSite(t).with(api.KeyHeader, "clerk-key")
	for _, command := range []string{"terminate", "accept"} {
		refused(t, s.post("/v1/workflows/a/"+command, ""), http.StatusForbidden, "lacks the scope repair")
	}
}
