package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

func (m *model) Retry(uid string, redo []string) error {
	r := m.runs[uid]
	switch {
	case r == nil:
		return durable.ErrNotFound
	case r.status != durable.Failed, strings.Contains(uid, "~"):
		return durable.ErrConflict
	}
	again, err := m.toRedo(r, redo)
	if err != nil {
		return err
	}
	for _, rec := range again {
		if rec.atMostOnce || rec.child != nil && !m.isRepaired(r, rec.child) {
			return durable.ErrConflict
		}
	}
	for _, rec := range r.records {
		if slices.Contains(again, rec) {
			if rec.undone, rec.optional = true, false; rec.child != nil && rec.child.status == durable.Completed {
				r.endings[rec.child] = new(rec.child.ending)
			}
		} else if slices.ContainsFunc(again, func(failure *record) bool { return rec.after[failure.key] }) {
			rec.undone, rec.optional = rec.undone || rec.kind == kindMark || rec.kind == kindReceive || rec.kind == kindLock, true
		}
	}
	for _, rec := range r.records {
		leadsToStep := func(step *record) bool { return step.optional && !step.undone && step.after[rec.key] }
		if rec.undone && rec.optional && slices.ContainsFunc(r.records, leadsToStep) {
			m.unspecified = "what leads to a step that answers is kept only if the code keeps to its way"
		}
	}
	r.status, r.way, r.retried = durable.Waiting, nil, true
	r.note(m, "retry")
	m.checkBranchCancels(r, again)
	m.lineUp(r)
	return nil
}

// isRepaired reports whether a run knows, or can find out, that its child has since completed.
func (m *model) isRepaired(r, child *run) bool {
	return r.endings[child].status == durable.Completed || m.runs[child.uid] == child && child.status == durable.Completed
}

// toRedo picks the failed operations that a retry does again.
func (m *model) toRedo(r *run, redo []string) (again []*record, err error) {
	failed := filter(r.way, (*record).failed)
	if redo != nil {
		for _, name := range redo {
			named := filter(failed, func(rec *record) bool { return rec.name == name })
			if len(named) != 1 {
				return nil, durable.ErrInvalid
			}
			again = append(again, named...)
		}
		return again, nil
	}
	if again = causes(r.failure); len(again) > 0 || len(failed) == 0 {
		return again, nil
	}
	if again = filter(failed, func(rec *record) bool { return rec.code == r.outcome }); len(again) == 1 {
		return again, nil
	}
	if len(failed) == 1 && (strings.Contains(r.failure.Error(), failure{failed[0]}.Error()) || m.isLast(failed[0], r.way, inTime)) {
		return failed, nil
	}
	return nil, durable.ErrConflict
}

// isLast reports whether a record comes after all of some others that are stored.
func (m *model) isLast(rec *record, others []*record, before order) bool {
	others = filter(others, (*record).stored)
	if slices.ContainsFunc(others, func(other *record) bool { return before(rec, other) }) {
		return false
	}
	if slices.ContainsFunc(others, func(other *record) bool { return before.race(rec, other) }) {
		m.unspecified = "branches raced to make the last record"
	}
	return true
}

// mayStall reports whether a retry has left records that could be taken for each other's.
func (r *run) mayStall() bool {
	return slices.ContainsFunc(r.records, func(rec *record) bool {
		// A child with no uid goes by its workflow's name.
		sharesName := strings.Contains(rec.name, repeated) || rec.actsOnAnother() || rec.child != nil && rec.name == rec.child.workflow
		return rec.optional && rec.kind != kindResult && sharesName
	})
}

func (m *model) Fork(uid, step, newUID string) (bool, error) {
	source := m.runs[uid]
	if source == nil {
		return false, durable.ErrNotFound
	}
	switch taken := m.runs[newUID]; {
	case taken == nil:
	case taken.forkedFrom != uid:
		return false, durable.ErrUIDTaken
	case taken.forkStep != step:
		return false, durable.ErrConflict
	default:
		return true, nil
	}
	if source.awaitsAnswer() && step != "" {
		m.unspecified = "the model has no record of a call that waits, to place before or after a fork's step"
	}
	past, err := m.pastBefore(source, step)
	if err != nil {
		return false, err
	}
	fork := m.create(source.program, newUID, source.input)
	fork.forkedFrom, fork.forkStep, fork.begun = uid, step, slices.ContainsFunc(past, (*record).stored)
	fork.endings = maps.Clone(source.endings)
	fork.source, fork.tenant, fork.admission, fork.lastResult = source, source.tenant, source.admission, source.lastResult
	m.lineUp(fork)
	fork.note(m, "fork")
	for _, rec := range past {
		kept := *rec
		if rec.signal != nil {
			signal := *rec.signal
			signal.copied, signal.began, signal.callers, signal.from = true, false, nil, nil
			kept.signal, fork.inbox = &signal, append(fork.inbox, &signal)
		}
		fork.records = append(fork.records, &kept)
	}
	fork.keepLabel()
	// It is settled only if it keeps something that followed.
	for _, rec := range fork.records {
		if rec.kind == kindSettle {
			rec.undone = m.isLast(rec, fork.records, inCode)
			fork.settled = fork.settled || !rec.undone
		}
	}
	return false, nil
}

// pastBefore returns the operations that came before the first step of a name, or before a cancel.
func (m *model) pastBefore(r *run, step string) (past []*record, err error) {
	if step == "" {
		return nil, nil
	}
	named := func(rec *record) bool { return rec.kind == kindStep && rec.name == step }
	if !slices.ContainsFunc(r.records, named) {
		return nil, durable.ErrInvalid
	}
	// A step that a retry has left behind counts only if the run has come to no other.
	cuts := filter(r.records, named)
	if current := filter(r.way, named); len(current) > 0 {
		cuts = current
	}
	atStep := earliest(cuts)
	cut := earliest(append([]*record{atStep}, filter(r.records, (*record).interrupted)...))
	if c := r.calls[cut.key]; !named(cut) && c != nil && !c.over {
		return nil, durable.ErrConflict // The call was waiting when the cancel came, and its request stands.
	}
	for _, retried := range filter(r.records, func(rec *record) bool { return rec.redone && rec.interrupted() }) {
		if slices.ContainsFunc(r.records, func(rec *record) bool {
			return rec.optional && !rec.undone && rec.kind != kindResult && rec.kind != kindSettle && rec.after[retried.key] && inCode(rec, atStep)
		}) {
			return nil, durable.ErrConflict // A step had followed the failure that the retry never did again.
		}
	}
	if cut.kind == kindSettle {
		m.unspecified = "a refused Settle leaves no record, so the library can't begin the fork there"
	}
	for _, rec := range r.records {
		if order(inCode).race(rec, cut) {
			m.unspecified = "branches raced to come before the fork's step"
		} else if inCode(rec, cut) {
			past = append(past, rec)
		}
	}
	for _, rec := range past {
		toRedo := rec.undone && !rec.optional && !slices.Contains(r.way, cut)
		if toRedo || rec.kind == kindChild && rec.child != nil && !m.knowsEnding(r, rec.child) {
			return nil, durable.ErrConflict
		}
	}
	return filter(past, func(rec *record) bool { return !rec.undone }), nil
}

func earliest(all []*record) *record {
	found := all[0]
	for _, rec := range all {
		if inCode(rec, found) {
			found = rec
		}
	}
	return found
}

// knowsEnding reports whether a fork of a run could be given the ending of one of its children.
func (m *model) knowsEnding(r, child *run) bool {
	read := slices.ContainsFunc(r.records, func(rec *record) bool { return rec.kind == kindResult && rec.child == child })
	if r.endings[child] != nil && !read && (m.runs[child.uid] != child || !child.status.Ended()) {
		m.unspecified = "a parent has a copy of its child's ending only if that came before its own"
	}
	return r.endings[child] != nil
}
