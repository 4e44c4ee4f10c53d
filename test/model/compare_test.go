// Package model compares the library with a small model of what its documentation says, on random scripts.
//
// A script is a few workflows' programs, and a list of calls. After each call the library is left to come to rest, and
// then its answer, every run and every side effect must be the model's. Where the documentation allows several
// outcomes, as for a race, the model says so and the call is left out.
//
// To add an operation of workflows, give it a method in [operations], in the model's [branch] and in [library], a
// [statement], and a line in [author.statement]. To add a call of clients, give it a method in [system], in [model]
// and in [deployment], and a line in [author.call]. What clients can read goes in [view]. A [feature] keeps its
// statements, its calls and both sides of them in one file.
package model

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	seeds     = flag.Int("seeds", 200, "scripts to run in memory; one in 25 also runs on PostgreSQL")
	firstSeed = flag.Int("first-seed", 0, "seed of the first")
)

const (
	postgresShare = 25
	// shrinkTime bounds the shrinking of a failure that only PostgreSQL shows.
	shrinkTime = 3 * time.Minute
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTheLibraryDoesWhatTheModelDoes(t *testing.T) {
	t.Run("memory", func(t *testing.T) { compareSeeds(t, 1, inMemory) })
	t.Run("postgres", func(t *testing.T) { compareSeeds(t, postgresShare, onPostgres) })
}

// store runs a script, and returns how the library first differs from the model, if it does.
type store func(t *testing.T, s script) (difference string)

func inMemory(t *testing.T, s script) (difference string) {
	synctest.Test(t, func(t *testing.T) { difference = compare(rig.Memory(t), s, 2*time.Second) })
	return difference
}

func onPostgres(t *testing.T, s script) (difference string) {
	t.Run("schema", func(t *testing.T) { difference = compare(rig.Postgres(t), s, rig.Patience/2) })
	return difference
}

func compareSeeds(t *testing.T, every int, run store) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed += every {
		s := generate(seed)
		difference := run(t, s)
		require.False(t, t.Failed(), "seed %d:\n%v", seed, s)
		if difference == "" {
			continue
		}
		if every > 1 && inMemory(t, s) != "" {
			run = inMemory
		}
		deadline := time.Now().Add(shrinkTime)
		s = shrink(s, func(simpler script) bool {
			if m, _ := predict(simpler); m.unspecified != "" || time.Now().After(deadline) {
				return false
			}
			found := run(t, simpler)
			if found != "" {
				difference = found
			}
			return found != ""
		})
		t.Fatalf("-first-seed %d -seeds 1 fails, and shrinks to:\n%v%s", seed, s, difference)
	}
}

func predict(s script) (*model, []expectation) {
	m := newModel(s.programs)
	expected := make([]expectation, len(s.calls))
	for i, c := range s.calls {
		expected[i] = m.apply(c)
	}
	return m, expected
}

// compare gives the library up to patience, after each call, to come to rest where the model has.
func compare(r *rig.Rig, s script, patience time.Duration) string {
	d := newDeployment(r, s)
	_, expected := predict(s)
	for i, c := range s.calls {
		d.now++
		if answer := c.make(d); answer != expected[i].answer {
			return fmt.Sprintf("call %d answers %s, and in the model %s", i+1, answer, expected[i].answer)
		}
		switch difference, stalled := d.comeToRest(expected[i], patience); {
		case stalled:
			return ""
		case difference != "":
			return fmt.Sprintf("after call %d:\n%s", i+1, difference)
		}
	}
	return ""
}

// comeToRest waits until the facts are as expected, and no run was busy or changed while they were read.
// It reports a stall that the model allows, after which the model can't follow.
func (d *deployment) comeToRest(expected expectation, patience time.Duration) (difference string, stalled bool) {
	deadline := time.Now().Add(patience)
	for pause := brief; ; pause += pause / 2 {
		time.Sleep(pause)
		runs, late := d.list(), time.Now().After(deadline)
		if (slices.ContainsFunc(runs, d.busy) || d.hasChores()) && !late {
			continue
		}
		facts := d.facts(runs)
		for _, run := range runs {
			if run.Stalled != nil && run.Stalled.Acceptable && slices.ContainsFunc(expected.mayStall, func(alias string) bool { return d.uid(alias) == run.UID }) {
				return "", true
			}
		}
		difference = onlyIn("the library", facts, expected.facts) + onlyIn("the model", expected.facts, facts)
		if late || difference == "" && reflect.DeepEqual(runs, d.list()) {
			return difference, false
		}
	}
}

func onlyIn(side string, these, others []string) string {
	var text strings.Builder
	others = slices.Clone(others)
	for _, fact := range these {
		if i := slices.Index(others, fact); i >= 0 {
			others = slices.Delete(others, i, i+1)
		} else {
			fmt.Fprintf(&text, "  only in %s: %s\n", side, fact)
		}
	}
	return text.String()
}
