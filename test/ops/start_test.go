package ops

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

type invoice struct {
	Customer string   `json:"customer"`
	Cents    int64    `json:"cents"`
	Urgent   bool     `json:"urgent,omitempty"`
	Lines    []string `json:"lines,omitempty"`
}

var (
	bill    = durable.Workflow[invoice, invoice]{Name: "Bill"}
	amended = durable.Signal[invoice]{Name: "amended"}
	billing = bill.Handle(func(ctx durable.Context, _ invoice) (invoice, error) { return amended.Receive(ctx, durable.Forever) }, amended)
)

func key(name string) string { return "dialog [data-key=" + name + "]" }

func TestARunIsStartedAndSignalledThroughCheckedForms(t *testing.T) {
	b, s := setUp(t)
	s.Worker(billing)
	b.open(s.mount(console.Config{Backend: api.NewLibrary(s.Client(), nil)}, nil))
	b.shows("#runs", "No runs yet. Start one with the button above")
	b.click("[name=start-a-run]")
	b.fill("dialog [name=workflow]", "Bill")
	b.fill("dialog [name=task_uid]", "b1")
	b.holds(`document.querySelector(%q).validationMessage.includes("Every field is blank")`, "dialog [data-key]")
	b.fill("dialog [name=labels]", "customer: ann\nplan:a:b\n")
	b.fill(key("customer"), `Ann "A" Lee`)
	b.fill(key("urgent"), "true")
	for typed, refusal := range map[[2]string]string{
		{"1.5", ""}: "arguments.cents must be a whole number", {"2", `["tea", 3]`}: "arguments.lines[1] must be text",
	} {
		b.fill(key("cents"), typed[0])
		b.fill(key("lines"), typed[1])
		b.click("dialog [type=submit]")
		b.shows("dialog [role=alert]", refusal)
	}
	b.fill(key("cents"), "9007199254740993")
	b.fill(key("lines"), `["tea"`)
	b.holds(`document.querySelector(%q).validationMessage.includes("must be a list")`, key("lines"))
	b.fill(key("lines"), `["tea"]`)
	b.confirm()
	b.lists("h1", "b1")
	assert.Equal(t, `{"customer":"Ann \"A\" Lee","cents":9007199254740993,"urgent":true,"lines":["tea"]}`, string(s.Describe("b1").Input))

	assert.Equal(t, map[string]string{"customer": "ann", "plan": "a:b"}, s.Describe("b1").Labels)

	b.click("[name=signal]")
	b.fill(key("customer"), "Bob")
	b.click("dialog [name=as-json]")
	b.holds(`document.querySelector("dialog textarea[name=payload]").value.includes('"customer": "Bob"')`)
	b.fill("dialog [name=payload]", `{"customer": "Bob", "cents": "1"}`)
	b.click("dialog [type=submit]")
	b.shows("dialog [role=alert]", "payload.cents must be a whole number")
	b.fill("dialog [name=payload]", `{"customer": "Bob", "cents": 1}`)
	b.confirm()
	b.shows("#values", `"Bob"`)
	b.shows("#doings tbody tr", "consolestarted", "consolesent the signal amended")

	b.turnTo("runs")
	b.click("[name=start-a-run]")
	b.fill("dialog [name=workflow]", "Bill")
	b.fill("dialog [name=task_uid]", "b1")
	b.fill(key("customer"), "Cy")
	b.click("dialog [type=submit]")
	b.shows("dialog [role=alert]", "nothing was started")
}

func TestAStartWhoseAnswerWasLostLeadsToItsRunWhenRepeated(t *testing.T) {
	b, s := setUp(t)
	s.Worker(billing)
	config := console.Config{Backend: api.NewLibrary(s.Client(), nil)}
	behind, err := console.New(config)
	require.NoError(t, err)
	var lost atomic.Bool
	b.open(s.mount(config, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost || lost.Swap(true) {
			return true
		}
		http.StripPrefix("/ops", behind).ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
		return false
	}))
	b.click("[name=start-a-run]")
	b.fill("dialog [name=workflow]", "Bill")
	b.fill("dialog [name=task_uid]", "b1")
	b.fill(key("customer"), "Ann")
	b.click("dialog [type=submit]")
	b.shows("dialog [role=alert]", "504")
	s.Until("b1", durable.Waiting)
	b.confirm()
	b.lists("h1", "b1")
}

func TestStartAgainLeavesOutTheLabelsThatItWouldChangeAndSaysSo(t *testing.T) {
	b, s := setUp(t)
	s.Worker(billing)
	labels := map[string]string{"plan": "a:b", "a:b": "c", "empty": "", "lines": "one\ntwo:2", "spaced": "42 "}
	rig.Start(s.Rig, bill, "b1", invoice{Customer: "Ann"}, durable.Labels(labels))
	require.NoError(t, s.Client().Terminate(t.Context(), "b1", ""))
	b.open(s.mount(console.Config{Backend: api.NewLibrary(s.Client(), nil)}, nil) + "#/run?uid=b1")
	b.click("[name=start-again]")
	b.shows("dialog", `Left out, since they can't be written that way: "a:b", "empty", "lines", "spaced"`)
	b.shows("dialog", "Arguments")
	b.confirm()
	assert.Equal(t, map[string]string{"plan": "a:b"}, s.Until("b1", durable.Waiting).Labels)
}
