package ops

import (
	"testing"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/account"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestARunIsUpdatedAndStartedAgainFromTheConsole(t *testing.T) {
	b, s := setUp(t)
	const uid = "<b>ann</b>/1"
	rig.Start(s.Rig, durable.Workflow[account.Balance, int64]{Name: "Account", Queue: "orders"}, uid, account.Balance{Amount: 9007199254740995},
		durable.Labels(map[string]string{"customer": "ann", "traceparent": "of the first start"}))
	b.open(s.runURL(uid))
	b.shows("#why", "the update withdraw")

	b.click("[name=update]")
	for _, try := range [][2]string{{"two", "not JSON"}, {"9007199254740996", "The workflow refused. INVALID: only 9007199254740995 is left"}} {
		b.fill("dialog [name=payload]", try[0])
		b.click("dialog [type=submit]")
		b.shows("dialog [role=alert]", try[1])
	}
	b.fill("dialog [name=payload]", "2")
	b.click("dialog [type=submit]")
	b.shows("#reply", "9007199254740993")
	b.click("dialog:has(#reply) button")
	b.lists("dialog")
	b.shows("#timeline", "updatewithdraw")

	b.click("[name=terminate]")
	b.confirm()
	b.click("[name=start-again]")
	b.confirm()
	b.shows("#summary", "Previous run", uid+"~")
	b.shows("#values", "9007199254740995")
	b.lists(".labels a", "customer: ann")
}
