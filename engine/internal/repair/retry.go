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

// Resets returns the records that have a failed run's failures done again: those that redo names or, if that is nil,
// those that its ending is made of.
func Resets(coder payload.Coder, j *journal.Journal, run *store.Run, messages []store.Message, redo []string) ([]store.Record, error) {
	all := failures(coder, j)
	var chosen []failed
	var err error
	switch {
	case redo != nil:
		chosen, err = named(all, redo)
	case len(run.Causes) > 0:
		chosen = where(all, func(f failed) bool { _, found := slices.BinarySearch(run.Causes, f.Done.Seq); return found })
	default:
		chosen, err = certain(where(all, func(f failed) bool { return f.Standing == journal.Required }), coder.Failure(run.Failure), j.LastOperation)
	}
	if err = cmp.Or(err, refusal(coder, chosen, messages)); err != nil {
		return nil, err
	}
	resets := make([]store.Record, len(chosen))
	for i, f := range chosen {
		resets[i] = store.Record{Seq: j.LastSeq + 1 + i, Key: f.Key, Phase: store.PhaseReset}
	}
	return resets, nil
}

func failures(coder payload.Coder, j *journal.Journal) (all []failed) {
	for _, op := range j.Loaded() {
		signal, isReceive := strings.CutPrefix(op.Name, store.SignalPrefix)
		switch {
		case op.Done == nil || op.Standing == journal.Ignorable:
		case op.Done.Failure != "":
			all = append(all, failed{op, coder.Failure(op.Done.Failure)})
		case isReceive && journal.TimedOut(op.Done):
			all = append(all, failed{op, failure.NoSignal(signal)})
		}
	}
	return all
}

func where(all []failed, keep func(failed) bool) []failed {
	return slices.DeleteFunc(slices.Clone(all), func(f failed) bool { return !keep(f) })
}

// certain finds the failure behind an ending that holds no operation's error, if only one can be.
func certain(all []failed, ending *durabletype.Error, lastOperation int) ([]failed, error) {
	if len(all) == 0 {
		return nil, nil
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

// named finds failures by their labels, or by names that only one of them has.
func named(all []failed, redo []string) (chosen []failed, err error) {
	byName := map[string][]failed{}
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
		switch matches := byName[name]; {
		case len(all) == 0:
			return nil, durabletype.ErrInvalid.Withf("no operation of the run has failed, so there is no %q to redo", name)
		case len(matches) == 0:
			return nil, durabletype.ErrInvalid.Withf("%q is not among the run's failures, which are: %s", name, list(all))
		case len(matches) > 1:
			return nil, durabletype.ErrInvalid.Withf("%q has failed more than once; name those to redo among: %s", name, labels(matches, failed.label))
		default:
			chosen = append(chosen, matches[0])
		}
	}
	slices.SortFunc(chosen, func(a, b failed) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.Compact(chosen), nil
}

// name is the step's or the signal's name, or the child's uid.
func (f failed) name() string { return strings.TrimPrefix(f.Name, store.SignalPrefix) }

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

// refusal refuses to repeat an at-most-once step, or to read a child's old failure again.
func refusal(coder payload.Coder, chosen []failed, messages []store.Message) error {
	var in journal.Inbox
	for _, message := range messages {
		in.Add(message)
	}
	for _, f := range chosen {
		if f.Begun {
			return durabletype.ErrConflict.Withf("step %q is at most once; to run it again, fork the run from it", f.Name)
		}
		taken := in.BySeq[f.Done.Message]
		if taken == nil || taken.IsSignal() || in.Next(taken.Topic).Failure == "" {
			continue
		}
		if code := coder.Failure(in.Next(taken.Topic).Failure).Code; code == durabletype.ErrTerminated.Code || isCancel(code) {
			return durabletype.ErrConflict.Withf("the run failed because its child %q ended with %s; if the child was cancelled it can't be retried, "+
				"so fork this run from a step before it", f.Name, code)
		}
		return durabletype.ErrConflict.Withf("the run failed because its child %q did; retry the child and let it complete first, or fork this run", f.Name)
	}
	return nil
}

func isCancel(code string) bool {
	return code == durabletype.ErrCancelled.Code || code == durabletype.ErrDeadline.Code
}
