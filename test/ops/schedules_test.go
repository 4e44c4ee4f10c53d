package ops

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAScheduleIsDrivenFromTheConsole(t *testing.T) {
	b, s := setUp(t)
	require.NoError(t, pack.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "restock", Cron: "0 3 29 2 *"}, "box"))
	b.open(s.url + "#/schedules")

	b.click("[name=pause]")
	b.fill("dialog [name=reason]", "stocktaking")
	b.confirm()
	b.shows("#schedules", "paused", "stocktaking")

	b.click("[name=backfill]")
	b.fill("dialog [name=from]", "2024-01-01T00:00")
	b.fill("dialog [name=to]", "2025-01-01T00:00")
	b.confirm()
	s.Until("restock@2024-02-29T03:00:00Z", durable.Completed)

	b.click("[name=resume]")
	b.confirm()
	b.lists(".schedule button", "Pause", "Trigger", "Backfill", "Delete")

	b.click("[name=trigger]")
	b.fill("dialog [name=task_uid]", "by-hand")
	b.confirm()
	b.lists("h1", "by-hand")
}

func TestAScheduleIsCreatedAndDeletedFromTheConsole(t *testing.T) {
	b, s := setUp(t)
	b.open(s.url + "#/schedules")
	create := func(cron string) {
		b.fill("dialog [name=name]", "restock")
		b.fill("dialog [name=cron]", cron)
		b.fill("dialog [name=time_zone]", "Europe/Paris")
		b.fill("dialog [name=workflow]", "Pack")
		b.shows("dialog fieldset", "JSON: text")
		b.fill("dialog [name=arguments]", `"crate"`)
		b.click("dialog [type=submit]")
	}
	b.click("[name=new-schedule]")
	create("61 * * * *")
	b.shows("dialog [role=alert]", "61")
	create("0 3 29 2 *")
	b.shows(".schedule", "restock", "Europe/Paris", "never")
	b.lists("dialog")
	run, err := s.Client().TriggerSchedule(t.Context(), "restock", "")
	require.NoError(t, err)
	assert.JSONEq(t, `"crate"`, string(rig.Result(s.Rig, run)))

	b.click("[name=new-schedule]")
	create("@daily")
	b.shows("dialog [role=alert]", "already")
	b.press(kb.Escape)
	b.lists("dialog")
	b.click("[name=delete]")
	b.confirm()
	b.shows("#schedules", "No schedules")
}

func TestSchedulesThatFailOrStartNothingStandOut(t *testing.T) {
	b, s := setUp(t)
	long := strings.Repeat("nightly-reconciliation-", 8)
	every := func(name string) durable.Schedule { return durable.Schedule{Name: long + name, Cron: "@every 1s"} }
	require.NoError(t, charge.Schedule(t.Context(), s.Client(), every("a"), "no funds"))
	require.NoError(t, order.Schedule(t.Context(), s.Client(), every("b"), json.RawMessage(`{}`)))
	require.NoError(t, pack.Schedule(t.Context(), s.Client(), every("c"), "box"))
	var ahead atomic.Int64
	b.open(s.mount(console.Config{}, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Date", time.Now().Add(time.Duration(ahead.Load())).UTC().Format(http.TimeFormat))
		return true
	}) + "#/schedules")

	b.shows(".schedule:nth-of-type(1)", "failing", "runs failed, the latest with DECLINED: no funds")
	b.shows(".schedule:nth-of-type(2)", "skipping", "It has skipped", "is still open")
	b.holds(`document.querySelector(".schedule:nth-of-type(3):has(.outcome.completed):not(:has(.badge, .notice))")`)
	b.holds(`[...document.querySelectorAll(".schedule h2")].every((name) => name.scrollWidth <= name.clientWidth)`)

	s.worker.Stop(t.Context())
	ahead.Store(int64(3 * time.Minute))
	b.shows(".schedule:nth-of-type(3)", "overdue", "has not started")
}

func TestASchedulesEndingsAreNotThoseOfItsRunsChildren(t *testing.T) {
	b, s := setUp(t)
	nightly := durable.Workflow[int, int]{Name: "Nightly"}
	s.Worker(nightly.Handle(func(ctx durable.Context, _ int) (int, error) {
		if _, err := pack.Call(ctx, ctx.UID()+"-box", "box"); err != nil {
			return 0, err
		}
		return 0, &durable.Error{Code: "LOST"}
	}))
	require.NoError(t, nightly.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "nightly", Cron: "0 3 29 2 *"}, 0))
	for _, uid := range []string{"nightly@1", "nightly@2"} {
		_, err := s.Client().TriggerSchedule(t.Context(), "nightly", uid)
		require.NoError(t, err)
		s.Until(uid, durable.Failed)
	}
	b.open(s.url + "#/schedules")
	b.shows(".schedule", "Its last 2 runs failed")
	b.lists(".outcome.completed")
}
