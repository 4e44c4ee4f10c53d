package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func (s *stage) terminate(uid string) {
	s.Helper()
	require.NoError(s, s.Backend().(api.Terminator).Terminate(s.Context(), api.CancelRequest{Origin: api.Origin{Caller: "operator"}, UID: uid, Reason: "enough"}))
}

func TestATerminatedRunEndsItsTaskAndReleasesNothing(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		uid := s.runningSandbox(gateway)
		s.worker.crash()
		s.terminate(uid)
		s.StartWorker()
		s.untilTaskSays(uid, "enough")
		run := s.UntilEnded(uid, wire.Cancelled)
		s.taskAgrees(run)
		assert.Equal(s, "TERMINATED", run.Error.Code)
		assert.Len(s, s.Platform.Runtimes.Running(), 1)
		assert.False(s, s.Platform.IAM.Grants()[0].Revoked)
	})
}

func TestATerminatedChildWakesItsParent(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		parent, child := s.parentAndChild(doNothing)
		s.UntilWaiting(parent, "await")
		s.terminate(child)
		assert.Equal(s, wire.Cancelled, decoded[wire.Status](s, s.UntilEnded(parent, wire.Completed).Result))
		s.firstWokenByAChild(parent, "await")
	})
}

func TestATerminatedEvalEndsItsRecordAndKeepsWhatItGraded(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(3), Config: object{"slots": 1}})
		e.onPrompt("task 1", func(*standin.Request) standin.Reply { return evalHang })
		e.start()
		s.Eventually("the second task is asked", func() bool { return e.evals.Asked()["task 1"] == 1 })
		s.terminate(e.run)

		s.Eventually("its launch ends", func() bool { return e.launchRecord().String("status") == "cancelled" })
		assert.Equal(s, "cancelled", e.runRecord().String("status"))
		assert.Equal(s, []string{"passed", "cancelled", "cancelled"}, e.tasks(3, "status"))
		assert.Contains(s, e.runRecord().String("metrics"), `"total_cases":1,"passed":1`)
	})
}

func TestATerminatedBuildEndsItsRecordAndItsVersion(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue()
		e.builder.Hook("build", `exec sleep 600`)
		run := e.startBuild(builds[0])
		s.Eventually("it is building", func() bool { return len(e.builder.Requests("build")) == 1 })
		s.terminate(run)
		s.Eventually("its version ends", func() bool { return e.registry.Version(version).Status == "failed" })
		assert.Equal(s, "cancelled", e.registry.Build(builds[0]).Status)
	})
}

func TestATerminatedAttemptEndsItsExecution(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		o := newOrchestra(s)
		d := o.delegate(agents.NewExecution(o.newWorker(agents.A2AHybrid, working(nil)).Agent))
		d.until(execution.Running)
		s.terminate(d.id)
		s.Eventually("the execution ends", func() bool { return d.now().Status.Terminal() })
		assert.Equal(s, "enough", string(d.ends(execution.Cancelled).StatusMessage))
	})
}

func TestACancelAndTheTerminationAfterItAreBothShown(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Replica()
		uid := s.Start(gateway, approval.Name, nil)
		s.cancel(uid)
		s.terminate(uid)
		var shown []string
		for _, i := range s.Describe(uid).Interventions {
			shown = append(shown, string(i.Action), i.RequestedBy, i.Reason)
		}
		assert.Equal(s, []string{"cancel", gateway, "no longer wanted", "terminate", "operator", "enough"}, shown)
	})
}
