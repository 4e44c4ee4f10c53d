package api_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

func TestAScheduleIsPausedTriggeredAndBackfilled(t *testing.T) {
	t.Parallel()
	client := must(durable.NewInMemory(t.Context(), durable.Config{Logger: quiet}))
	t.Cleanup(func() { client.Stop(t.Context()) })
	require.NoError(t, refund.Schedule(t.Context(), client, durable.Schedule{Name: "eu/daily", Cron: "@daily"}, order{Amount: 5}))
	s := mount(t, api.Config{Backend: api.NewLibrary(client, workflows())})
	post := func(verb, body string) response { return s.post("/v1/schedules/eu%2Fdaily/"+verb, body) }
	listed := func() wire.Schedule { return ok[wire.Schedules](t, s.get("/v1/schedules")).Items[0] }

	ok[wire.Ack](t, post("pause", `{"reason": "moving"}`))
	assert.JSONEq(t, `{"amount": 5}`, string(ok[wire.Run](t, post("trigger", `{"task_uid": "a"}`)).Arguments))
	refused(t, post("trigger", `{"task_uid": "b"}`), http.StatusConflict, "still open")
	ok[wire.Run](t, post("trigger", `{"task_uid": "b", "overlapping": true}`))
	ok[wire.Ack](t, post("backfill", `{"from": "2024-03-01T00:00:00+01:00", "to": "2024-03-03T00:00:00Z"}`))
	schedule := listed()
	assert.True(t, schedule.Paused)
	assert.Equal(t, []int{1, 3}, []int{schedule.Backfill.First.Day(), schedule.Backfill.Last.Day()})
	require.Len(t, schedule.Interventions, 4)
	assert.Equal(t, []string{"shop", "moving"}, []string{schedule.Interventions[0].RequestedBy, schedule.Interventions[0].Reason})
	ok[wire.Ack](t, post("resume", ""))
	assert.False(t, listed().Paused)

	refused(t, post("trigger", ""), http.StatusUnprocessableEntity, "task_uid is required")
	refused(t, post("trigger", `{"task_uid": "c", "overlapping": "yes"}`), http.StatusUnprocessableEntity, "true or false")
	refused(t, post("backfill", `{"from": "2024-03-01", "to": "2024-03-03T00:00:00Z"}`), http.StatusUnprocessableEntity, "from must be a time")
	refused(t, post("backfill", `{"from": "2024-03-01T00:00:00Z"}`), http.StatusUnprocessableEntity, "to is required")
	refused(t, s.post("/v1/schedules/none/pause", ""), http.StatusNotFound, "no such schedule")
	refused(t, s.with(api.KeyHeader, "auditor-key").post("/v1/schedules/none/pause", ""), http.StatusForbidden, "repair")
}

func TestAScheduleIsCreatedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	create := func(fields string) response {
		return s.post("/v1/schedules", `{"name": " eu/daily ", "cron": "@daily", "workflow": "refund", `+fields+`}`)
	}
	refused(t, create(`"arguments": {"amount": "five"}`), http.StatusUnprocessableEntity, "arguments")
	refused(t, create(`"overlap": "never"`), http.StatusUnprocessableEntity, "never")
	refused(t, create(`"queue": "attic"`), http.StatusUnprocessableEntity, "attic")
	ok[wire.Ack](t, create(`"arguments": {"amount": 5}, "time_zone": "Europe/Paris", "overlap": "Allow"`))
	refused(t, create(`"arguments": {"amount": 6}`), http.StatusConflict, "already")
	assert.JSONEq(t, `{"amount": 5}`, string(ok[wire.Run](t, s.post("/v1/schedules/eu%2Fdaily/trigger", `{"task_uid": "a"}`)).Arguments))

	ok[wire.Ack](t, s.send(http.MethodDelete, "/v1/schedules/eu%2Fdaily", nil))
	refused(t, s.send(http.MethodDelete, "/v1/schedules/eu%2Fdaily", nil), http.StatusNotFound, "no such schedule")
}

func TestAScheduleWithAMisspeltFieldIsNotCreated(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const fields = `"name": "daily", "cron": "@daily", "workflow": "Refund", "arguments": {"amount": 5}`
	refused(t, s.post("/v1/schedules", `{`+fields+`, "timezone": "Europe/Paris"}`), http.StatusUnprocessableEntity, "timezone is not a field of this request")
	ok[wire.Ack](t, s.post("/v1/schedules", `{`+fields+`, "time_zone": "Europe/Paris"}`))
}
