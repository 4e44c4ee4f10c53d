package ops

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

const uids = "#runs tbody td:first-child"

func setUp(t *testing.T) (tab, *shop) {
	t.Parallel()
	return newTab(t), newShop(t, rig.Postgres(t))
}

func TestRunsAreFilteredSearchedAndPaged(t *testing.T) {
	b, s := setUp(t)
	all := s.packed(52)
	s.declined("charge-1")

	b.open(s.url)
	b.lists(uids, append([]string{"charge-1"}, all[:49]...)...)
	b.click("#next")
	b.lists(uids, all[49:]...)
	b.click("#previous")
	b.shows(uids, "charge-1")

	b.fill("[name=uid_prefix]", " pack-5 ")
	b.lists(uids, "pack-51", "pack-50")
	b.fill("[name=status]", "failed")
	b.shows("#runs", "No run matches")
	b.fill("[name=uid_prefix]", "")
	b.lists(uids, "charge-1")

	b.open(s.url + "#/runs?workflow=Charge&queue=orders")
	b.lists(uids, "charge-1")
	b.lists("select option:checked", "Any status", "Charge", "orders")
	b.click(uids + " a")
	b.shows("#why", "DECLINED", "no funds")
}

func TestARunIsFollowedLiveThroughASignalAndAnAdoption(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{"id": 9007199254740993, "price": 0.10}`)
	b.open(s.runURL("o"))
	b.shows("#why", "Waiting for the signal decision, or a timer that ends in 59 min")
	b.shows("#values", `"id": 9007199254740993`, `"price": 0.10`)
	b.shows(".event", "reserve2 attempts", "childo-box")
	b.shows("#children", "o-box", "Pack")

	s.worker.Stop(t.Context())
	s.work("v2")
	b.click("[name=signal]")
	b.fill("dialog textarea", `{"total": `)
	b.click("dialog [type=submit]")
	b.shows("dialog .notice", "not JSON")
	b.fill("dialog textarea", `{"total": 18446744073709551615}`)
	b.confirm()

	b.lists("#status .badge", "completed")
	b.shows("#values", `"total": 18446744073709551615`)
	b.shows(".event", "signaldecision", "adoptedfrom version v1", "stepship")
	b.click(".event:last-child summary")
	b.shows(".detail", "18446744073709551615")
	assert.Equal(t, "console", s.Describe("o").Signals[0].By)
}

func TestButtonsPauseResumeCancelRetryAndFork(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	b.open(s.runURL("o"))
	b.click("[name=pause]")
	b.confirm()
	assert.True(t, s.Describe("o").Paused)
	b.shows("#why", "Paused")
	b.click("[name=resume]")
	b.confirm()
	assert.False(t, s.Describe("o").Paused)

	b.click("[name=cancel]")
	b.fill("dialog [name=reason]", "wrong address")
	b.confirm()
	assert.Equal(t, "wrong address", s.Until("o", durable.Cancelled).Cancel.Reason)
	b.lists("#actions button", "Fork", "Start again", "Delete")

	b.click("[name=fork]")
	b.fill("dialog [name=task_uid]", "o-box")
	b.click("dialog [type=submit]")
	b.shows("dialog .notice", "o-box")
	b.fill("dialog [name=task_uid]", "again")
	b.confirm()
	b.lists("h1", "again")
	assert.Equal(t, "o", s.Describe("again").ForkedFrom)

	rig.Start(s.Rig, charge, "c", "no funds")
	b.open(s.runURL("c"))
	b.click("[name=retry]")
	s.bankIsUp.Store(true)
	b.confirm()
	b.shows("#values", `"paid"`)
	b.shows(".event", "retried")
}

func TestUsersTextStaysText(t *testing.T) {
	b, s := setUp(t)
	const markup = `<b id=bold>"a/b" & 100% ?#é</b>`
	rig.Start(s.Rig, charge, markup, markup, durable.By(markup), durable.Labels(map[string]string{"note": markup}))
	b.open(s.url)
	b.lists(uids, markup)
	b.lists("#bold")
	b.click(uids + " a")
	b.lists("h1", markup)
	b.shows("#why", markup)
	b.shows("#summary", "Started by"+markup, "note: "+markup)
	b.click(".event summary")
	b.shows(".detail", "<b id=bold>")
	b.lists("#bold")
}

func TestQueuesExecutorsAndSchedulesAreShown(t *testing.T) {
	b, s := setUp(t)
	rig.Result(s.Rig, rig.Start(s.Rig, pack, "p", "box"))
	rig.Start(s.Rig, pack, "stuck", "box", durable.OnQueue("attic"))
	require.NoError(t, pack.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "restock", Cron: "0 3 1 1 *", TimeZone: "Europe/Paris"}, "box"))

	b.open(s.url + "#/queues")
	b.lists(".queue h2", "atticno worker", "orders", "warehouse")
	b.shows(".queue:first-of-type", "Backlog1", "Workers0")
	b.shows(".queue:last-child g:has(rect.completed)", "1 completed")
	b.click(`nav a[href$=executors]`)
	b.shows("#executors", "worker-v1servingv1orders, warehouse", "no worker polls the queue attic")
	b.click(`nav a[href$=schedules]`)
	b.shows("#schedules", "restock", "WorkflowPackQueuewarehouseCron0 3 1 1 *Time zoneEurope/Paris")
	b.open(s.runURL("stuck"))
	b.shows("#why", "No live worker can run this")
}

func TestALongRunIsDrawnAPageAtATime(t *testing.T) {
	b, s := setUp(t)
	rig.Result(s.Rig, rig.Start(s.Rig, count, "long", 10_000))
	b.open(s.runURL("long"))
	b.shows("#views", "These are the latest")
	b.click("#journal")
	b.lists("#views [aria-current]", "Journal")
	branches := map[string]bool{}
	for {
		var last bool
		b.until("#earlier[aria-disabled=true], .event small", func(c *assert.CollectT, texts []string) {
			last = slices.Contains(texts, "Earlier")
			texts = slices.DeleteFunc(texts, func(text string) bool { return text == "Earlier" })
			require.NotEmpty(c, texts)
			require.False(c, branches[texts[0]], "the page has not turned yet")
			require.LessOrEqual(c, len(texts), 1000)
			for _, branch := range texts {
				branches[branch] = true
			}
		})
		if last {
			break
		}
		b.click("#earlier")
	}
	assert.Equal(t, 10_000, len(branches))
}

func TestThePageOutlastsAnOutageAndAnEngineWithoutExtras(t *testing.T) {
	b, s := setUp(t)
	page, err := console.New(console.Config{Backend: struct{ api.Backend }{s.backend}})
	require.NoError(t, err)
	var away atomic.Bool
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			http.Error(w, "<h1>Bad gateway</h1>", http.StatusBadGateway)
			return
		}
		page.ServeHTTP(w, r)
	}))
	b.open(url + "/#/queues")
	b.shows("#queues", "This engine does not measure throughput")
	away.Store(true)
	b.shows("#problem", "502")
	away.Store(false)
	b.lists("#problem")
	b.open(url + "/#/run?uid=nothing")
	b.shows(".problem", "No such run")
}

func TestAPageOfAnotherSiteCanNeitherReadNorDriveIt(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	run := s.url + "api/durable/v1/workflows/o"
	b.open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><a href="%s">The run</a>`, s.runURL("o"))
	})))
	read, err := evaluate[string](b, `fetch(%q).then((answer) => answer.text(), () => "refused")`, run)
	require.NoError(t, err)
	assert.Equal(t, "refused", read)
	_, err = evaluate[bool](b, `fetch(%q, {method: "POST", mode: "no-cors"}).then(() => true, () => true)`, run+"/cancel")
	require.NoError(t, err)
	assert.Nil(t, s.Describe("o").Cancel)

	b.click("a")
	b.shows("#why", "Waiting")
}
