package ops

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestRunsAreFoundByEachFilterAndCounted(t *testing.T) {
	b, s := setUp(t)
	s.packed(2)
	s.declined("ann-charge", durable.Labels(map[string]string{"customer": "ann", "plan": "a:b"}), durable.Key("acme"))
	s.declined("bob-charge", durable.Labels(map[string]string{"customer": "bob", "plan": "a:b"}))
	rig.Start(s.Rig, pack, "stuck", "box", durable.OnQueue("attic"))

	b.open(s.url)
	b.shows("#counts", "5 runs", "completed 2", "failed 2", "queued 1")
	b.click("#more-filters")
	for _, search := range []struct {
		name, typed string
		found       []string
	}{
		{"label", "customer:ann", []string{"ann-charge"}},
		{"key", "acme", []string{"ann-charge"}},
		{"error_code", "DECLINED", []string{"bob-charge", "ann-charge"}},
		{"version", "v1", []string{"bob-charge", "ann-charge", "pack-01", "pack-00"}},
		{"uid_contains", "b-ch", []string{"bob-charge"}},
		{"status", "unserved", []string{"stuck"}},
		{"created_before", "2001-01-01T14:00", nil},
		{"ended_after", "2001-01-01T14:00", []string{"bob-charge", "ann-charge", "pack-01", "pack-00"}},
	} {
		b.fill("[name="+search.name+"]", search.typed)
		b.lists(uids, search.found...)
		b.click("#clear")
		b.shows(uids, "stuck", "pack-00")
	}

	b.open(s.runURL("ann-charge"))
	b.click(".labels a:last-child")
	b.lists(uids, "bob-charge", "ann-charge")
	b.fill(".further label:last-child input", "customer:bob")
	b.lists(uids, "bob-charge")

	b.open(s.url + "#/runs?uid_prefix=charge")
	b.click("#runs .empty a")
	b.lists(uids, "bob-charge", "ann-charge")
	b.open(s.url + "#/runs?group_by=workflow")
	b.lists("#counts .chip", "Pack 3", "Charge 2")
	b.click("#counts .chip:last-of-type")
	b.lists(uids, "bob-charge", "ann-charge")
	b.open(s.url + "#/runs?customer=ann")
	b.shows(".problem", "customer")
	b.lists(uids)
	b.turnTo("runs?workflow=Pack&workflow=Charge")
	b.shows(".problem", "twice")
	b.turnTo("runs?task_uid=stuck&status=queued&unserved=true")
	b.lists(uids, "stuck")
	b.lists("[name=status] :checked", "queued,unserved")
	b.holds(`document.querySelector("[name=task_uid]").value === "stuck"`)
}

func TestBackUndoesAFilterOrAPageAndReturnsToTheReadersPlace(t *testing.T) {
	b, s := setUp(t)
	all := s.packed(52)
	back := func() { read[bool](b, `(history.back(), true)`) }
	b.open(s.url)
	b.lists(uids, all[:50]...)

	b.tabTo("[name=uid_prefix]")
	b.press("pack-5")
	b.lists(uids, "pack-51", "pack-50")
	b.press("1")
	b.lists(uids, "pack-51")
	back()
	b.lists(uids, all[:50]...)
	b.holds(`document.querySelector("[name=uid_prefix]").value === ""`)

	b.click("#next")
	b.lists(uids, all[50:]...)
	b.do(chromedp.Reload())
	b.lists(uids, all[50:]...)
	back()
	b.lists(uids, all[:50]...)

	b.act(`a[href$="pack-10"]`, `e.focus(), scrollTo(0, 1100), e.click()`)
	b.lists("h1", "pack-10")
	back()
	b.holds(`scrollY === 1100 && document.activeElement.textContent === "pack-10"`)
}

func TestOpenRunsAreCountedByVersionUntilADeployIsOver(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("old", `{}`)
	s.worker.Stop(t.Context())
	s.work("v2")
	s.awaitDecision("new", `{}`)

	b.open(s.url + "#/executors")
	b.shows("#versions tbody tr", "v11 open runnone left", "v21 open run1")
	b.click("#versions a")
	b.lists(uids, "old")
	b.click(uids + " a")
	b.click("[name=terminate]")
	b.confirm()
	b.click("nav a[href$=executors]")
	b.lists("#versions td:nth-child(-n+2)", "v2", "1 open run")
}

func TestAQueueLeadsToItsBacklogAndSaysWhatHoldsItUp(t *testing.T) {
	b, s := setUp(t)
	slow := durable.Workflow[int, int]{Name: "Slow", Queue: "limited"}
	s.Node(durable.Config{
		Workflows: []durable.Handler{slow.Handle(func(durable.Context, int) (int, error) { return 0, nil })},
		Queues:    map[string]durable.Queue{"limited": {Limits: durable.Limits{Rate: 1, Period: 15 * time.Minute}}},
	})
	rig.Result(s.Rig, rig.Start(s.Rig, slow, "first", 0))
	rig.Start(s.Rig, slow, "held", 0)
	s.awaitDecision("waits", `{}`)
	rig.Start(s.Rig, durable.Workflow[int, int]{Name: "Refund", Queue: "orders"}, "unknown", 0)

	b.open(s.url + "#/queues")
	b.lists(".queue h2", "limitedlimited", "ordersunserved runs", "warehouse")
	b.shows(".queue .notice", "its limits allow: 1 in 15 min", "No worker of this queue has Refund")
	b.click(".queue:nth-of-type(2) h2 a")
	b.lists(uids, "unknown")
}
