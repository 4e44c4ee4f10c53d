package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

func TestWorkGoesOnWithoutListenersAndTheyReturn(t *testing.T) {
	t.Parallel()
	ours, rivers := proxy.Listening(".durable"), proxy.Listening(".river_insert")
	for name, deafen := range map[string]func(*proxy.Proxy, proxy.Selector){
		"killed":      func(link *proxy.Proxy, listeners proxy.Selector) { link.Cut(listeners) },
		"black-holed": func(link *proxy.Proxy, listeners proxy.Selector) { link.BlackHole(listeners) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			link := s.link()
			a := s.worker("a", through(link))
			awaitListeners := func(except proxy.Selector) {
				for _, listener := range []proxy.Selector{ours, rivers} {
					s.await("it listened", func() bool {
						return link.Count(func(c *proxy.Conn) bool { return listener(c) && !except(c) }) > 0
					})
				}
			}
			awaitListeners(func(*proxy.Conn) bool { return false })
			inStep := s.begin(workload.Plan{UID: "in-step", Cancel: true, Ops: []workload.Op{gated(workload.Step, "work")}})
			s.awaitCall("in-step/work", a)

			old := link.Existing(proxy.Listening(""))
			// New listeners hear nothing either, so only polling can explain the progress.
			heal := link.BlackHole(proxy.Listening(""))
			deafen(link, old)
			assert.Equal(t, durable.ErrCancelled.Code, s.finish(inStep).Code)
			s.load(32, 0)
			heal()
			awaitListeners(old)
			s.check()
		})
	}
}

func TestACommitWhoseReplyIsLostIsNeitherDoubledNorTakenForLostOwnership(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := s.link()
	a := s.worker("a", through(link))
	client := workload.Direct{Client: s.client}
	for _, c := range []struct {
		commit string
		caller workload.Caller
		match  proxy.Match
	}{
		{"start", a, proxy.Executes("InsertRuns", "")},
		{"claim", client, proxy.Executes("SaveRuns", "running")},
		{"step", client, proxy.Executes("name: Append", "first")},
		{"at-most-once-record", client, proxy.Executes("name: Append", "begun")},
		{"transactional-step", client, proxy.Executes("INTO ledger", "")},
		{"child-start", client, proxy.Executes("InsertRuns", "")},
		{"stream-item", client, proxy.Executes("AppendItems", "")},
		{"park", client, proxy.Executes("SaveRuns", "waiting")},
		{"signal", a, proxy.Executes("InsertMessages", "note-1")},
		{"receive", client, proxy.Executes("name: Append", "signal:note")},
		{"continue-as-new", client, proxy.Executes("BeginRound", "")},
		{"child-ending", client, proxy.Executes("SaveRuns", "completed")},
	} {
		s.callFrom(c.caller)
		dropped := link.DropCommitReply(c.match)
		run := s.begin(plan(c.commit,
			op(workload.Step, "first"), op(workload.Once, "pay"), op(workload.Tx, "book"), op(workload.Emit, "tell"),
			op(workload.Child, "child", op(workload.Step, "work")), op(workload.Receive, "hear"),
			op(workload.Continue, "again"), op(workload.Drained, "drained")))
		s.awaitStatus(c.commit, durable.Waiting)
		s.finish(run)
		s.awaitClosed("the reply was dropped: "+c.commit, dropped)
		for _, step := range []string{"first", "pay", "book", "child/work"} {
			assert.Len(t, s.callers(c.commit+"/"+step), 1, "calls of %s when the reply to the %s is lost", step, c.commit)
		}
	}

	dropped := link.DropCommitReply(proxy.Executes("CompleteRuns", ""))
	s.finish(s.begin(plan("ending", op(workload.Step, "work"))))
	s.awaitClosed("the reply to the ending was dropped", dropped)

	s.callFrom(a)
	dropped = link.DropCommitReply(proxy.Executes("SaveRuns", "as planned"))
	s.finish(s.begin(workload.Plan{UID: "cancel", Cancel: true, Ops: []workload.Op{op(workload.Block, "wait")}}))
	s.awaitClosed("the reply to the cancel was dropped", dropped)

	report := s.check()
	assert.Zero(t, report.Repeats)
	assert.Zero(t, report.MayHaveRun)
	// A transactional step can't ask again on its lost connection, so a new claim reads whether it committed.
	assert.Len(t, s.logged(effects.Recovered, "transactional-step"), report.Recoveries)
}
