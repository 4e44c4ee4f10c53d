package api_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api/wire"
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
