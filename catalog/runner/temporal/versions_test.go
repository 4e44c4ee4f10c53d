package temporal_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

func (s *site) versioned(version string, steps ...step) *temporaltest.Node {
	node := s.worker(temporal.Config{Version: version, DeadAfter: deadAfter, Entries: []*catalog.Entry{workflow(steps...)}})
	operations := s.callerOf(node).untilServing()
	require.True(s, operations.Versioned, operations.Detail)
	return node
}

// untilStartsGoTo starts runs until one is given to the version, since a new route takes a moment to spread.
func (s *site) untilStartsGoTo(version string) {
	uid := "probe-" + version
	s.eventually("new runs go to "+version, func() bool {
		uid += "+"
		s.start(uid)
		return s.until(uid, wire.Waiting).ApplicationVersion == version
	})
}

func TestARunStaysOnItsVersionUntilThatHasGoneAndIsThenAdopted(t *testing.T) {
	s := newSite(t, decide)
	old := s.versioned("1.0", answering("first", "1.0"), decide, answering("last", "1.0"))
	for _, uid := range []string{"stays", "adopted", "sleeps"} {
		s.start(uid)
		s.until(uid, wire.Waiting)
	}
	// The new version has a step fewer before the wait, and other ones after it.
	current := s.versioned("2.0 it's", decide, answering("added", "2.0"), answering("renamed", "2.0"))
	s.untilStartsGoTo("2.0 it's")
	assert.Equal(t, []string{"1.0", "2.0 it's"}, s.operations().WorkerVersions)

	require.NoError(t, s.signal("stays", decision.Name, "yes", ""))
	run := s.until("stays", wire.Completed)
	assert.JSONEq(t, `"1.0"`, string(run.Result))
	assert.Empty(t, run.Generations)

	old.Stop(t.Context())
	require.NoError(t, s.signal("adopted", decision.Name, "yes", ""), "it needs no worker")
	run = s.callerOf(current).until("adopted", wire.Completed)
	assert.JSONEq(t, `"2.0"`, string(run.Result))
	assert.Equal(t, "2.0 it's", run.ApplicationVersion)
	require.Len(t, run.Generations, 1)
	assert.Equal(t, "1.0", run.Generations[0].ApplicationVersion)
	assert.Zero(t, run.Generations[0].Number, "generations count from 0, as on the other engines")
	require.Len(t, run.Steps, 3)
	assert.JSONEq(t, `"yes"`, string(run.Steps[0].Result), "the signal that woke it was not lost")

	s.eventually("a run that sleeps on is no longer listed under the old version, to be adopted again", func() bool {
		left, err := s.Client.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{
			Query: "ExecutionStatus = 'Running' AND TemporalWorkerDeploymentVersion = 'datalayer-durable-work:1.0'",
		})
		return err == nil && left.Count == 0
	})
}

func TestWhenTheNewestVersionGoesTheOlderOneTakesItsRuns(t *testing.T) {
	s := newSite(t, decide)
	s.versioned("good", decide)
	bad := s.versioned("bad", decide)
	s.untilStartsGoTo("bad")
	s.start("begun")
	s.until("begun", wire.Waiting)
	bad.Stop(t.Context())

	s.start("new")
	for _, uid := range []string{"new", "begun"} {
		require.NoError(t, s.signal(uid, decision.Name, "yes", ""))
		assert.Equal(t, "good", s.until(uid, wire.Completed).ApplicationVersion)
	}
}

func TestWorkersRunUnversionedWhenTheServerRefusesVersions(t *testing.T) {
	t.Parallel()
	server := temporaltest.Start(t, "system.enableDeploymentVersions=false")
	s := siteIn(t, server.Namespace(t), workflow(answering("only", "done")))
	operations := s.callerOf(s.worker(temporal.Config{Version: "1.0"})).untilServing()
	assert.False(t, operations.Versioned)
	assert.True(t, operations.Serving && operations.Durable && operations.Healthy)
	assert.Contains(t, operations.Detail, "Temporal refused the version")

	s.start("run")
	s.until("run", wire.Completed)
}

func TestAStepUnderWayGoesOnWhenNewCodePutsAnotherBeforeIt(t *testing.T) {
	var launches atomic.Int32
	launch := step{Name: "launch", AtMostOnce: true, Resume: decide.Run,
		Run: func(ctx context.Context, call *catalog.Call, args arguments) (catalog.Answer, error) {
			launches.Add(1)
			return decide.Run(ctx, call, args)
		},
	}
	s := newSite(t, launch)
	old := s.worker(temporal.Config{})
	s.start("run")
	s.until("run", wire.Waiting)
	old.Stop(t.Context())

	current := s.callerOf(s.worker(temporal.Config{Entries: []*catalog.Entry{workflow(answering("added", "new"), launch)}}))
	require.NoError(t, s.signal("run", decision.Name, "yes", ""))
	run := current.until("run", wire.Completed)
	assert.JSONEq(t, `"yes"`, string(run.Result))
	assert.Equal(t, "added", run.Steps[0].Name)
	assert.EqualValues(t, 1, launches.Load())
}
