package ops

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAStalledRunIsFoundExplainedAndRetried(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("sound", `{}`)
	message := "<b id=bold>no price list</b>\n" + strings.Repeat("and more ", 300) + "to the end"
	rig.Start(s.Rig, price, "p", message)

	b.open(s.url + "#/executors")
	b.shows("#executors .notice", "Not healthy", "stalled runs of Price: 1")
	b.click("#executors .notice a")
	b.lists(uids, "p")
	b.lists("#runs .badge", "waiting", "stalled")
	b.shows("#runs .error", "PANIC")
	b.fill("[name=status]", "waiting")
	b.lists(uids, "sound", "p")
	b.fill("[name=status]", "stalled")
	b.lists(uids, "p")

	b.click(uids + " a")
	b.shows(".stall", "Stalled with PANIC on version v1", message)
	b.shows(".stall .trace", "shop_test.go")
	b.lists("#bold")
	b.lists("#actions button", "Signal", "Pause", "Retry", "Fork", "Cancel", "Terminate")
	b.click("[name=retry]")
	s.bankIsUp.Store(true)
	b.confirm()
	b.shows("#values", `"priced"`)
	b.lists(".stall")
}

func TestAStalledRunIsTerminatedWithAReason(t *testing.T) {
	b, s := setUp(t)
	rig.Start(s.Rig, price, "p", "no price list")
	b.open(s.runURL("p"))
	b.shows(".stall", "no price list")
	b.click("[name=terminate]")
	b.fill("dialog [name=reason]", "beyond repair")
	assert.Equal(t, durable.Waiting, s.Describe("p").Status, "nothing happens until it is confirmed")
	b.confirm()
	b.lists("#status .badge", "cancelled", "terminated")
	b.lists("#why .notice", "Terminated by console: beyond repair")
	b.lists("#actions button", "Fork", "Start again", "Delete")
}

func TestADoubtIsAcceptedAndTheJournalSaysByWhom(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	s.worker.Stop(t.Context())
	s.firstStep = "hold"
	s.work("v2")
	require.NoError(t, decision.Send(t.Context(), s.Client(), "o", json.RawMessage(`"yes"`)))

	b.open(s.runURL("o"))
	b.shows(".stall", "JOURNAL_MISMATCH", "reserve", "hold", "you can accept it")
	b.lists(".stall .trace")
	b.click("[name=accept]")
	b.confirm()
	b.lists("#status .badge", "completed")
	b.click("#journal")
	b.shows(".event", "accepteda doubt, by console", "verdictthe changed code of v2 fits", "stephold")
}
