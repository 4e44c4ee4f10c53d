package edits

import "slices"

// edit changes a list of operations, and returns nil if it doesn't apply to that list.
type edit struct {
	name string
	// safe edits add, remove or move a uniquely named step.
	safe  bool
	apply func(a *author, p program) program
}

func adding(k kind) func(*author, program) program {
	return func(a *author, p program) program { return slices.Insert(p, a.IntN(len(p)+1), a.op(k)) }
}

// changing has an edit change one of the operations of some kinds.
func changing(change func(a *author, p program, at int) program, kinds ...kind) func(*author, program) program {
	return func(a *author, p program) program {
		for _, at := range a.Perm(len(p)) {
			if slices.Contains(kinds, p[at].kind) {
				return change(a, p, at)
			}
		}
		return nil
	}
}

func remove(_ *author, p program, at int) program { return slices.Delete(p, at, at+1) }

func move(a *author, p program, at int) program {
	o := p[at]
	p = remove(a, p, at)
	return slices.Insert(p, a.IntN(len(p)+1), o)
}

func otherValue(a *author, p program, at int) program { p[at].value += 10 + a.IntN(3); return p }

func rename(declared bool) func(*author, program, int) program {
	return func(_ *author, p program, at int) program {
		if declared && p[at].was == "" {
			p[at].was = p[at].name
		}
		p[at].name += "x"
		return p
	}
}

func intoBranch(declared bool) func(*author, program, int) program {
	return func(a *author, p program, at int) program {
		branch := a.op(parallel)
		if declared && p[at].was == "" {
			p[at].was = p[at].name
		}
		branch.bodies, p[at] = [][]*op{{p[at]}}, branch
		return p
	}
}

func wrapping(k kind, inner kind) func(*author, program) program {
	return func(a *author, p program) program {
		o := a.op(k)
		o.bodies = [][]*op{{a.op(inner)}}
		return slices.Insert(p, a.IntN(len(p)+1), o)
	}
}

var uniqueSteps = []kind{step, once, flaky}

var edits = []edit{
	{"add a step", true, adding(step)},
	{"remove a step", true, changing(remove, uniqueSteps...)},
	{"move a step", true, changing(move, uniqueSteps...)},
	{"add a step that steers", false, wrapping(steer, sleep)},
	{"rename a step", false, changing(rename(false), uniqueSteps...)},
	{"move a step into a branch", false, changing(intoBranch(false), uniqueSteps...)},
	{"add a turn to a loop", false, changing(func(a *author, p program, at int) program {
		o := a.op(turn)
		o.name = p[at].name
		return slices.Insert(p, at, o)
	}, turn)},
	{"remove a turn of a loop", false, changing(remove, turn)},
	{"add a sleep", false, adding(sleep)},
	{"remove a sleep", false, changing(remove, sleep)},
	{"change a sleep's duration", false, changing(otherValue, sleep)},
	{"add an append", false, adding(appendTo)},
	{"remove an append or a set", false, changing(remove, appendTo, set)},
	{"change a published value", false, changing(otherValue, appendTo, set)},
	{"add a Now", false, adding(now)},
	{"remove a Now", false, changing(remove, now)},
	{"add a receive", false, adding(receive)},
	{"remove a receive or a race", false, changing(remove, receive, race)},
	{"add a child", false, adding(child)},
	{"remove a child", false, changing(remove, child)},
	{"remove branches", false, changing(remove, parallel)},
	{"add a sleep under Patched", false, wrapping(patched, sleep)},
	{"rename a step, with Was", false, changing(rename(true), uniqueSteps...)},
	{"move a step into a branch, with Was", false, changing(intoBranch(true), uniqueSteps...)},
	{"remove a sleep or a turn, with Removed", false, changing(func(a *author, p program, at int) program {
		o := a.op(removed)
		o.name, o.value, p[at] = p[at].recordName(), p[at].id, o
		return p
	}, sleep, turn)},
}

// edited returns a copy of a program with one of the edits applied to one of its lists.
func (a *author) edited(p program, choices []edit) (program, edit) {
	for {
		root := &op{bodies: [][]*op{p.clone()}}
		lists := []*[]*op{&root.bodies[0], &root.bodies[0]}
		program(root.bodies[0]).walk("", false, func(o *op, _ string, optional bool) {
			for i := range o.bodies {
				if !optional && o.kind == parallel {
					lists = append(lists, &o.bodies[i])
				}
			}
		})
		e, list := choices[a.IntN(len(choices))], lists[a.IntN(len(lists))]
		if changed := e.apply(a, *list); changed != nil {
			*list = changed
			return root.bodies[0], e
		}
	}
}
