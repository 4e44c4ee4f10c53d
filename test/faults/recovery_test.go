package faults_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

func TestARunThatKillsItsProcessIsQuarantinedAndItsNeighboursAreNot(t *testing.T) {
	t.Parallel()
	const sharedDeaths = 3 // After so many, runs are executed one at a time.
	s := newSite(t)
	paths := []string{"killer/work"}
	s.begin(plan("killer", workload.Op{Do: workload.Crash, Name: "work", Gated: true, Takes: 200 * time.Millisecond}))
	for n := range 3 {
		uid := fmt.Sprint("innocent-", n)
		s.begin(plan(uid, workload.Op{Do: workload.Step, Name: "work", Gated: true, Takes: 1500 * time.Millisecond}))
		paths = append(paths, uid+"/work")
	}
	// A worker's own dead-after says how soon others may declare it dead, and how long it waits before it judges.
	quick := func(c *worker.Config) { c.DeadAfter = 3 * heartbeat }
	for life := range recovery.MaxCrashes {
		process := s.worker(fmt.Sprint("life-", life), quick)
		if life < sharedDeaths {
			for _, path := range paths {
				s.awaitCall(path, process)
			}
		}
		process.OpenGate()
		s.awaitClosed("the run had killed "+process.Process, process.Exited())
	}
	s.worker("survivor", quick).OpenGate()

	_, err := workload.Workflow.Run(s.client, "killer").Result(s.patiently())
	require.ErrorIs(t, err, durable.ErrStalled)
	require.ErrorIs(t, err, durable.ErrQuarantined)
	s.accounts = s.accounts[1:]
	for _, innocent := range s.accounts {
		s.finish(innocent)
	}
	require.NotNil(t, s.describe("killer").Stalled, "only a retry lifts a quarantine")
	require.NoError(t, s.client.Terminate(t.Context(), "killer", "it kills its process"))
	s.check("killer")
	assert.Len(t, s.callers("killer/work"), recovery.MaxCrashes)
}

// River times out, and rescues, only jobs that are running, and only its leader rescues.
func TestALongStepIsOutOfRiversReachAndResumesAfterAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.worker("a")
	s.begin(plan("long", gated(workload.Step, "work"))) // It fails if its context has a deadline.
	s.awaitCall("long/work", a)
	b := s.worker("b")
	b.OpenGate()
	s.awaitSweeps(2)
	assert.Zero(t, s.count("durable.river_job"))
	assert.Zero(t, s.count("durable.river_leader"))
	assert.Equal(t, []string{"a"}, s.callers("long/work"))

	a.Kill()
	killed := time.Now()
	s.awaitCall("long/work", b)
	t.Logf("resumed after %s; dead-after plus one sweep is %s", time.Since(killed), deadAfter+heartbeat)
	s.check()
	assert.Equal(t, []string{"a", "b"}, s.callers("long/work"))
	assert.Zero(t, s.count("durable.river_job"))
}

func TestAJobFetchedByAWorkerThatDiesBeforeItsClaimIsNotLeftRunning(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := s.link()
	a := s.worker("a", through(link))
	link.Stall(proxy.Executes("LockRunsByID", ""), a.Kill)
	// A run that a caller's transaction starts is fetched, and not claimed from its notice.
	run := plan("run", op(workload.Step, "work"))
	require.NoError(t, pgx.BeginFunc(t.Context(), s.pool, func(tx pgx.Tx) error {
		_, err := workload.Workflow.StartTx(t.Context(), s.client, tx, run.UID, workload.Script{Ops: run.Ops})
		return err
	}))
	s.accounts = append(s.accounts, &workload.Account{Plan: run})
	s.awaitClosed("it died in its claim", a.Exited())
	require.Equal(t, 1, s.count("durable.river_job WHERE state = 'running'"))

	s.worker("b")
	s.check()
	assert.Equal(t, []string{"b"}, s.callers("run/work"))
	s.await("no job was left", func() bool { return s.count("durable.river_job") == 0 })
}

// It runs alone, because its load could make other tests' workers miss their heartbeats.
func TestTenThousandRunsOfADeadWorkerAreAllQueuedAgain(t *testing.T) {
	const runs = 10_000
	s := newSite(t)
	polls := func(queue string, slots int) setting {
		return func(c *worker.Config) {
			c.Queues, c.DeadAfter = map[string]durable.Queue{queue: {Slots: slots}}, 2*deadAfter
		}
	}
	doomed := s.worker("doomed", polls(workload.MainQueue, runs))
	// The sweeper polls another queue, so what it recovers stays queued.
	s.worker("sweeper", polls("elsewhere", 1))
	var starts errgroup.Group
	starts.SetLimit(200)
	for n := range runs {
		starts.Go(func() error {
			_, err := doomed.Call(t.Context(), workload.Call{Action: workload.Start, Plan: plan(fmt.Sprint(n), gated(workload.Step, "work"))})
			return err
		})
	}
	require.NoError(t, starts.Wait())
	s.await("all were running", func() bool { return s.count("durable.run WHERE status = 'running'") == runs })

	killed := time.Now()
	doomed.Kill()
	s.await("all were queued", func() bool { return s.count("durable.run WHERE status = 'queued'") == runs })
	t.Logf("all queued after %s; dead-after plus one heartbeat plus 5 s is %s", time.Since(killed), doomed.DeadAfter+heartbeat+5*time.Second)
	assert.Equal(t, runs, s.count("durable.river_job WHERE state = 'available'"))
}
