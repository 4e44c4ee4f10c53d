package edits

import (
	"fmt"
	"slices"
)

// These rules say which edits are left out. They know every operation's id, and nothing of how the engine decides.

// stop is a run at the moment of a deploy.
type stop struct {
	before, after layout
	witness       *witness
	// crashed is set if the worker died, and so left no word of where the run stood.
	crashed bool
}

// layout has a program's operations by branch, in order.
type layout map[string][]*op

func layoutOf(p program) layout {
	l := layout{}
	p.walk("", false, func(o *op, branch string, _ bool) { l[branch] = append(l[branch], o) })
	return l
}

// look is all that an engine can see of an operation.
func (o *op) look() string { return fmt.Sprint(o.kind, o.name, o.value) }

func indexOf(ops []*op, id int) int {
	return slices.IndexFunc(ops, func(o *op) bool { return o.id == id })
}

func (s *stop) recorded(o *op) bool { _, ok := s.witness.keys[o.id]; return ok }

// evident reports whether the store shows that the run came to an operation: it has a record, or the run was
// handed over or parked at it, or the same holds within it.
func (s *stop) evident(branch string, o *op) bool {
	if in := s.witness.in[branch]; s.recorded(o) || !s.crashed && in != nil && in.id == o.id && len(o.bodies) == 0 {
		return true
	}
	found := false
	if o.kind == parallel {
		program{o}.walk(branch, false, func(inner *op, branch string, _ bool) { found = found || inner != o && s.evident(branch, inner) })
	}
	return found
}

// landmark is the index, in the new code, of a branch's last evident operation that the new code still has.
// The ground up to there is covered. It is -1 if there is none.
func (s *stop) landmark(branch string) int {
	for _, o := range slices.Backward(s.before[branch]) {
		if at := indexOf(s.after[branch], o.id); at >= 0 && s.evident(branch, o) {
			if !s.recorded(o) && len(o.bodies) == 0 { // Any look-alike that has no record may be taken for it.
				return slices.IndexFunc(s.after[branch], func(other *op) bool { return other.look() == o.look() && !s.recorded(other) })
			}
			return at
		}
	}
	return -1
}

// unnoticeable reports whether the new code looks, on the covered ground, like a harmless edit of the old, and is not:
//   - an operation now has the number of a look-alike, and as many of them lie on the covered ground as before,
//     or its last operation is one of them; or
//   - a sleep or a publication was removed and another added, which is how a change of its value looks; or
//   - a recorded operation has a new name or value, and is no longer on the covered ground; or
//   - a call of Removed stands for an operation that the run never did, in the place of one that it did.
func (s *stop) unnoticeable() bool {
	for branch, before := range s.before {
		after, landmark := s.after[branch], s.landmark(branch)
		for _, o := range before {
			if !s.recorded(o) {
				continue
			}
			alike := func(ops []*op, evident bool) (ids []int) {
				for _, other := range ops {
					if other.look() == o.look() && (!evident || s.evident(branch, other)) {
						ids = append(ids, other.id)
					}
				}
				return ids
			}
			old, all, covered := alike(before, true), alike(after, false), alike(after[:landmark+1], false)
			n := min(len(old), len(all))
			if !slices.Equal(old[:n], all[:n]) && (len(covered) == len(old) || s.endsAmong(branch, o.look())) {
				return true
			}
			if indexOf(after, o.id) < 0 && o.value != 0 && slices.ContainsFunc(after, func(other *op) bool {
				return other.kind == o.kind && indexOf(before, other.id) < 0
			}) {
				return true
			}
			if slices.ContainsFunc(after, func(line *op) bool {
				_, done := s.witness.keys[line.value]
				at := indexOf(after, o.id)
				return line.kind == removed && !done && line.name == o.recordName() && (at < 0 || at > indexOf(after, line.id) || after[at].look() != o.look())
			}) {
				return true
			}
			if at := s.indexWithin(branch, o.id); at > landmark && s.movedOn(branch, o) && (after[at].look() != o.look()) {
				return true
			}
		}
	}
	return false
}

// endsAmong reports whether nothing evident that the new code still has follows a branch's look-alikes.
func (s *stop) endsAmong(branch, look string) bool {
	for _, o := range slices.Backward(s.before[branch]) {
		if s.evident(branch, o) && (o.look() == look || indexOf(s.after[branch], o.id) >= 0) {
			return o.look() == look
		}
	}
	return false
}

// indexWithin is the index, in the new code, of the branch's operation that is the one with an id, or holds it.
func (s *stop) indexWithin(branch string, id int) int {
	return slices.IndexFunc(s.after[branch], func(o *op) (holds bool) {
		program{o}.walk(branch, false, func(inner *op, _ string, _ bool) { holds = holds || inner.id == id })
		return holds
	})
}

// movedOn reports whether the old code had something evident after an operation.
func (s *stop) movedOn(branch string, o *op) bool {
	return slices.ContainsFunc(s.before[branch][indexOf(s.before[branch], o.id)+1:], func(later *op) bool { return s.evident(branch, later) })
}

// ambiguous reports whether edits of uniquely named steps look exactly like an edit that is not safe:
//   - a recorded step is gone, or lies behind a signal that the run has yet to get, and something else is new on
//     the covered ground or nothing evident followed it, which is how a rename looks; or
//   - a step has crossed an operation with no name of its own that has look-alikes, or that is now beyond all
//     that is evident, which is how the removal of a look-alike looks.
func (s *stop) ambiguous() bool {
	gone, added := false, false
	for branch, before := range s.before {
		added = added || s.newOnCoveredGround(branch)
		for i, o := range before {
			switch {
			case !s.recorded(o):
			case s.behindASignal(branch, o), !o.isUniqueStep() && s.crossed(branch, o):
				return true
			case indexOf(s.after[branch], o.id) < 0:
				followed := slices.ContainsFunc(before[i+1:], func(later *op) bool {
					return s.evident(branch, later) && indexOf(s.after[branch], later.id) >= 0
				})
				if gone = true; !followed && (s.crashed || s.witness.in[branch] != nil) {
					return true
				}
			}
		}
	}
	return gone && added
}

// newOnCoveredGround reports whether a branch's new code does something that isn't evident before the place where the run stood.
func (s *stop) newOnCoveredGround(branch string) bool {
	in, started := s.witness.in[branch]
	after := s.after[branch]
	switch {
	case !started:
		return false
	case in != nil && (indexOf(after, in.id) < 0 || s.crashed && !slices.ContainsFunc(s.before[branch], s.recorded)):
		return true // Where it stood can't be found.
	}
	for in != nil && len(after) > 0 && !s.evident(branch, after[len(after)-1]) {
		after = after[:len(after)-1]
	}
	return slices.ContainsFunc(after, func(o *op) bool {
		passed := indexOf(s.before[branch], o.id) >= 0 && (in == nil || indexOf(s.before[branch], o.id) < indexOf(s.before[branch], in.id))
		return !s.evident(branch, o) && !passed
	})
}

func (s *stop) behindASignal(branch string, o *op) (behind bool) {
	program(s.after[branch][:max(indexOf(s.after[branch], o.id), 0)]).walk(branch, false, func(other *op, branch string, optional bool) {
		behind = behind || !optional && (other.kind == receive || other.kind == race) && !s.evident(branch, other)
	})
	return behind
}

func (s *stop) crossed(branch string, o *op) bool {
	before, after := s.before[branch], s.after[branch]
	hasAlike := slices.ContainsFunc(after, func(other *op) bool { return other.id != o.id && other.look() == o.look() })
	return slices.ContainsFunc(before, func(other *op) bool {
		at := indexOf(after, other.id)
		swapped := at >= 0 && (indexOf(before, other.id) < indexOf(before, o.id)) != (at < indexOf(after, o.id))
		return swapped && s.evident(branch, other) && (hasAlike || s.landmark(branch) < indexOf(after, o.id))
	}) || slices.ContainsFunc(after[:s.landmark(branch)+1], func(other *op) bool { return other.look() == o.look() && !s.evident(branch, other) })
}
