package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestRunsAreSearchedAndCounted(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		s.with("traceparent", trace).start("Echo", "traced")
		s.await("traced", wire.Completed)
		s.start("Flaky", "flaky")
		s.await("flaky", wire.Failed)
		s.start("Refund", "open")
		s.await("open", wire.Waiting)

		assert.Equal(t, []string{"traced"}, s.list("label=traceparent:+"+trace))
		assert.Equal(t, []string{"flaky"}, s.list("Error_Code=busy&ended_after=1h"))
		assert.Equal(t, []string{"open"}, s.list("version=v1&status=open&created_after=2020-01-01&uid_contains=pe&key="))
		assert.Empty(t, s.list("created_before=2020-01-01T01:00:00+01:00"))
		assert.JSONEq(t, `{"total": 3, "groups": []}`, s.get("/v1/counts").body)
		assert.JSONEq(t, `{"total": 2, "groups": [{"value": "", "runs": 1}, {"value": "BUSY", "runs": 1}]}`, s.get("/v1/counts?status=ended&group_by=Error_Code").body)

		for query, says := range map[string]string{
			"lable=a:b": `"lable" is not a parameter`, "colour=": `"colour"`, "label=a=b": "a colon", "label=:b": "label", "label=a:b&label=a:c": "twice",
			"created_after=14:00": "created_after", "ended_after=1h&ended_before=2h": "earlier",
		} {
			refused(t, s.get("/v1/workflows?"+query), http.StatusUnprocessableEntity, says)
			refused(t, s.get("/v1/counts?"+query), http.StatusUnprocessableEntity, says)
		}
		refused(t, s.get("/v1/counts?group_by=queue"), http.StatusUnprocessableEntity, "group_by")
	})
}

func TestAStartSetsLabels(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	start := func(labels string) response {
		return s.post("/v1/workflows", `{"workflow": "Echo", "task_uid": "a", "labels": `+labels+`}`)
	}
	var many []string
	for i := range 31 {
		many = append(many, fmt.Sprintf(`"%d": "x"`, i))
	}
	for labels, says := range map[string]string{
		`["a:b"]`: "object of strings", `{"a": 1}`: "object of strings", `{"a": " "}`: "no value", `{"a:b": "c"}`: "colon", `{"": "c"}`: "name",
		`{"a": "b", "a ": "c"}`: "twice", `{"traceparent": "c"}`: "reserved", `{"durable.line": "c"}`: "reserved", "{" + strings.Join(many, ",") + "}": "limit is 30",
	} {
		refused(t, start(labels), http.StatusUnprocessableEntity, says)
	}
	assert.Equal(t, map[string]string{"customer": "acme:eu"}, ok[wire.Run](t, start(`{" customer": "acme:eu\n"}`)).Labels)
	assert.Equal(t, []string{"a"}, s.list("label=customer:acme:eu"))
	ok[wire.Answer](t, s.post("/v1/workflows/b/update", `{"name": "withdraw", "payload": 1, "or_start": {"workflow": "Account", "arguments": {"amount": 5}, "labels": {"customer": "zenith"}}}`))
	assert.Equal(t, []string{"b"}, s.list("label=customer:zenith"))
}

func TestAnEndedRunIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Refund", "a/b")
	erase := func(s site) response { return s.send(http.MethodDelete, "/v1/workflows/a%2Fb", nil) }
	refused(t, erase(s), http.StatusConflict, "cancel or terminate it first")
	ok[wire.Ack](t, s.post("/v1/workflows/a%2Fb/terminate", ""))
	refused(t, erase(s.with("X-API-Key", "clerk-key")), http.StatusForbidden, "repair")
	assert.True(t, ok[wire.Ack](t, erase(s)).OK)
	refused(t, erase(s), http.StatusNotFound, "no such run")
}

func TestABulkActionIsCountedConfirmedAndFollowed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, uid := range []string{"a", "b"} {
		s.start("Refund", uid)
	}
	s.start("Chat", "chat")
	const refunds = "/v1/bulk?workflow=refund"
	for says, r := range map[string]response{
		"the filter is empty":        s.post("/v1/bulk", `{"action": "cancel", "confirm": 3}`),
		"the filter label is empty":  s.post(refunds+"&label=", `{"action": "cancel", "confirm": 3}`),
		"the filter status is empty": s.post(refunds+"&status=,", `{"action": "cancel", "confirm": 3}`),
		"a filter goes in the query": s.post(refunds, `{"action": "cancel", "confirm": 3, "task_uid": "a"}`),
		"stalled cannot be false":    s.post(refunds+"&stalled=false", `{"action": "cancel", "confirm": 3}`),
		"no limit":                   s.post(refunds+"&limit=50", `{"action": "cancel", "confirm": 3}`),
		"selects none":               s.post(refunds+"&status=open", `{"action": "delete"}`),
		"confirm must be":            s.post(refunds, `{"action": "cancel", "confirm": true}`),
		"the action":                 s.post(refunds, `{"action": "fork"}`),
	} {
		refused(t, r, http.StatusUnprocessableEntity, says)
	}
	refused(t, s.post("/v1/bulk?workflow=Absent", `{"action": "signal", "name": "decision"}`), http.StatusUnprocessableEntity, "Absent")
	refused(t, s.post(refunds, `{"action": "signal", "name": "decison"}`), http.StatusUnprocessableEntity, "has no signal")
	preview := ok[wire.Bulk](t, s.post(refunds, `{"action": "Signal", "name": "decision", "payload": true}`))
	assert.Equal(t, "preview 2 status=queued&status=running&status=waiting&workflow=Refund", fmt.Sprint(preview.State, " ", preview.Total, " ", preview.Filter))
	refused(t, s.post(refunds, `{"action": "cancel", "confirm": 0}`), http.StatusConflict, "2 runs match")
	refused(t, s.get("/v1/bulk/"+preview.ID), http.StatusNotFound, "no such bulk action")
	assert.JSONEq(t, `{"items": []}`, s.get("/v1/bulk").body)

	ok[wire.Bulk](t, s.post(refunds, `{"action": "signal", "name": "decision", "payload": true, "confirm": 2, "id": "yes"}`))
	assert.Equal(t, "shop (bulk yes)", s.await("a", wire.Completed).Signals[0].SentBy)
	require.Eventually(t, func() bool { return ok[wire.Bulk](t, s.get("/v1/bulk/yes")).State == "completed" }, patience, tick)
	assert.Equal(t, 2, ok[wire.Bulk](t, s.post("/v1/bulk/yes/stop", "")).Done)
	assert.Len(t, ok[wire.Bulks](t, s.get("/v1/bulk")).Items, 1)
}

func TestAServerWithNoWorkflowsServesThoseThatWorkersPublish(t *testing.T) {
	t.Parallel()
	codec := must(durable.NewAESCodec(make([]byte, 32)))
	for _, codec := range []durable.Codec{nil, codec} {
		config := durable.Config{Schema: pgtest.Schema(t), Logger: quiet}
		client := must(durable.New(t.Context(), pgtest.Pool(t), config))
		t.Cleanup(func() { client.Stop(context.Background()) })
		s := mount(t, api.Config{Backend: api.NewLibrary(client, nil)})
		const start = `{"workflow": "refund", "task_uid": "a", "arguments": {"amount": 5}}`
		refused(t, s.post("/v1/workflows", start), http.StatusUnprocessableEntity, "no live worker")

		config.Codec = codec
		library(t, config, func(c durable.Config) (*durable.Client, error) { return durable.New(t.Context(), pgtest.Pool(t), c) })
		operations := ok[wire.Operations](t, s.get("/v1/operations"))
		require.Len(t, operations.Catalog, len(workflows()))
		assert.NotEmpty(t, operations.Catalog[0].UpdatePayloads["withdraw"])
		if assert.Equal(t, codec != nil, operations.Encrypted); codec != nil {
			refused(t, s.post("/v1/workflows", start), http.StatusConflict, "encrypted")
			refused(t, s.post("/v1/bulk?workflow=Refund", `{"action": "signal", "name": "decision", "payload": true, "confirm": 0}`), http.StatusConflict, "encrypted")
			continue
		}
		refused(t, s.post("/v1/workflows", strings.Replace(start, "5", `"five"`, 1)), http.StatusUnprocessableEntity, "amount")
		assert.Equal(t, "payments", ok[wire.Run](t, s.post("/v1/workflows", start)).Queue)
		refused(t, s.post("/v1/workflows/a/signal", `{"name": "decision", "payload": 1}`), http.StatusUnprocessableEntity, "boolean")
		ok[wire.Ack](t, s.post("/v1/workflows/a/signal", `{"name": "Decision", "payload": true}`))
		assert.JSONEq(t, "true", string(s.await("a", wire.Completed).Result))
		assert.Contains(t, s.post("/v1/workflows/ann/update", `{"name": "withdraw", "payload": 70, "or_start": {"workflow": "Account", "arguments": {"amount": 100}}}`).body, `"reply":30`)
	}
}
