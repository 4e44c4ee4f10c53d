package walker

import (
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
)

// CheckFits returns an error if a state that was carried into a new history may be of a step that the entry has under
// another name, and would do again. The step's records are gone by then, so no engine can notice.
func (s *State) CheckFits(entry *catalog.Entry) error {
	reached := s.reached(entry)
	lost := slices.IndexFunc(reached, func(name string) bool { _, ok := entry.Step(name); return !ok })
	if lost < 0 {
		return nil
	}
	// The run goes on if the first step that it has yet to reach comes after the one that it stands in.
	for _, step := range entry.Steps {
		if step.Name == reached[len(reached)-1] {
			return nil
		}
		if !slices.Contains(reached, step.Name) {
			break
		}
	}
	return fmt.Errorf("the run has reached step %[1]q, which %[2]s no longer has; put it back, or give the step that replaces it Was: %[1]q",
		reached[lost], entry.Name)
}

// reached lists the steps that are over, and then the current one, under the names that they have now.
func (s *State) reached(entry *catalog.Entry) (names []string) {
	for _, name := range append(slices.Clip(s.Passed), s.Current.Step) {
		if name != "" {
			names = append(names, entry.CurrentName(name))
		}
	}
	return names
}

// rename gives what the state knows of a step to the step's new name.
func (s *State) rename(old, name string) {
	if at := slices.Index(s.Passed, old); at >= 0 {
		s.Passed[at] = name
	}
	if result, ok := s.Results[old]; ok {
		delete(s.Results, old)
		s.Results[name] = result
	}
	if parts, ok := s.Parts[old]; ok {
		delete(s.Parts, old)
		s.Parts[name] = parts
	}
	steps := []*string{&s.Current.Step, &s.Projection.Activity.Step}
	for i := range s.Deferred {
		steps = append(steps, &s.Deferred[i].Step)
	}
	for _, step := range steps {
		if *step == old {
			*step = name
		}
	}
}
