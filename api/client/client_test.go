package client_test

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

const key = "the-key"

func apiOf(t *testing.T, backend api.Backend) http.Handler {
	server, err := api.New(api.Config{
		Backend: backend, Authorizer: api.Keys{{Caller: api.Caller{Name: "shop", Scopes: api.AllScopes()}, Secrets: func() string { return key }}},
	})
	require.NoError(t, err)
	return server
}

func connect(t *testing.T, url, key string) *client.Client {
	c, err := client.New(client.Config{URL: url, Key: key})
	require.NoError(t, err)
	return c
}

func TestTheClientTakesARunFromStartToResult(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	c := connect(t, serve(t, apiOf(t, s.backend)), key+"\n")
	const uid = "a/b c?d#100%"
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))

	run, err := c.Start(ctx, order.Name, uid, map[string]string{"note": "<b>"})
	require.NoError(t, err)
	assert.Equal(t, "00-01000000000000000000000000000000-0200000000000000-00", run.Labels[api.LabelTraceparent])
	_, err = client.Result[uint64](run)
	require.ErrorIs(t, err, wire.ErrConflict)

	require.NoError(t, c.Pause(ctx, uid))
	for range 2 {
		require.NoError(t, c.Signal(ctx, uid, decision.Name, uint64(1<<64-1), "once"))
	}
	require.NoError(t, c.Resume(ctx, uid))
	run, err = c.Wait(ctx, uid)
	require.NoError(t, err)
	assert.Len(t, run.Signals, 1)
	result, err := client.Result[uint64](run)
	require.NoError(t, err)
	assert.Equal(t, uint64(1<<64-1), result)

	_, err = c.Cancel(ctx, uid, "too late")
	require.ErrorIs(t, err, wire.ErrConflict)
	var listed []string
	for run, err := range c.All(ctx, client.Filter{UIDPrefix: "a/", Statuses: []wire.Status{wire.Completed}, Limit: 1}) {
		require.NoError(t, err)
		listed = append(listed, run.UID)
	}
	assert.Equal(t, []string{uid, uid + "-box"}, listed)
}

func TestTheClientTellsAFailedRunFromAFailedCall(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	url := serve(t, apiOf(t, s.backend))
	c, ctx := connect(t, url, key), t.Context()
	_, err := c.Start(ctx, charge.Name, "c", "no funds")
	require.NoError(t, err)
	run, err := c.Wait(ctx, "c")
	require.NoError(t, err)
	_, err = client.Result[string](run)
	var ended *client.RunError
	require.ErrorAs(t, err, &ended)
	assert.Equal(t, "DECLINED", ended.Run.Error.Code)

	s.bankIsUp.Store(true)
	_, err = c.Fork(ctx, "c", "pay", "d")
	require.NoError(t, err)
	require.NoError(t, c.Retry(ctx, "c"))
	for _, uid := range []string{"c", "d"} {
		run, err := c.Wait(ctx, uid)
		require.NoError(t, err)
		assert.Equal(t, wire.Completed, run.Status, uid)
	}

	_, err = c.Wait(ctx, "nothing")
	require.ErrorIs(t, err, wire.ErrNotFound)
	_, err = c.Describe(ctx, " ")
	require.ErrorIs(t, err, wire.ErrInvalid)
	_, err = c.Start(ctx, charge.Name, "e", json.RawMessage("{"))
	require.ErrorIs(t, err, wire.ErrInvalid)
	_, err = connect(t, url, "another").Operations(ctx)
	require.ErrorIs(t, err, wire.ErrUnauthenticated)
}

func TestAStalledRunGivesAnErrorThatIsBothErrStalledAndItsCause(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, serve(t, apiOf(t, newShop(t).backend)), key), t.Context()
	_, err := c.Start(ctx, broken.Name, "b", "no price list")
	require.NoError(t, err)
	run, waitErr := c.Wait(ctx, "b")
	_, resultErr := client.Result[string](run)
	for _, err := range []error{waitErr, resultErr} {
		require.ErrorIs(t, err, client.ErrStalled)
		require.ErrorIs(t, err, durable.ErrPanic)
		var cause *wire.Error
		require.ErrorAs(t, err, &cause)
		assert.Equal(t, "panic: no price list", cause.Message)
	}

	require.ErrorIs(t, c.Accept(ctx, "b"), wire.ErrConflict)
	require.NoError(t, c.Terminate(ctx, "b", "beyond repair"))
	run, err = c.Wait(ctx, "b")
	require.NoError(t, err)
	_, err = client.Result[string](run)
	assert.EqualError(t, err, "the run b ended cancelled: TERMINATED: beyond repair")
}

func TestTheClientReadsAURLAsPeopleWriteIt(t *testing.T) {
	t.Parallel()
	url := serve(t, apiOf(t, newShop(t).backend))
	for _, suffix := range []string{"/", " \n", "/api/durable", "/api/durable/v1/"} {
		_, err := connect(t, url+suffix, key).Operations(t.Context())
		assert.NoError(t, err, "%q", suffix)
	}
	for _, bad := range []string{"", "localhost:4406", "ftp://host", "http://host/?key=1"} {
		_, err := client.New(client.Config{URL: bad})
		assert.Error(t, err, bad)
	}
}

func TestTheClientFollowsNoRedirectWithItsKey(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	_, err := connect(t, serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect)), key).Operations(t.Context())
	assert.ErrorContains(t, err, "307")
}

func TestWaitOutlastsAnOutageAndNeedsNoLongPoll(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	server := apiOf(t, struct{ api.Backend }{s.backend})
	var requests atomic.Int32
	c := connect(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	})), key)
	_, err := s.backend.Start(t.Context(), api.StartRequest{Workflow: pack.Name, UID: "p", Arguments: json.RawMessage(`"box"`)})
	require.NoError(t, err)
	run, err := c.Wait(t.Context(), "p")
	require.NoError(t, err)
	assert.Equal(t, wire.Completed, run.Status)

	_, err = c.Start(t.Context(), order.Name, "o", nil)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = c.Wait(ctx, "o")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

// Programs name the client's methods in interfaces of their own, which a new parameter would break.
var _ interface {
	Pause(ctx context.Context, uid string) error
	Resume(ctx context.Context, uid string) error
	Retry(ctx context.Context, uid string) error
	Fork(ctx context.Context, uid, step, newUID string) (wire.Run, error)
} = (*client.Client)(nil)

func TestAReasonGoesOnlyWithTheClientThatWasGivenIt(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, serve(t, apiOf(t, newShop(t).backend)), key), t.Context()
	_, err := c.Start(ctx, order.Name, "o", nil)
	require.NoError(t, err)
	require.NoError(t, c.Because("an audit").Pause(ctx, "o"))
	require.NoError(t, c.Resume(ctx, "o"))
	run, err := c.Describe(ctx, "o")
	require.NoError(t, err)
	require.Len(t, run.Interventions, 2)
	assert.Equal(t, []string{"an audit", ""}, []string{run.Interventions[0].Reason, run.Interventions[1].Reason})
}
