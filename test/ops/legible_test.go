package ops

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

//go:embed testdata/illegible.js
var illegible string

// isLegible checks the page on a laptop and a phone, light and dark. With SCREENSHOTS set to a folder, it leaves a picture of each there.
func (b tab) isLegible(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1280} {
		for _, theme := range []string{"dark", "light"} {
			b.do(chromedp.EmulateViewport(width, 800))
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
			})
			require.NoError(b.t, err)
			assert.Empty(b.t, read[[]string](b, "%s", illegible), "%s, %s and %d wide", name, theme, width)
			if folder := os.Getenv("SCREENSHOTS"); folder != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				require.NoError(b.t, err)
				require.NoError(b.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, theme)), picture, 0o600))
			}
		}
	}
}

func TestEveryPageIsLegibleOnALaptopAndAPhoneLightAndDark(t *testing.T) {
	b, s := setUp(t)
	s.Node(durable.Config{Workflows: append([]durable.Handler{chatting, billing}, batches...), Name: "back-office", Version: "v2"})
	s.awaitDecision("order-1042", `{"customer": "ann", "lines": ["tea", "cups"]}`)
	require.NoError(t, s.Client().Pause(t.Context(), "order-1042", durable.By("support"), durable.Because("the address is in doubt")))
	s.declined("charge-of-a-customer-whose-name-is-long-and-ends-in-7", durable.Labels(map[string]string{"customer": "ann"}))
	rig.Start(s.Rig, price, "price-1", "no price list")
	rig.Start(s.Rig, pack, "stuck", "box", durable.OnQueue("attic"))
	rig.Start(s.Rig, order, "withdrawn", json.RawMessage(`{}`), durable.Delay(rig.Patience))
	rig.Start(s.Rig, batch, "batch", 6)
	rig.Start(s.Rig, chat, "chat", 0)
	require.NoError(t, cmp.Or(
		s.Client().Cancel(t.Context(), "withdrawn", ""), word.Send(t.Context(), s.Client(), "chat", "hello"),
		charge.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "collect-dues", Cron: "0 3 * * *", TimeZone: "Europe/Paris"}, "no funds"),
		pack.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "restock", Cron: "@hourly"}, "box")))
	_, err := s.Client().TriggerSchedule(t.Context(), "collect-dues", "collect-dues@by-hand")
	require.NoError(t, err)
	s.Until("batch", durable.Failed)

	b.open(s.mount(console.Config{Backend: api.NewLibrary(s.Client(), nil)}, nil))
	visit := func(name, address, loaded string, clicks ...string) {
		b.turnTo(address)
		for _, selector := range clicks {
			b.click(selector)
		}
		b.holds(`document.querySelector(%q)`, loaded)
		b.isLegible(name)
	}
	needsNoScrolling := func(selector string) {
		b.do(chromedp.EmulateViewport(390, 800))
		assert.True(t, read[bool](b, `[...document.querySelectorAll(%q)].every((e) => e.getBoundingClientRect().right <= innerWidth)`, selector), selector)
	}
	visit("runs", "runs", "main:has(.chip):has(#runs .cancelled)", "#more-filters")
	needsNoScrolling("#runs .badge")
	visit("waiting", "run?uid=order-1042", "#children")
	visit("children", "run?uid=batch", "main:has(#causes) .tree .tree", `[aria-label="Children of batch-3"]`, ".event summary")
	visit("stalled", "run?uid=price-1", ".stall")
	visit("published", "run?uid=chat", "main:has(#state pre) .item")
	visit("queues", "queues", ".queue rect")
	visit("executors", "executors", "#versions a")
	visit("schedules", "schedules", ".schedule .notice")
	visit("failures", "failures", "main:has(#failed td):has(#stalled td)")
	needsNoScrolling("#failed .wrap")
	visit("bulk-dialog", "failures", "#preview strong", "#failed [name=retry-all]")
	b.confirm()
	b.shows(".bulk .badge", "completed")
	b.isLegible("bulk")
	visit("start", "runs?workflow=Bill", key("cents"), "[name=start-a-run]")
}
