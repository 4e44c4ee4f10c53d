package verdict

import "github.com/datalayer/datalayer-durable/durable/durabletype"

// Plan is what a verdict permits an execution to do before it has reached its records. Each branch must reach
// what it did in the rehearsal, in order, since a real answer may steer it elsewhere than the invented one did.
type Plan struct {
	// ahead has what each branch has yet to reach.
	ahead map[string][]planned
	// additions holds the steps that the code has only added: no earlier record has their name, and they led on
	// to an anchor. Once that is known, a branch may do more or fewer of them, or a Map would be rehearsed for each item.
	additions map[string]bool
	// awaited holds the branches that have yet to reach where the run stood, if something was added before.
	awaited map[string]bool

	// Left is set once a branch has done what the plan doesn't permit.
	Left bool
	// Varied is set once a branch has done more or fewer additions, so that the verdict has not placed them rightly.
	Varied bool
}

type planned struct {
	kind durabletype.Kind
	name string
	// seq is that of its record, and zero if it is new.
	seq int
	// free is set if no anchor follows, so that what the branch does from here on is the run's future.
	free, stood bool
}

func (j *judge) plan() *Plan {
	p := &Plan{ahead: map[string][]planned{}, additions: map[string]bool{}, awaited: map[string]bool{}}
	anyAdded := j.find(j.isAdded) != nil
	for _, b := range j.branches {
		for _, e := range b.reaches {
			next := planned{kind: e.Key.Kind, name: e.Name, free: e.followedBy == 0 || e.Stood || e.latest == frontier, stood: e.Stood}
			if e.Recorded != nil {
				next.seq = e.Recorded.Seq
			}
			if p.ahead[b.path] = append(p.ahead[b.path], next); e.Stood && anyAdded {
				p.awaited[b.path] = true
			}
			if next.kind == durabletype.KindStep && !next.free && (e.Recorded == nil || !j.isOld(e.Recorded)) {
				p.additions[e.Name] = true
			}
		}
	}
	for _, track := range j.Tracks {
		for _, op := range track.Operations {
			if j.isOld(op) {
				delete(p.additions, op.Name)
			}
		}
	}
	return p
}

// Covers reports whether the rehearsal saw a branch reach anything.
func (p *Plan) Covers(branch string) bool { return p != nil && len(p.ahead[branch]) > 0 }

// Reach notes that a branch which is not yet free enters an operation. It reports whether the branch may do it,
// and whether it is free from now on.
func (p *Plan) Reach(branch string, kind durabletype.Kind, name string, seq int) (permitted, free bool) {
	ahead := p.ahead[branch]
	isAddition := func(kind durabletype.Kind, name string, seq int) bool {
		return kind == durabletype.KindStep && seq == 0 && p.additions[name]
	}
	for i, next := range ahead {
		if next.kind == kind && next.name == name && next.seq == seq {
			if p.ahead[branch], p.Varied = ahead[i+1:], p.Varied || i > 0; next.stood {
				delete(p.awaited, branch)
			}
			return next.free || !p.Left, next.free
		}
		if !isAddition(next.kind, next.name, next.seq) {
			break
		}
	}
	if len(ahead) > 0 && isAddition(kind, name, seq) {
		p.Varied = true
		return !p.Left, false
	}
	p.Left = p.Left || len(ahead) > 0
	return false, false
}

// Awaits reports whether some branch that is not excused has yet to reach where the run stood.
func (p *Plan) Awaits(excused func(branch string) bool) bool {
	for branch := range p.awaited {
		if !excused(branch) {
			return true
		}
		delete(p.awaited, branch)
	}
	return false
}
