package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/durable"
)

// onTheLibrary runs a test on the engines that replay a run under new code, and so can stall it.
func onTheLibrary(t *testing.T, test func(s *stage)) {
	t.Parallel()
	for _, engine := range engines[:2] {
		t.Run(engine.name, func(t *testing.T) {
			t.Parallel()
			test(newStage(t, engine.open(t)))
		})
	}
}

func (s *stage) client() *durable.Client { return s.cluster.(libraryCluster).Client() }

// deploy replaces the worker by one of another version.
func (s *stage) deploy(version string, edits ...func(*process)) {
	s.Build = func(p *process) {
		p.version = version
		for _, edit := range edits {
			edit(p)
		}
	}
	s.worker.stop()
	s.StartWorker()
}

// withSteps edits the steps of one workflow.
func withSteps(workflow string, edit func([]catalog.StepInfo) []catalog.StepInfo) func(*process) {
	return func(p *process) {
		at := slices.IndexFunc(p.entries, func(entry *catalog.Entry) bool { return entry.Name == workflow })
		entry := *p.entries[at]
		entry.Steps = edit(slices.Clone(entry.Steps))
		p.entries[at] = &entry
	}
}

func (s *stage) untilStalled(uid string) (stall *durable.Stall) {
	s.Helper()
	s.Eventually(uid+" stalls", func() bool {
		run, err := s.client().Describe(s.Context(), uid)
		require.NoError(s, err)
		require.False(s, run.Status.Ended(), "the run is %s: %v", run.Status, run.Error)
		stall = run.Stalled
		return stall != nil
	})
	return stall
}

// awaitNudges ends with the nudge 0.
var awaitNudges = answering(func(call *catalog.Call) (catalog.Answer, error) {
	if n, nudged, _ := nudge.Received(call); nudged && n == 0 {
		return catalog.Done(nil)
	}
	return catalog.Await(catalog.Wait{Signals: []string{nudge.Name}})
})

func TestAnotherHistoryLimitIsNoBusinessOfAnOpenRun(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		uid := s.probe(probeStep{Name: "a", Run: doNothing}, probeStep{Name: "b", Run: doNothing}, probeStep{Name: "wait", Run: awaitNudges})
		s.UntilWaiting(uid, "wait")
		s.HistoryLimit = 1
		s.Crash()
		require.NoError(s, s.Signal(uid, nudge.Name, 1))
		require.NoError(s, s.Signal(uid, nudge.Name, 0))
		s.UntilEnded(uid, wire.Completed)
		assert.Equal(s, "a b wait wait wait", s.invoked(uid))
		assert.Positive(s, s.cluster.(libraryCluster).Describe(uid).Round, "the new limit never applied")
	})
}

func TestAnotherRetryPolicyAppliesFromTheNextFailure(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		flaky := answering(func(call *catalog.Call) (catalog.Answer, error) {
			if call.Attempt < 3 {
				return catalog.Fail(errors.New("flaky"))
			}
			return catalog.Done(nil)
		})
		uid := s.probe(probeStep{Name: "flaky", Run: flaky, Retry: catalog.Retry{Delay: time.Millisecond}}, probeStep{Name: "wait", Run: awaitNudges})
		s.UntilWaiting(uid, "wait")
		s.deploy("2", withSteps("Probe", func(steps []catalog.StepInfo) []catalog.StepInfo {
			steps[0].Retry.Delay = time.Hour
			return steps
		}))
		require.NoError(s, s.Signal(uid, nudge.Name, 0))
		s.UntilEnded(uid, wire.Completed)
		assert.Equal(s, 3, strings.Count(s.invoked(uid), "flaky"))
	})
}

func renamed(at int, name string, saysSo bool) func([]catalog.StepInfo) []catalog.StepInfo {
	return func(steps []catalog.StepInfo) []catalog.StepInfo {
		if saysSo {
			steps[at].Was = steps[at].Name
		}
		steps[at].Name = name
		return steps
	}
}

func TestADeployThatChangesStepsNeverRepeatsOne(t *testing.T) {
	type steps = []catalog.StepInfo
	empty := func(context.Context, *catalog.Call) (catalog.Answer, error) { return catalog.Done(nil) }
	for name, test := range map[string]struct {
		edit func(steps) steps
		// then is what is called after the deploy. If the run stalls, it is after a rollback.
		then   string
		stalls bool
	}{
		"added":               {edit: func(s steps) steps { return slices.Insert(s, 1, catalog.StepInfo{Name: "new", Run: empty}) }, then: "new wait wait z"},
		"removed":             {edit: func(s steps) steps { return s[1:] }, then: "wait wait z"},
		"renamed":             {edit: renamed(0, "A", false), then: "wait wait z", stalls: true},
		"renamed with Was":    {edit: renamed(0, "A", true), then: "wait wait z"},
		"waiting and renamed": {edit: renamed(2, "W", false), then: "wait wait z", stalls: true},
		"waiting, with Was":   {edit: renamed(2, "W", true), then: "W W z"},
		"waiting and removed": {edit: func(s steps) steps { return slices.Delete(s, 2, 3) }, then: "wait wait z", stalls: true},
		"waiting and emptied": {edit: func(s steps) steps { s[2].Run = empty; return s }, then: "wait z"},
	} {
		// With the limit, the run has continued as new, and has no record of the steps that it has passed.
		for _, limit := range []int{0, 3} {
			t.Run(fmt.Sprint(name, " ", limit), func(t *testing.T) {
				onTheLibrary(t, func(s *stage) {
					s.HistoryLimit = limit
					uid := s.probe(probeStep{Name: "a", Run: doNothing}, probeStep{Name: "b", Run: doNothing},
						probeStep{Name: "wait", Run: awaitNudges}, probeStep{Name: "z", Run: doNothing})
					require.NoError(s, s.Signal(uid, nudge.Name, 1))
					const before = "a b wait wait"
					s.Eventually("it waits again", func() bool { return s.invoked(uid) == before && s.Describe(uid).Status == wire.Waiting })

					s.deploy("2", withSteps("Probe", test.edit))
					require.NoError(s, s.Signal(uid, nudge.Name, 1))
					if test.stalls {
						s.untilStalled(uid)
						assert.Equal(s, before, s.invoked(uid))
						s.deploy("3")
					}
					_ = s.Signal(uid, nudge.Name, 0) // It may have ended without.
					s.UntilEnded(uid, wire.Completed)
					assert.Equal(s, before+" "+test.then, s.invoked(uid))
				})
			})
		}
	}
}
