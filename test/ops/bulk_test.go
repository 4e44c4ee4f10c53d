package ops

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestFailuresAreGroupedByCauseAndOneCauseIsRetried(t *testing.T) {
	b, s := setUp(t)
	for i := range 3 {
		s.declined(fmt.Sprint("c", i))
	}
	lost := durable.Workflow[int, int]{Name: "Lost"}
	s.Worker(lost.Handle(func(durable.Context, int) (int, error) {
		return 0, &durable.Error{Code: "LOST", Message: "in the post"}
	}))
	rig.Start(s.Rig, lost, "parcel", 0)
	rig.Start(s.Rig, price, "p", "no price list")

	b.open(s.url + "#/failures")
	b.shows("#failed tbody tr", "DECLINED3 runsRetry allno funds", "LOST1 runRetry allin the post")
	b.shows("#stalled tbody tr", "PANIC1 run", "no price list")
	s.bankIsUp.Store(true)
	b.click("#failed [name=retry-all]")
	b.shows("#preview", "3 runs match")
	assert.Equal(t, durable.Failed, s.Describe("c0").Status, "nothing happens until it is confirmed")
	b.fill("dialog [name=reason]", "the bank is back")
	b.confirm()
	b.shows(".bulk", "Retry 3 runs", "completed", "Done3", "Byconsole", "the bank is back")
	for i := range 3 {
		s.Until(fmt.Sprint("c", i), durable.Completed)
	}
	assert.Empty(t, s.Describe("parcel").Interventions)

	b.turnTo("failures")
	b.click("#stalled [name=retry-all]")
	b.confirm()
	s.Until("p", durable.Completed)
}

func TestEachBulkActionReachesTheFilteredRunsAndNoOthers(t *testing.T) {
	b, s := setUp(t)
	for _, uid := range []string{"a1", "a2", "b1", "c1", "other"} {
		s.awaitDecision(uid, `{}`)
	}
	b.open(s.url + "#/bulk")
	b.shows("#bulk", "None yet")
	choose := func(prefix, action string) {
		b.turnTo("runs?workflow=Order&uid_prefix=" + prefix)
		b.click("[name=act-on-all]")
		if action != "pause" { // It comes first while none of the runs has failed.
			b.fill("dialog [name=action]", action)
		}
	}
	do := func(verb string) {
		b.lists("dialog [type=submit]", verb)
		b.confirm()
		b.shows(".bulk .heading", verb+"completed")
	}
	choose("a", "pause")
	do("Pause 2 runs")
	assert.True(t, s.Describe("a2").Paused)
	choose("a", "resume")
	do("Resume 2 runs")
	choose("a", "signal")
	b.fill("dialog [name=name]", "decision")
	b.fill("dialog [name=payload]", `9007199254740993`)
	do("Signal 2 runs")
	assert.Equal(t, "9007199254740993", string(s.Until("a1", durable.Completed).Result))
	choose("b", "cancel")
	do("Cancel 1 run")
	s.Until("b1", durable.Cancelled)
	choose("c", "terminate")
	do("Terminate 1 run")
	assert.True(t, s.Describe("c1").Cancel.Terminated)
	s.Until("a2", durable.Completed)
	choose("a", "delete")
	do("Delete 2 runs")

	b.turnTo("runs?workflow=Order")
	b.lists(uids, "other", "c1", "b1")
	assert.Empty(t, s.Describe("other").Interventions)
}

func TestABulkActionNeedsAFilterOrAWordShowsRefusalsAndIsStopped(t *testing.T) {
	b, s := setUp(t)
	settled := durable.Workflow[int, int]{Name: "Settled"}
	s.Worker(settled.Handle(func(ctx durable.Context, _ int) (int, error) {
		if err := ctx.Settle(); err != nil {
			return 0, err
		}
		return 0, durable.Sleep(ctx, rig.Patience)
	}))
	rig.Start(s.Rig, settled, "shipped", 0)
	s.Until("shipped", durable.Waiting)
	for i := range 100 {
		rig.Start(s.Rig, pack, fmt.Sprint("stuck-", i), "box", durable.OnQueue("attic"))
	}

	b.open(s.url)
	b.click("[name=act-on-all]")
	b.fill("dialog [name=action]", "cancel")
	b.lists("dialog [type=submit][aria-disabled=true]", "Cancel")
	b.click("dialog [name=all]")
	b.shows("#preview", "101 runs match")
	b.fill("dialog [name=rate]", "1")
	b.confirm()
	b.shows(".bulk .refusals", "shipped")
	b.click("[name=stop]")
	b.confirm()
	b.shows(".bulk", "stopped", "Stopped byconsole")
	assert.Equal(t, durable.Queued, s.Describe("stuck-99").Status)
}

func TestAnEndedRunIsDeleted(t *testing.T) {
	b, s := setUp(t)
	s.packed(2)
	b.open(s.runURL("pack-00"))
	b.click("[name=delete]")
	b.confirm()
	b.lists(uids, "pack-01")
	_, err := s.Client().Describe(t.Context(), "pack-00")
	require.ErrorIs(t, err, durable.ErrNotFound)
}

func TestNoBulkActionIsOfferedOnAFilterThatThePageHasLeft(t *testing.T) {
	b, s := setUp(t)
	s.declined("ann")
	s.declined("bob")
	b.open(s.mount(console.Config{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("ended_after") != "1h" {
			return true
		}
		<-r.Context().Done()
		return false
	}) + "#/runs?status=failed")
	b.lists(uids, "bob", "ann")
	// The click comes before the pause after typing is over.
	b.act("[name=uid_prefix]", `e.value = "ann", e.dispatchEvent(new Event("input")), document.querySelector("[name=act-on-all]").click()`)
	b.lists(uids, "ann")
	b.lists("dialog")

	b.turnTo("runs?status=failed&label=")
	b.lists(uids, "bob", "ann")
	b.shows("#blank", "label")
	b.lists("[name=act-on-all]")

	b.turnTo("failures?span=all")
	b.shows("#failed", "2 runsRetry all")
	b.turnTo("failures?span=1h")
	b.lists(".segments [aria-current]", "1 hour")
	b.lists("#failed [name=retry-all]")
}

func TestPausedRunsAreFoundAndABulkPauseIsUndoneAlone(t *testing.T) {
	b, s := setUp(t)
	for _, uid := range []string{"held", "ordinary"} {
		s.awaitDecision(uid, `{}`)
	}
	require.NoError(t, s.Client().Pause(t.Context(), "held"))
	b.open(s.url)
	b.fill("[name=status]", "paused")
	b.lists(uids, "held")

	b.turnTo("runs?status=stalled&paused=true")
	b.lists("[name=status] :checked", "paused,stalled")
	b.turnTo("runs?status=open&paused=false")
	b.lists(uids, "held", "ordinary")
	b.shows("#negated", "paused")
	b.lists("[name=act-on-all]")

	b.turnTo("runs?status=OPEN")
	b.lists(uids, "held", "ordinary")
	b.lists("[name=status] :checked", "open")
	b.click("[name=act-on-all]")
	b.lists("dialog [type=submit]", "Pause 2 runs")
	b.confirm()
	b.click("[name=resume-them]")
	b.lists("dialog [type=submit]", "Resume 1 run")
	b.confirm()
	b.shows(".bulk .heading", "Resume 1 runcompleted")
	assert.Equal(t, []bool{true, false}, []bool{s.Describe("held").Paused, s.Describe("ordinary").Paused})
}
