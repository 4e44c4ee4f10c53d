// Package repair works out, from a run's history, what a retry does again and what a fork keeps.
package repair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// failed is an operation that gave the code an error.
type failed struct {
	*journal.Operation
	cause *durabletype.Error
}

// Retry is what a retry does again.
type Retry struct {
	Resets []store.Record
	// Children are those whose failures are among the resets, and are still the last that the run has heard of them.
	Children []store.Started
}

// PlanRetry picks the failures of a run that redo names or, if that is nil, those that its ending is made of.
func PlanRetry(coder payload.Coder, j *journal.Journal, run *store.Run, messages []store.Message, redo []string) (*Retry, error) {
	all := failures(coder, j)
	var chosen []failed
	var err error
	switch {
	case redo != nil:
		chosen, err = named(all, redo)
	case len(run.Causes) > 0:
		chosen = where(all, func(f failed) bool { _, found := slices.BinarySearch(run.Causes, f.Done.Seq); return found })
	default:
		chosen, err = certain(coder, where(all, failed.current), run.Failure, j.LastOperation)
	}
	if err != nil {
		return nil, err
	}
	var inbox journal.Inbox
	for _, message := range messages {
		inbox.Add(message)
	}
	retry := &Retry{}
	for i, f := range chosen {
		if f.Begun {
			return nil, durabletype.ErrConflict.Withf("step %q is at most once; to run it again, fork the run from it", f.Name)
		}
		if taken := inbox.BySeq[f.Done.Message]; taken != nil && !taken.IsSignal() && inbox.Next(taken.Topic).Failure != "" {
			retry.Children = append(retry.Children, store.Started{ID: store.ChildOf(taken.Topic), UID: f.Name})
		}
		retry.Resets = append(retry.Resets, store.Record{Seq: j.LastSeq + 1 + i, Key: f.Key, Phase: store.PhaseReset})
	}
	return retry, nil
}

func failures(coder payload.Coder, j *journal.Journal) (all []failed) {
	for _, op := range j.Loaded() {
		switch {
		case op.Done == nil || op.Standing == journal.Ignorable:
		case op.Done.Failure != "":
			all = append(all, failed{op, coder.Failure(op.Done.Failure)})
		case store.IsSent(op.Name) && journal.TimedOut(op.Done):
			all = append(all, failed{op, failure.NoSignal(op.Name)})
		}
	}
	return all
}

func where(all []failed, keep func(failed) bool) []failed {
	return slices.DeleteFunc(slices.Clone(all), func(f failed) bool { return !keep(f) })
}

// certain finds the failure behind an ending that holds no operation's error, if only one can be.
func certain(coder payload.Coder, all []failed, stored store.Payload, lastOperation int) ([]failed, error) {
	if len(all) == 0 {
		return nil, nil
	}
	var ending durabletype.Error
	if err := coder.Decode(stored, &ending); err != nil {
		return nil, Unreadable(err)
	}
	// What schema version 1 stored of a wrapped error is its code and its step.
	if same := where(all, func(f failed) bool { return f.cause.Step == ending.Step && f.cause.Code == ending.Code }); len(same) == 1 && ending.Step != "" {
		return same, nil
	}
	// If the code went on from its only failure and doesn't quote it, it may have dealt with it.
	if only := all[0]; len(all) == 1 && (only.Done.Seq == lastOperation || strings.Contains(ending.Error(), only.cause.Error())) {
		return all, nil
	}
	return nil, durabletype.ErrConflict.Withf("the run's error wraps none of its failures, so which of them ended it can't be told; "+
		"name those to redo, or none, among: %s", list(all))
}

// named finds failures by their labels, or by names that only one of the current ones has.
func named(all []failed, redo []string) (chosen []failed, err error) {
	current, byName := where(all, failed.current), map[string][]failed{}
	for _, f := range all {
		byName[f.name()], byName[f.label()] = append(byName[f.name()], f), append(byName[f.label()], f)
	}
	for _, name := range redo {
		if byName[name] == nil {
			respelled, err := names.Match(name, slices.Sorted(maps.Keys(byName)))
			if err != nil {
				return nil, err
			}
			name = cmp.Or(respelled, name)
		}
		switch matches := where(byName[name], func(f failed) bool { return f.current() || f.label() == name }); {
		case len(matches) == 0 && byName[name] != nil:
			return nil, durabletype.ErrInvalid.Withf("%q failed on a way that the run has since left; to redo it all the same, name it as: %s", name, labels(byName[name], failed.label))
		case len(current) == 0 && len(matches) == 0:
			return nil, durabletype.ErrInvalid.Withf("no operation of the run has failed, so there is no %q to redo", name)
		case len(matches) == 0:
			return nil, durabletype.ErrInvalid.Withf("%q is not among the run's failures, which are: %s", name, list(current))
		case len(matches) > 1:
			return nil, durabletype.ErrInvalid.Withf("%q has failed more than once; name those to redo among: %s", name, labels(matches, failed.label))
		default:
			chosen = append(chosen, matches[0])
		}
	}
	slices.SortFunc(chosen, func(a, b failed) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.Compact(chosen), nil
}

// current reports whether the code still comes to the failure. An earlier retry, or a change, may have left it behind.
func (f failed) current() bool { return f.Standing == journal.Required }

// name is the step's or the signal's name, or the child's uid.
func (f failed) name() string { return store.SentName(f.Name) }

// label tells a failure from the others of its name.
func (f failed) label() string { return f.Branch + "/" + f.Name + "#" + strconv.Itoa(f.Occurrence) }

// list names each failure as briefly as tells it from the others.
func list(all []failed) string {
	count := map[string]int{}
	for _, f := range all {
		count[f.name()]++
	}
	return labels(all, func(f failed) string {
		if count[f.name()] > 1 {
			return f.label()
		}
		return f.name()
	})
}

func labels(all []failed, label func(failed) string) string {
	const maxListed = 20
	var quoted []string
	for _, f := range all[max(0, len(all)-maxListed):] {
		quoted = append(quoted, strconv.Quote(label(f)))
	}
	if len(all) > maxListed {
		quoted = append(quoted, fmt.Sprintf("and %d earlier ones", len(all)-maxListed))
	}
	return strings.Join(quoted, ", ")
}

// Unreadable refuses a repair that needs a value which the client can't read.
func Unreadable(err error) error {
	return durabletype.ErrMismatch.Withf("the run's history can't be read: %v; repair it from a client that has its key", err)
}
