package catalog_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// parentAndChild starts a run that starts one child and waits for it. The child ends as its nudge says.
func (s *stage) parentAndChild(beforeWaiting catalog.StepFunc[probeArguments]) (parent, child string) {
	parent = s.probe(
		probeStep{Name: "start", Run: func(ctx context.Context, call *catalog.Call, _ probeArguments) (catalog.Answer, error) {
			if !call.IsChild() {
				_, err := call.Runs.Start(ctx, call.Workflow, call.UID+":child", nil)
				return catalog.Answer{}, err
			}
			switch code, nudged, _ := nudge.Received(call); {
			case !nudged:
				return catalog.Await(catalog.Wait{Signals: []string{nudge.Name}})
			case code != 0:
				return catalog.Refuse("NO", "told to fail")
			default:
				return catalog.Finish(nil)
			}
		}},
		probeStep{Name: "before", Run: beforeWaiting},
		probeStep{Name: "await", Run: func(ctx context.Context, call *catalog.Call, _ probeArguments) (catalog.Answer, error) {
			// The first call doesn't check, so the child's signal is needed even if the child has ended already.
			wait := catalog.Wait{Children: []string{call.UID + ":child"}}
			if call.Woke.Child == "" && !call.Woke.Timer {
				return catalog.Await(wait)
			}
			child, err := call.Runs.Describe(ctx, wait.Children[0])
			if err != nil {
				return catalog.Fail(err)
			}
			if !child.Ended() {
				return catalog.Await(wait)
			}
			return catalog.Result(child.Status)
		}},
	)
	child = parent + ":child"
	s.Eventually("the child starts", func() bool {
		_, err := s.Backend().Describe(s.Context(), child)
		return err == nil
	})
	return parent, child
}

// firstWokenByAChild asserts that a child's ending, and no timer before it, ended the step's first wait.
func (s *stage) firstWokenByAChild(uid, step string) {
	s.Helper()
	calls := s.Invocations(uid)
	at := slices.IndexFunc(calls, func(in stepcall.Invocation) bool { return in.Step == step && (in.Woke.Timer || in.Woke.Child != "") })
	require.GreaterOrEqual(s, at, 0, "%s was never woken", step)
	assert.NotEmpty(s, calls[at].Woke.Child, "a timer woke %s", step)
}

func TestAChildWakesItsParentHoweverItEnds(t *testing.T) {
	for status, end := range map[wire.Status]func(s *stage, child string) error{
		wire.Completed: func(s *stage, child string) error { return s.Signal(child, nudge.Name, 0) },
		wire.Failed:    func(s *stage, child string) error { return s.Signal(child, nudge.Name, 1) },
		wire.Cancelled: func(s *stage, child string) error { _, err := s.Cancel(child); return err },
	} {
		t.Run(string(status), func(t *testing.T) {
			onEachEngine(t, func(s *stage) {
				parent, child := s.parentAndChild(doNothing)
				assert.Contains(s, s.UntilWaiting(parent, "await").WaitingOn, wire.Condition{Kind: wire.OnChild, Name: child})
				assert.Equal(s, http.StatusUnprocessableEntity, statusOf(s.Signal(parent, walker.ChildEnded, child)))
				require.NoError(s, end(s, child))

				run := s.UntilEnded(parent, wire.Completed)
				assert.Equal(s, status, decoded[wire.Status](s, run.Result))
				assert.Empty(s, run.Signals)
				s.firstWokenByAChild(parent, "await")
			})
		})
	}
}

func TestAChildsEndingIsKeptUntilItsParentWaitsInANewHistory(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.HistoryLimit = 2
		parent, child := s.parentAndChild(answering(func(call *catalog.Call) (catalog.Answer, error) {
			if call.Woke.Signal == "" {
				return catalog.Await(catalog.Wait{Signals: []string{nudge.Name}})
			}
			return catalog.Done(nil)
		}))
		require.NoError(s, s.Signal(child, nudge.Name, 0))
		s.UntilEnded(child, wire.Completed)
		require.NoError(s, s.Signal(parent, nudge.Name, 0))

		run := s.UntilEnded(parent, wire.Completed)
		assert.False(s, slices.ContainsFunc(run.Steps, func(step wire.Step) bool { return step.Name == "before" }), "the history was never cut")
		s.firstWokenByAChild(parent, "await")
	})
}

func TestAChildWakesItsParentAcrossACrash(t *testing.T) {
	for _, at := range []boundary{{step: walker.NotifyParent}, {step: walker.NotifyParent, after: true}} {
		t.Run(at.String(), func(t *testing.T) {
			onEachEngine(t, func(s *stage) {
				parent, child := s.parentAndChild(doNothing)
				s.UntilWaiting(parent, "await")
				held, _ := s.holdAt(child, at)
				require.NoError(s, s.Signal(child, nudge.Name, 0))
				<-held
				s.Crash()
				s.UntilEnded(parent, wire.Completed)
				s.firstWokenByAChild(parent, "await")
			})
		})
	}
}

// delayWhileParentWaits holds a child at a boundary for many ticks, in which a parent that polled would be woken.
func (s *stage) delayWhileParentWaits(child string, at boundary, parent, step string, start func()) {
	held, release := s.holdAt(child, at)
	start()
	<-held
	s.UntilWaiting(parent, step)
	time.Sleep(20 * standin.Tick)
	release()
	s.UntilEnded(parent, wire.Completed)
}

func TestAVersionDoesNotPollItsBuilds(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		version, builds := newEnvStage(s).queue()
		s.delayWhileParentWaits(builds[0], boundary{step: "build", after: true}, version, "build_variants", func() {
			s.begin(play{Caller: "runtimes", Workflow: environments.BuildName, UID: version, Arguments: object{"version_uid": version}})
		})
		s.firstWokenByAChild(version, "build_variants")
	})
}

func TestAVersionPollsABuildThatWasStartedApart(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		version, builds := newEnvStage(s).queue()
		held, release := s.holdAt(builds[0], boundary{step: "build", after: true})
		s.begin(play{Caller: "runtimes", Workflow: environments.BuildName, UID: builds[0], Arguments: object{"build_uid": builds[0]}})
		<-held
		parent := s.Start("runtimes", environments.BuildName, object{"version_uid": version})
		waitingOn := s.UntilWaiting(parent, "build_variants").WaitingOn
		assert.False(s, slices.ContainsFunc(waitingOn, func(on wire.Condition) bool { return on.Kind == wire.OnChild }), "it would not be told")
		release()
		s.UntilEnded(parent, wire.Completed)
	})
}

func TestAnEvalDoesNotPollTheSandboxesThatItReleases(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1)})
		s.delayWhileParentWaits(e.run+":slot-0", boundary{step: "terminate", after: true}, e.run, "release_pool", e.start)
		s.firstWokenByAChild(e.run, "release_pool")
	})
}
