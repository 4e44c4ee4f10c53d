package durabletest

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/faulty"
)

// RunWithCrashes is [Run], and then a subtest for each boundary that it came to. Each calls test again
// on an empty store, and kills the worker there: just after something was recorded, or just before
// a step's outcome was. A new worker takes over at once, so whatever test asserts must still hold.
// That exposes steps that can't safely be repeated, and functions that don't replay.
//
// A step costs two passes, so keep the runs short. test must make its own fakes, afresh each time.
func RunWithCrashes(t *testing.T, config durable.Config, test func(t *testing.T, env *Env)) {
	t.Helper()
	boundaries := pass(t, config, nil, test)
	if t.Failed() {
		return
	}
	for _, crash := range boundaries {
		t.Run(crash.String(), func(t *testing.T) { pass(t, config, &crash, test) })
	}
}

// MayHaveRun names the at-most-once steps that this pass's crash has cut short, and that therefore
// fail with [durable.ErrMayHaveRun].
func (e *Env) MayHaveRun() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.mayHaveRun)
}

// boundary is one side of the storing of a record. It is the same from pass to pass, whatever the
// timing of branches and the uids of runs.
type boundary struct {
	durabletype.Key
	phase  store.Phase
	stored bool
	// repeat tells apart the attempts of a step, and the runs of a workflow.
	repeat int
}

func (b boundary) String() string {
	side := "before"
	if b.stored {
		side = "after"
	}
	// A slash would make a level of subtests.
	return strings.ReplaceAll(fmt.Sprintf("crash %s %s is %s", side, describe(b.Key), b.phase), "/", ".")
}

func describe(key durabletype.Key) string {
	text := string(key.Kind) + " " + key.Name
	if key.Occurrence > 0 {
		text += fmt.Sprintf(" #%d", key.Occurrence+1)
	}
	if key.Branch != "" {
		path, _ := url.PathUnescape(key.Branch[1:]) // The engine escaped it.
		text += " in " + path
	}
	return text
}

// watch notes the boundaries that a worker comes to, and kills it at this pass's.
func (e *Env) watch(w *worker) {
	type operation struct {
		run store.ID
		durabletype.Key
	}
	begun, repeats := map[operation]string{}, map[boundary]int{}
	hook := func(stored bool) faulty.Hook {
		return func(batches []*store.Batch) error {
			e.mu.Lock()
			defer e.mu.Unlock()
			crashes := false
			for _, batch := range batches {
				for _, entry := range batch.Appends {
					record := entry.Record
					switch op := (operation{entry.Run, record.Key}); {
					case stored && record.Phase == store.PhaseBegun:
						begun[op] = record.Name
					case stored:
						delete(begun, op)
					case record.Kind != durabletype.KindStep || record.Phase == store.PhaseBegun || record.Phase == store.PhaseStarted:
						continue // No user code has run since the last boundary.
					}
					first := boundary{Key: record.Key, phase: record.Phase, stored: stored}
					here := first
					here.repeat = repeats[first]
					repeats[first]++
					e.passed = append(e.passed, here)
					crashes = crashes || e.crash != nil && *e.crash == here
				}
			}
			if !crashes || e.over {
				return nil
			}
			e.mayHaveRun = slices.Sorted(maps.Values(begun))
			e.replace(w)
			return faulty.ErrCut
		}
	}
	w.link.Before(hook(false))
	w.link.After(hook(true))
}
