package walker

import (
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Recorded is what an engine stored of one Host.Call.
type Recorded struct {
	Step  string
	Reply stepcall.Reply
	Err   error
}

// RebuildCancelled moves state on by the calls that a cancelled run recorded, so that a [Walk] does only the clean-up
// that is left. Unlike a replay, it works whatever steps the entry has now. It returns the recorded steps that have no
// place in the entry, whose values no clean-up will see.
func RebuildCancelled(entry *catalog.Entry, state *State, calls []Recorded, cancellation *durabletype.Error) (unplaced []string) {
	calls = slices.DeleteFunc(slices.Clone(calls), func(call Recorded) bool {
		return call.Step == ProjectWaiting || call.Step == ProjectResumed || call.Step == AwaitTurn
	})
	reached := state.reached(entry)
	for _, call := range calls {
		if step := entry.CurrentName(call.Step); step != NotifyParent && !slices.Contains(reached, step) {
			reached = append(reached, step)
		}
	}
	places, unplaced := place(entry, reached)
	for old, step := range places {
		state.rename(old, step.Name)
	}

	w := newWalk(nil, entry, state)
	for _, call := range calls {
		step, placed := places[entry.CurrentName(call.Step)]
		if !placed {
			continue
		}
		if w.Current.Step != step.Name {
			w.switchTo(step.Name)
		}
		w.Current.Wait, w.Current.Backoff = nil, false
		if over, err := w.answered(step, call.Reply, call.Err); over || err != nil {
			w.Passed = append(w.Passed, step.Name)
		}
	}
	w.Projection, w.Turns = Projection{}, nil

	// An at-most-once step that is under way has yet to find what it did, and goes on as it does after any cancel.
	// Otherwise the outcome is set at once, so that no step acquires anything more.
	resuming := w.Current.Resume && !slices.Contains(w.Passed, w.Current.Step)
	if !resuming {
		_ = w.interrupted(cancellation, w.Current.Step)
		return unplaced
	}
	for _, step := range entry.Steps {
		if step.Name == w.Current.Step {
			break
		}
		w.Passed = append(w.Passed, step.Name)
	}
	return unplaced
}

// place finds the entry's step for each name that a run reached, in order. Names that the entry lacks are taken for
// renamed if it has just as many steps, which the run never reached, between the same neighbours.
func place(entry *catalog.Entry, reached []string) (places map[string]catalog.StepInfo, unplaced []string) {
	places = map[string]catalog.StepInfo{}
	var unknown []string
	next := 0
	for _, name := range reached {
		at := slices.IndexFunc(entry.Steps, func(step catalog.StepInfo) bool { return step.Name == name })
		if at < 0 {
			unknown = append(unknown, name)
			continue
		}
		between := slices.DeleteFunc(slices.Clone(entry.Steps[min(next, at):at]), func(step catalog.StepInfo) bool {
			return slices.Contains(reached, step.Name)
		})
		if len(between) == len(unknown) {
			for i, step := range between {
				places[unknown[i]] = step
			}
		} else {
			unplaced = append(unplaced, unknown...)
		}
		places[name], unknown, next = entry.Steps[at], nil, at+1
	}
	return places, append(unplaced, unknown...)
}
