package ops

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAnUpdateKeepsTheFocusAndEveryScrollPosition(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{"lines": [`+strings.Repeat(`1,`, 200)+`1]}`)

	b.open(s.url + "#/queues")
	b.tabTo(".queue:last-of-type h2 a")
	rig.Start(s.Rig, pack, "stuck", "box", durable.OnQueue("attic"))
	b.refresh()
	b.shows(".queue", "attic")
	assert.Equal(t, "warehouse", read[string](b, `document.activeElement.textContent`))

	b.open(s.runURL("o"))
	b.act("#values pre", `e.focus(), e.scrollTop = 300`)
	require.NoError(t, decision.Send(t.Context(), s.Client(), "o", json.RawMessage(`1`)))
	b.lists("#status .badge", "completed")
	assert.Equal(t, 300, read[int](b, `document.activeElement.scrollTop`))

	b.do(chromedp.EmulateViewport(390, 800))
	b.open(s.url)
	b.lists(uids, "stuck", "o", "o-box")
	b.act(uids+" a", `e.focus(), e.closest(".scroll").scrollLeft = 150`)
	s.awaitDecision("later", `{}`)
	require.NoError(t, s.Client().Terminate(t.Context(), "stuck", ""))
	b.refresh()
	b.lists(uids, "later", "stuck", "later-box", "o", "o-box")
	assert.Equal(t, "stuck at 150", read[string](b, `document.activeElement.textContent + " at " + document.querySelector("#runs .scroll").scrollLeft`))
}

func TestARowStaysUnderAClickThatIsInProgress(t *testing.T) {
	b, s := setUp(t)
	s.packed(1)
	b.open(s.url)
	mouse := b.mouseAt(uids + " a")
	s.declined("newer")
	read[bool](b, `(performance.clearResourceTimings(), addEventListener("pointerdown", () => document.dispatchEvent(new Event("visibilitychange"))), true)`)
	wanted := read[string](b, `document.querySelector(%q).textContent`, uids)
	mouse(chromedp.MousePressed, 1)
	b.holds(`performance.getEntriesByType("resource").some(({ name }) => name.includes("v1/workflows?"))`)
	mouse(chromedp.MouseReleased, 1)
	b.lists("h1", wanted)
}

func TestAnOutageOfTheDatabaseIsToldWithoutWaitingForARead(t *testing.T) {
	t.Parallel()
	b, database := newTab(t), pgtest.Private(t, nil)
	// No read gives up within the test, so none can be what tells.
	client, err := durable.New(t.Context(), pgtest.PoolAt(t, database.URL()), durable.Config{CallTimeout: 2 * rig.Patience, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { client.Stop(t.Context()) })
	handler, err := console.New(console.Config{Backend: api.NewLibrary(client, nil), CallTimeout: 2 * rig.Patience})
	require.NoError(t, err)
	b.open(serve(t, handler))
	b.shows("#runs", "No runs yet")
	b.lists("#live", "Live")

	database.Kill()
	b.shows("#problem", "The database is unavailable")
	b.lists("#live", "Retrying")
	require.NoError(t, database.Restart(t.Context()))
	_, err = pack.Start(t.Context(), client, "after", "box")
	require.NoError(t, err)
	b.lists("#live", "Live")
	b.lists(uids, "after")
}

func TestAReaderIsOfferedNothingThatWouldBeRefused(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	s.declined("c")
	require.NoError(t, pack.Schedule(t.Context(), s.Client(), durable.Schedule{Name: "restock", Cron: "0 3 29 2 *"}, "box"))
	url := s.mount(console.Config{Authorizer: api.AuthorizerFunc(func(*http.Request) (api.Caller, error) {
		return api.Caller{Name: "auditor", Scopes: []api.Scope{api.ScopeRead}}, nil
	})}, nil)
	b.open(url)
	for address, loaded := range map[string]string{
		"run?uid=o": "Waiting", "run?uid=c": "DECLINED", "runs?workflow=Charge": "DECLINED", "failures": "no funds", "schedules": "restock",
	} {
		b.turnTo(address)
		b.shows("main", loaded)
		b.lists("#caller", "auditor")
		b.lists("main button[name]")
	}
}

func TestADoubleClickOpensOneDialogAndEscapeHidesNoRefusal(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	var posts atomic.Int32
	arrived, answer := make(chan bool, 10), make(chan bool)
	b.open(s.mount(console.Config{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			posts.Add(1)
			arrived <- true
			select {
			case <-answer:
			case <-t.Context().Done():
			}
		}
		return true
	}) + "#/run?uid=o")
	b.act("[name=fork]", "e.click(), e.click()")
	b.lists("dialog h2", "Fork this run")
	b.fill("dialog [name=task_uid]", "o-box")
	b.act("dialog [type=submit]", "e.click(), e.click()")
	rig.Await(s.Rig, arrived)
	b.press(kb.Escape)
	b.lists("dialog")
	close(answer)
	b.shows("#refusal", "Fork failed", "o-box")
	assert.EqualValues(t, 1, posts.Load())
}

func TestAnAddressThatNamesNothingShowsTheRuns(t *testing.T) {
	b, s := setUp(t)
	for _, address := range []string{"#/run?uid=", "#/run", "#/constructor", "#/run?uid=%20"} {
		b.open(s.url + address)
		b.shows("#runs", "No runs yet")
		b.lists(".problem, #problem")
	}
}

func TestAgesAreRightOnAViewersWrongClock(t *testing.T) {
	b, s := setUp(t)
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: `Date.now = ((now) => () => now() + 5 * 3600_000)(Date.now)`,
	})
	require.NoError(t, err)
	rig.Start(s.Rig, pack, "p", "box", durable.Delay(30*time.Minute))
	b.open(s.runURL("p"))
	b.until("#why time", func(c *assert.CollectT, texts []string) {
		assert.Regexp(c, `^in (28|29|30) min$`, strings.Join(texts, ""))
	})
}

func TestARunIsFoundAndRetriedWithTheKeyboardAlone(t *testing.T) {
	b, s := setUp(t)
	s.packed(2)
	s.declined("charge-1")
	s.bankIsUp.Store(true)
	b.open(s.url)
	b.tabTo(".skip")
	b.press(kb.Enter)
	b.tabTo("[name=uid_prefix]")
	b.press("cha")
	b.lists(uids, "charge-1")
	b.tabTo(uids + " a")
	b.press(kb.Enter)
	b.tabTo("[name=fork]")
	b.press(kb.Enter)
	b.holds(`document.activeElement.closest("dialog")`)
	b.press(kb.Escape)
	b.holds(`document.activeElement.name === "fork"`)
	b.tabTo(".event summary")
	b.press(kb.Enter)
	b.shows(".detail", "no funds")
	b.tabTo("[name=retry]")
	b.press(kb.Enter)
	b.holds(`document.activeElement.name === "reason"`)
	b.press("paid in" + kb.Enter)
	b.lists("#status .badge", "completed")
	b.shows("#doings", "consoleretriedpaid in")
}

func TestTheFocusStaysAmongTheButtonsWhenItsOwnIsReplaced(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	b.open(s.runURL("o"))
	b.tabTo("[name=pause]")
	b.press(kb.Enter)
	b.holds(`document.activeElement.name === "reason"`)
	b.press(kb.Enter)
	b.holds(`document.activeElement.name === "resume"`)
}
