package faults_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

// occupy has a worker start a run, and hold it in a step until its gate opens.
func (s *site) occupy(process *worker.Process, verb workload.Verb) {
	s.t.Helper()
	uid := "on-" + process.Process
	s.callFrom(process)
	s.begin(plan(uid, gated(verb, "work")))
	s.awaitCall(uid+"/work", process)
	s.driver.Pick = nil
}

func TestProcessesThatShareANameKeepTheirOwnRunsAndADrainingOneClaimsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	named := func(c *worker.Config) { c.Name = "pod-0" }
	old := s.worker("old", named)
	s.occupy(old, workload.Once)
	replacement := s.worker("new", named)
	s.occupy(replacement, workload.Once)

	old.Drain()
	s.await("it was draining", func() bool { return s.count(heartbeats+" WHERE draining") == 1 })
	for n := range 20 {
		if n == 10 {
			s.callFrom(old)
		}
		uid := fmt.Sprint("during-", n)
		s.finish(s.begin(plan(uid, op(workload.Step, "work"))))
		assert.Equal(t, []string{"new"}, s.callers(uid+"/work"))
	}
	s.awaitSweeps(2)

	old.OpenGate()
	require.NoError(t, old.Stop(s.patiently()))
	assert.Equal(t, 1, s.count(heartbeats), "it takes only its own heartbeat with it")
	replacement.OpenGate()
	report := s.check()
	assert.Zero(t, report.Recoveries)
	assert.Zero(t, report.MayHaveRun)
}

func TestAfterALongOutageNoLiveWorkerIsTakenForDead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := s.link()
	early, late := s.worker("early"), s.worker("late", through(link))
	s.occupy(early, workload.Step)
	s.occupy(late, workload.Step)
	s.awaitSweeps(2)

	heal := link.BlackHole(proxy.All)
	s.database.Kill()
	time.Sleep(deadAfter + 2*heartbeat) // The outage.
	returned := time.Now()
	require.NoError(t, s.database.Restart(t.Context()))
	// One worker gets to sweep while the other's heartbeat is still from before the outage.
	s.await("one was back", func() bool { return s.count(heartbeats+" WHERE last_seen > $1", returned) > 0 })
	back := time.Now()
	s.await("it beat again", func() bool { return s.count(heartbeats+" WHERE last_seen > $1", back.Add(heartbeat)) > 0 })
	heal()
	s.awaitSweeps(2)
	assert.Equal(t, 2, s.count(heartbeats+" WHERE started_at < $1", returned))

	early.OpenGate()
	late.OpenGate()
	report := s.check()
	assert.Zero(t, report.Recoveries)
	assert.Zero(t, report.Repeats)
}
