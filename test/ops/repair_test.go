package ops

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestTheConsoleAsksWhyAndShowsWhoIntervened(t *testing.T) {
	b, s := setUp(t)
	s.awaitDecision("o", `{}`)
	b.open(s.runURL("o"))
	act := func(button, reason string) {
		b.click(button)
		b.fill("dialog [name=reason]", reason)
		b.confirm()
	}
	act("[name=pause]", "an audit")
	b.shows("#why", "Paused by console: an audit")
	for range 2 {
		require.NoError(t, decision.Send(t.Context(), s.Client(), "o", json.RawMessage(`1`)))
	}
	act("[name=resume]", "it is over")
	b.lists("#status .badge", "completed")
	b.shows(".event", "pausedan auditby console", "resumedit is overby console")
	b.until(".event .name", func(c *assert.CollectT, texts []string) {
		assert.Subset(c, texts, []string{"decision", "decisionunread"})
	})
	act("[name=fork]", "a trial")
	b.shows(".event", "forkeda trialby console")
	act("[name=cancel]", "no need")
	b.lists(".event:has(.track.cancelled .moment) .name", "no needby console")
}

func TestTheConsoleTellsARetryWhatToRedo(t *testing.T) {
	b, s := setUp(t)
	payout, calls := durable.Workflow[int, int]{Name: "Payout"}, &rig.Tally{}
	s.Worker(payout.Handle(func(ctx durable.Context, _ int) (int, error) {
		pay := func(way string) error {
			return durable.Do(ctx, way, func(context.Context) error {
				if calls.Add(way) == 1 {
					return &durable.Error{Code: "DECLINED", Message: way}
				}
				return nil
			})
		}
		if wire, cheque := pay("wire"), pay("cheque"); wire != nil && cheque != nil {
			return 0, errors.New("nothing worked")
		}
		return 0, nil
	}))
	rig.Start(s.Rig, payout, "p", 0)
	b.open(s.runURL("p"))
	b.click("[name=retry]")
	b.click("dialog [type=submit]")
	b.shows("dialog .notice", `"wire", "cheque"`)
	b.click("dialog [name=none]")
	b.confirm()
	b.shows(".event", "retriedno reason given")
	s.Until("p", durable.Failed)

	b.open(s.runURL("p"))
	b.click("[name=retry]")
	b.fill("dialog [name=names]", "cheque\n")
	b.fill("dialog [name=reason]", "new chequebook")
	b.confirm()
	b.lists("#status .badge", "completed")
	b.shows(".event", "chequebefore a retryDECLINED", "retriednew chequebookby console")
	b.until(".event .kind", func(c *assert.CollectT, texts []string) {
		assert.ElementsMatch(c, []string{"step", "step", "step", "retried", "retried"}, texts)
	})
	assert.Equal(t, map[string]int{"wire": 1, "cheque": 2}, calls.All())
}
