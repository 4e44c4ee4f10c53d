package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	// batch starts as many children as it is told, of which the first three fail and the fourth has a child of its own.
	batch = durable.Workflow[int, int]{Name: "Batch"}
	item  = durable.Workflow[int, int]{Name: "Item"}

	batches = []durable.Handler{
		batch.Handle(func(ctx durable.Context, children int) (int, error) {
			futures := make([]*durable.Future[int], children)
			for i := range futures {
				var err error
				if futures[i], err = item.Child(ctx, fmt.Sprint(ctx.UID(), "-", i), i); err != nil {
					return 0, err
				}
			}
			_, err := durable.All(ctx, futures...)
			return children, err
		}),
		item.Handle(func(ctx durable.Context, i int) (int, error) {
			if i < 3 {
				return 0, &durable.Error{Code: "SOLD_OUT", Message: "none is left"}
			}
			if i == 3 {
				return item.Call(ctx, ctx.UID()+"-part", 4)
			}
			return i, nil
		}),
	}
)

func TestChildrenThatFailedAreNamedAndDrawnSoAmongMany(t *testing.T) {
	b, s := setUp(t)
	s.Worker(batches...)
	for uid, children := range map[string]int{"few": 80, "many": 260} {
		rig.Start(s.Rig, batch, uid, children)
		s.Until(uid, durable.Failed)
		b.open(s.runURL(uid))
		// A failed child has two rows: its start, and the wait for it.
		b.lists(".event:has(.track.failed) .name .mono", slices.Repeat([]string{uid + "-0", uid + "-1", uid + "-2"}, 2)...)
		b.lists("#causes a", uid+"-0", uid+"-1", uid+"-2")
	}
	forgiving := durable.Workflow[int, int]{Name: "Forgiving"}
	s.Worker(forgiving.Handle(func(ctx durable.Context, _ int) (int, error) {
		_, _ = item.Call(ctx, "forgiven", 0)
		return 0, nil
	}))
	rig.Start(s.Rig, forgiving, "f", 0)
	b.open(s.runURL("f"))
	b.lists("#why", "1 child failed: forgiven.")

	b.open(s.runURL("few"))
	b.shows("#children .bar", "3 failed, 77 completed")
	b.click(`#children [aria-label="Children of few-3"]`)
	b.lists("#children .tree .tree a", "few-3-part")
	b.click("#children .tree .tree a")
	b.shows("#summary", "Parentfew-3")
}

func TestTheBannerLeadsToAFailureThatIsPagesBackAndForkOffersEveryStep(t *testing.T) {
	b, s := setUp(t)
	mailing := durable.Workflow[int, int]{Name: "Mailing"}
	s.Worker(mailing.Handle(func(ctx durable.Context, letters int) (int, error) {
		_ = durable.Do(ctx, "draft", func(context.Context) error { return &durable.Error{Code: "HANDLED"} })
		numbers := make([]int, letters)
		numbers[7] = 7
		_, err := durable.Map(ctx, "each", numbers, 100, func(ctx durable.Context, number int) (int, error) {
			return 0, durable.Do(ctx, "post", func(context.Context) error {
				if number == 7 {
					return &durable.Error{Code: "NO_ADDRESS", Message: "moved away"}
				}
				return nil
			})
		})
		return 0, err
	}))
	rig.Start(s.Rig, mailing, "m", 2500)
	s.Until("m", durable.Failed)

	b.open(s.runURL("m"))
	b.lists("#causes a", "post in /each/7")
	b.click("#causes a")
	for range 2 {
		b.shows(".event.sought[open]", "/each/7", "moved away")
		b.holds(`document.activeElement.closest(".sought")`)
		b.do(chromedp.Reload())
	}
	b.click("#later")
	b.holds(`document.querySelectorAll(".event").length >= 1000 && !document.querySelector(".sought")`)
	b.click("#failures")
	b.lists(".event .badge", "NO_ADDRESS", "HANDLED")
	b.click("[name=fork]")
	b.lists("dialog option", "the beginning", "draft", "post")
}

func TestALargeValueIsAnnouncedAndReadOnlyWhenAskedFor(t *testing.T) {
	b, s := setUp(t)
	report, note := durable.Workflow[int, string]{Name: "Report"}, durable.Signal[string]{Name: "note"}
	s.Worker(report.Handle(func(ctx durable.Context, size int) (string, error) {
		if _, err := note.Receive(ctx, durable.Forever); err != nil {
			return "", err
		}
		_, err := durable.Step(ctx, "render", func(context.Context) (string, error) { return "step" + strings.Repeat("s", 17<<10), nil })
		return "result" + strings.Repeat("r", size), err
	}))
	run := rig.Start(s.Rig, report, "r", 6<<20)
	require.NoError(t, note.Send(t.Context(), s.Client(), "r", "signal"+strings.Repeat("n", 20<<10)))
	rig.Result(s.Rig, run)

	asked := &rig.Tally{}
	b.open(s.mount(console.Config{}, func(_ http.ResponseWriter, r *http.Request) bool {
		asked.Add(strings.TrimPrefix(r.URL.Path, "/ops/api/durable/v1/") + r.URL.Query().Get("task_uid"))
		return true
	}) + "#/run?uid=r")
	b.shows("#values", "This value is 6.0 MiB")
	assert.Zero(t, asked.All()["workflows/r/values/result"])
	b.click("#values .load")
	b.shows("#values", `"resultrrr`, "20,000 of 6,291,")

	read[bool](b, `(document.querySelectorAll(".event").forEach((row) => { row.open = true; }), true)`)
	b.shows(".event .omitted", "21 KiB", "18 KiB")
	read[bool](b, `(document.querySelectorAll(".event .load").forEach((button) => button.click()), true)`)
	b.shows(".event pre", `"signalnnn`, `"stepsss`)

	s.Eventually("the page has looked again", func() bool { return asked.All()["workflowsr"] > 0 })
	assert.Equal(t, 1, asked.All()["workflows/r"])
	assert.Equal(t, 1, asked.All()["workflows/r/values/result"])
}

func TestBannersTellADeadlineADelayAndABackOffAsWhatTheyAre(t *testing.T) {
	b, s := setUp(t)
	flaky := durable.Workflow[int, int]{Name: "Flaky"}
	s.Worker(flaky.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "call", func(context.Context) error { return &durable.Error{Code: "BUSY"} },
			durable.Retry(durable.RetryPolicy{Delay: time.Hour}))
	}))
	rig.Start(s.Rig, flaky, "late", 0, durable.Timeout(100*time.Millisecond))
	rig.Start(s.Rig, flaky, "delayed", 0, durable.Delay(time.Hour))
	rig.Start(s.Rig, flaky, "backing-off", 0)
	for uid, banner := range map[string]string{
		"late":        `^Its deadline passed at [^.]*\.$`,
		"delayed":     `^Delayed: it joins its queue in 59 min, at [^.]*\.$`,
		"backing-off": `^Waiting for another attempt at call in (59 min|1 h)[^,]*\.$`,
	} {
		b.open(s.runURL(uid))
		b.until("#why", func(c *assert.CollectT, texts []string) { assert.Regexp(c, banner, strings.Join(texts, "")) })
		assert.NotContains(t, read[string](b, `document.body.textContent`), "no reason given")
	}
}

func TestAForksTimelineHasItsPastInOrderAndThenTheFork(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	require.NoError(t, decision.Send(t.Context(), s.Client(), "o", []byte(`1`)))
	s.Until("o", durable.Completed)
	fork, err := s.Client().Fork(t.Context(), "o", "ship", "again")
	require.NoError(t, err)
	rig.Result(s.Rig, fork)
	b.open(s.runURL("again"))
	b.lists(".event .kind", "step", "child", "wait", "signal", "forked", "step")
}

var (
	// chat publishes each word that it is sent, until one is empty.
	chat     = durable.Workflow[int, int]{Name: "Chat"}
	word     = durable.Signal[string]{Name: "word"}
	chatting = chat.Handle(func(ctx durable.Context, _ int) (int, error) {
		for heard := 1; ; heard++ {
			text, err := word.Receive(ctx, durable.Forever)
			if err != nil || text == "" {
				return heard, err
			}
			err = errors.Join(durable.State[int]{Name: "heard"}.Set(ctx, heard), durable.State[string]{Name: "last"}.Set(ctx, text),
				durable.Stream[string]{Name: "words"}.Append(ctx, text))
			if err != nil {
				return 0, err
			}
		}
	})
)

func TestStateAndAStreamAreFollowedLiveThroughABrokenConnection(t *testing.T) {
	b, s := setUp(t)
	s.Worker(chatting)
	say := func(text string) { require.NoError(t, word.Send(t.Context(), s.Client(), "c", text)) }
	rig.Start(s.Rig, chat, "c", 0)
	hangUps := make(chan context.CancelFunc, 10)
	b.open(s.mount(console.Config{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/streams/") {
			ctx, hangUp := context.WithCancel(r.Context())
			*r = *r.WithContext(ctx)
			hangUps <- hangUp
		}
		return true
	}) + "#/run?uid=c")
	b.shows("#why", "the signal word")

	say("<b>one</b>")
	b.lists("#state pre", "1")
	b.lists("#stream .item", `"<b>one</b>"`)
	rig.Await(s.Rig, hangUps)()
	say("two")
	b.lists("#stream .item", `"<b>one</b>"`, `"two"`)
	b.lists("#state pre", "2")
	b.fill("#state select", "last")
	b.lists("#state pre", `"two"`)
	say("")
	b.lists("#stream .footnote", "2 items")
}

func TestACancelThatNoWorkerCanCarryOutSaysSo(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	s.worker.Stop(t.Context())
	require.NoError(t, s.Client().Cancel(t.Context(), "o", "a mistake"))
	b.open(s.runURL("o"))
	b.shows("#why", "a mistake", "No live worker can run this")
}

func TestAStalledChildIsListedBeforeThoseThatMerelyWait(t *testing.T) {
	b, s := setUp(t)
	parent := durable.Workflow[int, int]{Name: "Parent"}
	s.Worker(parent.Handle(func(ctx durable.Context, _ int) (int, error) {
		if _, err := order.Child(ctx, "a", json.RawMessage(`{}`)); err != nil {
			return 0, err
		}
		_, err := price.Call(ctx, "b", "no price list")
		return 0, err
	}))
	rig.Start(s.Rig, parent, "parent", 0)
	b.open(s.runURL("parent"))
	b.shows("#children", "1 stalled, 1 waiting")
	b.lists("#children .child a", "b", "a")
}
