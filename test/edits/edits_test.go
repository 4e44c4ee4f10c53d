package edits

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	seeds     = flag.Int("seeds", 800, "random workflows for each test")
	firstSeed = flag.Int("first-seed", 1, "seed of the first")
)

// eachSeed runs a test on a fake clock, for each seed, until a few have failed.
func eachSeed(t *testing.T, test func(t *testing.T, a *author, s *site)) {
	t.Parallel()
	for seed, failed := *firstSeed, 0; seed < *firstSeed+*seeds && failed < 5; seed++ {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(seed), 0))
				test(t, &author{Rand: rng}, newSite(t, rng))
			})
		}) {
			failed++
		}
	}
}

// runUntilStopped starts a build, and takes the run to a random point, where the worker is stopped or crashes.
func runUntilStopped(a *author, s *site, version string, p program) *durable.Description {
	crashAt, times := 0, 1+a.IntN(14)
	if a.IntN(3) == 0 {
		crashAt, times = 1+a.IntN(12), 100
	}
	s.deploy(version, p, crashAt)
	s.advance(times)
	s.stop()
	return s.advance(0)
}

func requireRight(t *testing.T, s *site, run *durable.Description, p program, story string) {
	require.Empty(t, stallOf(run), story)
	require.Equal(t, durable.Completed, run.Status, "%s\n%v", story, run.Error)
	require.Empty(t, s.witness.verdict(p), story)
	require.JSONEq(t, "0", string(run.Result), "wrong answers\n"+story)
}

// shares counts, for each kind of edit made alone, what became of the runs.
type shares struct {
	byEdit                  map[string]*share
	runs, leftOut, mustGoOn int
}

type share struct{ wentOn, stalled, leftOut int }

func (s *shares) count(made []edit, leftOut, stalled bool) {
	name := made[0].name
	if len(made) > 1 {
		name = "several at once"
	}
	if s.runs++; s.byEdit[name] == nil {
		s.byEdit[name] = &share{}
	}
	switch {
	case leftOut:
		s.leftOut++
		s.byEdit[name].leftOut++
	case stalled:
		s.byEdit[name].stalled++
	default:
		s.byEdit[name].wentOn++
	}
}

func (s *shares) log(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(s.byEdit)) {
		n := s.byEdit[name]
		t.Logf("%-40s %3d%% of %5d went on; %d left out", name, 100*n.wentOn/max(n.wentOn+n.stalled, 1), n.wentOn+n.stalled, n.leftOut)
	}
}

// deployEdits stops a random run, deploys edits, and checks that it completes rightly, after a rollback if it stalls.
func deployEdits(t *testing.T, a *author, s *site, choices []edit, tally *shares) {
	old := a.program(0)
	if runUntilStopped(a, s, "old", old).Status.Ended() {
		return
	}
	edited, made, safe := old, make([]edit, 1+a.IntN(2)*a.IntN(4)), true
	story := ""
	for i := range made {
		edited, made[i] = a.edited(edited, choices)
		safe, story = safe && made[i].safe, story+made[i].name+"; "
	}
	at := &stop{before: layoutOf(old), after: layoutOf(edited), witness: s.witness, crashed: s.crashed.Load()}
	story += fmt.Sprintf("\nold %v\nnew %v\nrecorded %v, in %v, crashed %v", old, edited, s.witness.order, s.witness.where(), at.crashed)
	if at.unnoticeable() {
		tally.count(made, true, false)
		return
	}
	mustGoOn := safe && !at.ambiguous()
	if mustGoOn {
		tally.mustGoOn++
	}
	recordsBefore := len(s.witness.order)

	// The new build may itself be interrupted, and be built again with no edit.
	run, version := runUntilStopped(a, s, "new", edited), []string{"new", "rebuilt"}[a.IntN(2)]
	if stallOf(run) == "" {
		s.deploy(version, edited, 0)
		run = s.finish()
	}
	stall := stallOf(run)
	if tally.count(made, false, stall != ""); stall == "" || mustGoOn {
		requireRight(t, s, run, edited, story)
		return
	}
	story += fmt.Sprintf("\nstalled, with %v newly recorded: %s", s.witness.order[recordsBefore:], stall)
	require.Empty(t, s.witness.faults, story)
	s.deploy("old", old, 0)
	requireRight(t, s, s.finish(), old, story)
}

func TestNoEditGivesAnOperationAnothersRecordOrRepeatsAnEffect(t *testing.T) {
	tally := &shares{byEdit: map[string]*share{}}
	eachSeed(t, func(t *testing.T, a *author, s *site) { deployEdits(t, a, s, edits, tally) })
	tally.log(t)
	assert.LessOrEqual(t, tally.leftOut, tally.runs/10, "the rules leave out too much")
}

func TestAddingRemovingAndMovingUniquelyNamedStepsNeedsNothing(t *testing.T) {
	tally, safe := &shares{byEdit: map[string]*share{}}, slices.DeleteFunc(slices.Clone(edits), func(e edit) bool { return !e.safe })
	eachSeed(t, func(t *testing.T, a *author, s *site) { deployEdits(t, a, s, safe, tally) })
	tally.log(t)
	assert.GreaterOrEqual(t, tally.mustGoOn, tally.runs*4/5, "the rules excuse too much")
}

func TestWithNoEditNothingStallsWhateverTheCrashesBuildsAndCancels(t *testing.T) {
	eachSeed(t, func(t *testing.T, a *author, s *site) {
		p, cancelAt, cancelled := a.program(0), a.IntN(12), false
		for i := range 4 {
			run := runUntilStopped(a, s, fmt.Sprint("build ", a.IntN(3)), p)
			require.Empty(t, stallOf(run), p)
			if i == cancelAt && !run.Status.Ended() {
				require.NoError(t, s.client.Cancel(t.Context(), "run", ""))
				cancelled = true
			}
		}
		s.deploy("last", p, 0)
		if run := s.finish(); cancelled {
			require.Equal(t, durable.Cancelled, run.Status, "%v\n%s", p, stallOf(run))
			require.Empty(t, s.witness.faults, p)
		} else {
			requireRight(t, s, run, p, fmt.Sprint(p))
		}
	})
}
