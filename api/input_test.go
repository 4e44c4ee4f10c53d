package api_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

func echoOf(arguments string) string {
	return `{"workflow": "Echo", "task_uid": "a", "arguments": ` + arguments + `}`
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestABadStartNamesTheFieldAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for body, says := range map[string]string{
		``:                     "workflow is required",
		`[]`:                   "must be a JSON object",
		`workflow=Echo`:        "must be a JSON object",
		`{"workflow": "Echo",`: "not valid JSON",
		echoOf(`1`) + `{}`:     "not valid JSON",
		echoOf(`NaN`):          "not valid JSON",
		echoOf("\"caf\xe9\""):  "UTF-8",
		"{\x00}\x00":           "UTF-8",

		echoOf(nested(api.MaxDepth)): "nests deeper",

		`{"workflow": "Echo"}`:                                                 "task_uid is required",
		`{"workflow": "Echo", "task_uid": "  "}`:                               "task_uid is required",
		`{"workflow": "Echo", "task_uid": 7}`:                                  "task_uid must be a string",
		`{"workflow": "Echo", "task_uid": ".."}`:                               "task_uid cannot be",
		`{"workflow": "Echo", "task_uid": "a\u0000b"}`:                         "task_uid holds a control character",
		`{"workflow": "Echo", "task_uid": "\ud800"}`:                           "not valid Unicode",
		`{"workflow": "Echo", "task_uid": "a", "Task_UID": "b"}`:               "task_uid is given twice",
		`{"workflow": "Ecko", "task_uid": "a"}`:                                `workflow "Ecko" is not one of Echo, Refund`,
		`{"workflow": "Echo", "task_uid": "a", "queue": "paymets"}`:            `queue "paymets" is not one of default, payments`,
		`{"workflow": "Echo", "task_uid": "a", "args": {"n": 1}}`:              "args is not a field of this request; does it belong in arguments?",
		`{"workflow": "Refund", "task_uid": "a", "arguments": {"amount": ""}}`: "amount",

		`{"workflow": "Echo", "task_uid": "` + strings.Repeat("x", api.MaxName+1) + `"}`: "task_uid is 256 bytes long",
	} {
		refused(t, s.post("/v1/workflows", body), http.StatusUnprocessableEntity, says)
	}
	assert.Empty(t, s.list(""))
}

func TestABadCommandNamesTheFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Refund", "a")
	for _, c := range []struct{ command, body, says string }{
		{"signal", `{"payload": true}`, "name is required"},
		{"signal", `{"name": "decisoin", "payload": true}`, `no signal "decisoin"`},
		{"signal", `{"name": "decision", "payload": "yes"}`, "payload"},
		{"signal", `{"name": "decision", "approved": true}`, "does it belong in payload?"},
		{"cancel", `{"reason": 7}`, "reason must be a string"},
		{"cancel", `{"why": "late"}`, "does it belong in reason?"},
		{"cancel", `{"reason": "` + strings.Repeat("x", api.MaxReason+1) + `"}`, "reason is 4097 bytes long"},
		{"fork", `{"step": "quote"}`, "task_uid is required"},
	} {
		refused(t, s.post("/v1/workflows/a/"+c.command, c.body), http.StatusUnprocessableEntity, c.says)
	}
	run := s.await("a", wire.Waiting)
	assert.Empty(t, run.Signals)
	assert.Nil(t, run.Cancel)
}

func TestABadQueryNamesTheParameter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for query, says := range map[string]string{
		"?limit=0": "limit", "?limit=ten": "limit", "?limit=1&limit=2": "limit is given twice",
		"?status=done": `status "done"`, "?cursor=nonsense": "cursor", "?task_uid=%zz": "query string", "?task_uid=a%00": "task_uid",
		"/a?wait=soon": "wait", "/a?wait=6m": "the limit is 5m", "/a%00b": "uid", "/%ff": "uid", "/a/streams/words?after=-1": "after",
	} {
		refused(t, s.get("/v1/workflows"+query), http.StatusUnprocessableEntity, says)
	}
}

func TestInputAsPeopleTypeItMeansTheSame(t *testing.T) {
	t.Parallel()
	s := newSite(t).with("Content-Type", "application/x-www-form-urlencoded").with("x-api-key", " shop-key ")
	run := ok[wire.Run](t, s.post("/v1/workflows/",
		"\uFEFF {\r\n\"Workflow\": \" refund\", \"TASK_UID\": \"Tsk_1\\n\", \"queue\": null, \"arguments\": {\"amount\": 1}, \"newer\": 1}\r\n"))
	assert.Equal(t, []string{"Tsk_1", "Refund", "payments"}, []string{run.UID, run.Workflow, run.Queue})
	ok[wire.Ack](t, s.post("/v1/workflows/Tsk_1%20/signal/", `{"name": "Decision ", "payload": true}`))
	s.await("Tsk_1/", wire.Completed)
	assert.Equal(t, http.StatusNotFound, s.get("/v1/workflows/tsk_1").status, "a uid keeps its case")
}

func TestAnyUIDCanBeReachedOnceEscaped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, uid := range []string{"exe_1:attempt-2", "a/signal", "100%", "a%2Fb", "a b+c", "é?#", strings.Repeat("x", api.MaxName)} {
		s.start("Refund", uid)
		ok[wire.Ack](t, s.post("/v1/workflows/"+url.PathEscape(uid)+"/signal", approve))
		assert.Equal(t, uid, s.await(url.PathEscape(uid), wire.Completed).UID)
	}
}

func TestSizeAndDepthAreAcceptedUpToTheirLimits(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	oversized := echoOf(`"` + strings.Repeat("x", api.MaxBody) + `"`)
	// Served directly: a real client can see the connection close before it has read the refusal.
	for _, body := range []io.Reader{strings.NewReader(oversized), io.MultiReader(strings.NewReader(oversized))} {
		refused(t, s.direct(http.MethodPost, "/v1/workflows", body), http.StatusRequestEntityTooLarge, "the body is larger")
	}
	refused(t, s.post("/v1/workflows", echoOf(`"`+strings.Repeat("x", api.MaxPayload-1)+`"`)), http.StatusRequestEntityTooLarge, "arguments is")
	assert.Empty(t, s.list(""))

	deepest := `{"brackets in text":"\"` + strings.Repeat("[", 2*api.MaxDepth) + `","deep":` + nested(api.MaxDepth-2) + `}`
	assert.Equal(t, deepest, string(ok[wire.Run](t, s.post("/v1/workflows", echoOf(deepest))).Arguments))
}

func TestAnErrorNeverReadsAsAnotherStatus(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, r := range []response{
		s.post("/v1/workflows", `{"workflow": "status=404", "task_uid": "a"}`),
		s.get("/v1/workflows?limit=status=409"),
		s.get("/status=409"),
	} {
		assert.Regexp(t, `status 40[49]`, r.body)
		assert.NotContains(t, r.body, "status=")
	}
}

func TestAStrayFieldBesideEmptyContentIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, empty := range []string{`{}`, "{ \n}"} {
		refused(t, s.post("/v1/workflows", `{"workflow": "Echo", "task_uid": "a", "arguments": `+empty+`, "args": {"n": 1}}`),
			http.StatusUnprocessableEntity, "args is not a field of this request; does it belong in arguments?")
	}
	assert.Empty(t, s.list(""))
	s.start("Refund", "a")
	refused(t, s.post("/v1/workflows/a/signal", `{"name": "decision", "payload": {}, "approved": true}`),
		http.StatusUnprocessableEntity, "does it belong in payload?")
}
