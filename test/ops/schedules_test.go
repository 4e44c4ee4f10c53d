package ops

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
)

func TestAScheduleIsDrivenFromTheConsole(t *testing.T) {
	b, s := setUp(t)
	require.NoError(t, pack.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "restock", Cron: "0 3 29 2 *"}, "box"))
	b.open(s.url + "#/schedules")

	b.click("button.pause")
	b.fill("dialog [name=reason]", "stocktaking")
	b.confirm()
	b.shows("#schedules", "paused", "stocktaking")

	b.click("button.backfill")
	b.fill("dialog [name=from]", "2024-01-01T00:00:00Z")
	b.fill("dialog [name=to]", "2025-01-01T00:00:00Z")
	b.confirm()
	s.Until("restock@2024-02-29T03:00:00Z", durable.Completed)

	b.click("button.resume")
	b.confirm()
	b.lists("#schedules button", "Pause", "Trigger", "Backfill")

	b.click("button.trigger")
	b.fill("dialog [name=task_uid]", "by-hand")
	b.confirm()
	b.lists("h1", "by-hand")
}
