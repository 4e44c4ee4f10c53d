package messages

import (
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// This file refuses a signal that no workflow could receive.

// declaredName is how a heartbeat and a run's Expects name a signal or an update.
func declaredName(topic string) string { return strings.TrimPrefix(topic, store.SignalPrefix) }

// respelled asks for a signal to be sent again under the name that its run knows it by.
type respelled string

func (r respelled) Error() string { return "the signal's name is " + string(r) }

// uncheckedShapes asks for a signal to be sent again once its value is known to fit one of them.
type uncheckedShapes []string

func (uncheckedShapes) Error() string { return "the signal's type is yet to be checked" }

// misspelt compares a signal's name with those that the run's workflow declares, or else with those that it waits for.
func (s *Signal) misspelt(run *store.Row, executors []durabletype.Executor) error {
	var known []string
	for _, x := range executors {
		if !x.Silent {
			known = slices.AppendSeq(known, maps.Keys(x.Signals[run.Workflow]))
		}
	}
	declared := len(known) > 0
	for _, topic := range run.WaitingOn {
		if store.IsSent(topic) {
			known = append(known, declaredName(topic))
		}
	}
	written, wanted := s.Name, s.Name
	if s.Update && !slices.Contains(known, s.DeclaredName()) {
		wanted = names.Tidy(wanted)
	}
	name, err := names.Match((&Signal{Name: wanted, Update: s.Update}).DeclaredName(), known)
	if s.Update {
		name = strings.TrimPrefix(name, store.UpdatePrefix)
	}
	switch {
	case name == "" || name == written:
		return err
	case !declared && names.Tidy(name) != names.Tidy(written):
		// With no list of the workflow's signals, this may be another that it has yet to wait for.
		return durabletype.ErrInvalid.Withf("the run waits for the %s %q, and %q differs from that only in letter case; "+
			"spell it the same or, if they are two %[1]ss, declare both to Handle", s.kind(), name, written)
	}
	return respelled(name)
}

// misfit refuses a signal that no live worker could receive, as far as they have declared their signals,
// or as the run's wait shows. While a deploy is under way, it is enough that one version could.
func (s *Signal) misfit(run *store.Row, executors []durabletype.Executor, fits []string) error {
	var shapes, others []string
	name := s.DeclaredName()
	live := false
	for _, x := range executors {
		if x.Silent || !slices.Contains(x.Workflows, run.Workflow) {
			continue
		}
		live = true
		declared := x.Signals[run.Workflow]
		if expected, ok := declared[name]; ok {
			shapes = append(shapes, expected)
		} else if len(declared) > 0 {
			others = slices.AppendSeq(others, maps.Keys(declared))
		} else if x.Build == run.Build {
			shapes = append(shapes, run.Expects[name])
		} else {
			return nil
		}
	}
	switch {
	case !live:
		shapes = append(shapes, run.Expects[name])
	case len(shapes) == 0:
		if !s.Update && slices.ContainsFunc(others, func(other string) bool { return strings.EqualFold(other, store.UpdatePrefix+s.Name) }) {
			return durabletype.ErrInvalid.Withf("%s has no signal %q, but an update of that name; call it instead", run.Workflow, s.Name)
		}
		slices.Sort(others)
		return durabletype.ErrInvalid.Withf("%s has no %s %q; its Handle declares only %q", run.Workflow, s.kind(), s.Name, slices.Compact(others))
	}
	if slices.ContainsFunc(shapes, func(expected string) bool { return slices.Contains(fits, expected) }) {
		return nil
	}
	return uncheckedShapes(shapes)
}
