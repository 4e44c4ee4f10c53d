package verdict

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// Verdict says whether a run goes on, and how.
type Verdict struct {
	durabletype.Verdict
	// Amendment is to be stored before the run goes on.
	Amendment journal.Amendment
	Plan      *Plan
	// PassedPatches holds the new calls of Patched that an anchor follows. HasPatchAhead is set if there are others.
	PassedPatches map[durabletype.Key]bool
	HasPatchAhead bool
}

type judge struct {
	*Trace
	branches []*branch
	byPath   map[string]*branch
	// paired holds the operations that were matched by place.
	paired map[*journal.Operation]bool
	// missed holds the required operations that the code did not reach, by Seq.
	missed []*journal.Operation
}

// Judge decides on a rehearsal.
func Judge(t *Trace) *Verdict {
	j := &judge{Trace: t, paired: map[*journal.Operation]bool{}}
	j.branches, j.byPath = t.gather()
	for _, b := range j.branches {
		j.pair(b)
	}
	j.placeEvents()
	for path, track := range t.Tracks {
		for _, op := range track.Operations {
			if !op.Reached && op.Standing == journal.Required && !j.paired[op] && !t.Excused(path) {
				j.missed = append(j.missed, op)
			}
		}
	}
	slices.SortFunc(j.missed, func(a, b *journal.Operation) int { return cmp.Compare(a.Seq, b.Seq) })

	if t.Undecided == "" && slices.ContainsFunc(j.missed, j.returnsOnGuessBefore) {
		t.Undecided = "the function returns, on an invented answer"
	}
	var v *Verdict
	if d := j.firstDoubt(); d != nil && !t.Accepted {
		v = &Verdict{Verdict: j.stall(d)}
	} else {
		v = j.goOn()
	}
	j.findPatches(v)
	return v
}

// parked reports whether every unfinished branch is known to have stood at an operation that the trace can recognise.
func (t *Trace) parked() bool { return t.Position != nil && !t.Position.Partial }

// isOld reports whether an operation was recorded before the position, and so not under an earlier verdict.
func (t *Trace) isOld(op *journal.Operation) bool {
	return t.Position == nil || op.Seq <= t.Position.After
}

func (j *judge) firstDoubt() *doubt {
	if j.SameBuild {
		return j.divergence()
	}
	for _, b := range j.branches {
		if d := j.countDoubt(b); d != nil {
			return d
		}
	}
	if d := j.missedDoubt(); d != nil {
		return d
	}
	for _, b := range j.branches {
		if d := j.orderDoubt(b); d != nil {
			return d
		}
	}
	return nil
}

// divergence finds where code that has reached all the records before now goes another way.
func (j *judge) divergence() *doubt {
	added := j.find(func(e *Event) bool { return e.isNew() && !e.Declared && e.followedBy > 0 })
	switch {
	case len(j.missed) > 0:
		return &doubt{kind: diverged, recorded: j.missed[0], reached: cmp.Or(j.owner(j.missed[0]).firstNew, added)}
	case added != nil:
		return &doubt{kind: diverged, reached: added}
	}
	return nil
}

func (j *judge) find(match func(*Event) bool) *Event {
	for _, b := range j.branches {
		if at := slices.IndexFunc(b.reaches, match); at >= 0 {
			return b.reaches[at]
		}
	}
	return nil
}

// owner returns an operation's branch or, if the code never started that, the nearest above it.
func (j *judge) owner(op *journal.Operation) *branch {
	path := op.Branch
	for j.byPath[path] == nil {
		path = journal.Parent(path)
	}
	return j.byPath[path]
}

// missedDoubt finds a record that the code missed, and that may not simply have been removed.
func (j *judge) missedDoubt() *doubt {
	if len(j.missed) == 0 {
		return nil
	}
	unrecorded := map[string][]*Event{}
	for _, e := range j.Events {
		if (e.isNew() || e.Stood && e.Recorded == nil) && !e.Declared {
			unrecorded[e.Name] = append(unrecorded[e.Name], e)
		}
	}
	for _, op := range j.missed {
		for _, e := range unrecorded[op.Name] {
			// A position names no branch, so the first item of a renamed Map looks like the one that was under way.
			inRenamedBranch := e.Stood && e.Key.Kind == op.Kind && j.byPath[op.Branch] == nil && len(j.byPath[e.Branch].track) == 0
			if inRenamedBranch || journal.MayHaveMoved(op.Key, e.Key) {
				return &doubt{kind: replaced, recorded: op, reached: e}
			}
		}
	}
	for _, op := range j.missed {
		// It was recorded beyond the position, where the order of anchors says nothing.
		if b := j.byPath[op.Branch]; !j.isOld(op) && op.Place > float64(j.Position.After) && b != nil && b.firstNew != nil {
			return &doubt{kind: replaced, recorded: op, reached: b.firstNew}
		}
	}
	if added := j.find(j.mayReplace); added != nil {
		op := j.likeliest(added)
		return &doubt{kind: replaced, recorded: op, reached: added, passed: j.getsBeyond(op)}
	}
	if d := j.renamedBranch(); d != nil {
		return d
	}
	for _, op := range j.missed {
		if b := j.stoppedShortOf(op); b != nil && b.firstNew != nil {
			return &doubt{kind: replaced, recorded: op, reached: b.firstNew}
		} else if b != nil {
			return &doubt{kind: unreached, recorded: op, returned: b.returned}
		}
	}
	return nil
}

// renamedBranch finds a branch that is gone, beside one that has no records and began no later. Where the run stood
// is unknown, so the second may only have been in its first step, but it may be the first under another name.
func (j *judge) renamedBranch() *doubt {
	heirs := map[*branch]*Event{}
	for _, b := range j.branches {
		if e := b.firstNew; e != nil && b.parent != nil && !b.anchored && e.Key.Kind != durabletype.KindWait &&
			(heirs[b.parent] == nil || e.latest < heirs[b.parent].latest) {
			heirs[b.parent] = e
		}
	}
	for _, op := range j.missed {
		if e := heirs[j.owner(op)]; e != nil && j.byPath[op.Branch] == nil && e.latest < op.Place {
			return &doubt{kind: replaced, recorded: op, reached: e}
		}
	}
	return nil
}

// mayReplace reports whether an event is a new operation on ground that the run has covered.
func (j *judge) mayReplace(e *Event) bool {
	if !e.isNew() || e.Declared {
		return false
	}
	if e.followedBy > 0 || e.beforeLate && e.Key.Kind == durabletype.KindStep {
		return true
	}
	if e.latest == frontier {
		return false
	}
	// A branch with no anchor of its own may have been where it is all along, but only a wait lasts.
	for b := j.byPath[e.Branch]; b != nil && !b.anchored && e.Key.Kind != durabletype.KindWait; b = b.parent {
		if b.startFollowed {
			return true
		}
	}
	return j.parked()
}

// likeliest picks, for the message, the missed record that a new operation most likely stands for.
func (j *judge) likeliest(e *Event) *journal.Operation {
	score := func(op *journal.Operation) (n int) {
		for _, alike := range []bool{op.Kind == e.Key.Kind, op.Name == e.Name, op.Branch == e.Branch, op.Place > e.latest} {
			if n *= 2; alike {
				n++
			}
		}
		return n
	}
	return slices.MaxFunc(j.missed, func(a, b *journal.Operation) int { return cmp.Compare(score(a), score(b)) })
}

// stoppedShortOf returns the branch that came to something new, or to a stop, before any anchor later than a
// missed operation. It returns nil if the code has certainly gone past the operation.
func (j *judge) stoppedShortOf(op *journal.Operation) *branch {
	for b := j.owner(op); ; b = b.parent {
		latest := b.latest
		if b.firstNew != nil {
			latest = b.before
		}
		if latest > op.Place {
			return nil
		}
		if b.firstNew != nil || !b.returned || b.parent == nil {
			return b
		}
	}
}

// returnsOnGuessBefore reports whether a branch returns short of a missed operation, straight after an invented answer.
func (j *judge) returnsOnGuessBefore(op *journal.Operation) bool {
	b := j.stoppedShortOf(op)
	return b != nil && b.returned && len(b.reaches) > 0 && b.reaches[len(b.reaches)-1].Guessed && !j.SameBuild && !j.getsBeyond(op)
}

// getsBeyond reports whether the code comes to an anchor later than a missed operation, whatever is new on the way.
func (j *judge) getsBeyond(op *journal.Operation) bool {
	b := j.owner(op)
	for b.latest <= op.Place && b.returned && b.parent != nil {
		b = b.parent
	}
	return b.latest > op.Place
}
