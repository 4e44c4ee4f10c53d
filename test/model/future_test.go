package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// findChild waits for a child that the first round started.
type findChild struct {
	plain
	name     string
	workflow int
}

func (s findChild) run(f frame) error {
	child, err := f.FindChild(s.workflow, f.firstUID+"-"+s.name)
	if err != nil {
		return f.note("", err)
	}
	return f.note(child.wait())
}

func (s findChild) String() string { return "find and await child " + s.name }

// cancelBranch runs a branch, and cancels it once it has done something else.
type cancelBranch struct {
	name              string
	branch, meanwhile block
}

func (s cancelBranch) run(f frame) error {
	side := f.Go(s.name, func(ops operations) (string, error) { return f.runBranch(ops, s.name, s.branch) })
	err := errors.Join(s.meanwhile.run(f), side.cancel())
	_ = f.note(side.wait())
	return err
}

func (s cancelBranch) String() string {
	return fmt.Sprintf("go %s %v and cancel it after %v", s.name, s.branch, s.meanwhile)
}

func (s cancelBranch) simpler() []block {
	return varyEither(s.branch, s.meanwhile, func(branch, meanwhile block) statement { return cancelBranch{s.name, branch, meanwhile} })
}

func futureStatements(a *author, in scope) []choice[statement] {
	// Without a wait, whatever is cancelled would race with its cancel.
	pause := block{receive{signal: "ping", timeout: durable.Forever}}
	isParent := in.nests() && in.workflow < workflows-1
	newChild := func() child {
		return child{name: a.name(when(in.inLoop, repeated+"-") + "c"), workflow: in.workflow + 1, hasUID: true, meanwhile: pause}
	}
	return []choice[statement]{
		{weightIf(isParent, 16), func() statement {
			c := newChild()
			c.outlives, c.policy = true, pick(a, durable.CancelChild, durable.TerminateChild, durable.DetachChild)
			if in.depth > 0 {
				return c
			}
			// Few parents would otherwise end while their child is open.
			return block{c, bug{}}
		}},
		{weightIf(isParent, 5), func() statement {
			c := newChild()
			c.cancels = true
			return c
		}},
		{weightIf(isParent && in.depth == 0, 6), func() statement {
			c := newChild()
			c.outlives, c.meanwhile = true, pick(a, nil, pause)
			return block{c, continueOnce{}, findChild{name: c.name, workflow: c.workflow}}
		}},
		{weightIf(in.nests(), 6), func() statement {
			// The last workflow has no children.
			side := scope{workflow: workflows - 1, inBranch: true, inLoop: in.inLoop, inLock: in.inLock, depth: 1}
			return cancelBranch{a.name("g"), block{try{append(a.block(side, 0, 1), pause...), a.block(side, 1, 2), a.oneIn(2), returnIt}}, pause}
		}},
	}
}

// applyPolicies does to a run's children what its ending asks for.
func (m *model) applyPolicies(r *run) {
	for _, child := range filter(m.all(), func(child *run) bool { return child.parent == r }) {
		cancels, terminates := child.policy == durable.CancelChild && !child.cancelled, child.policy == durable.TerminateChild
		if !cancels && !terminates || r.hasRead(child) {
			continue
		}
		if m.disturb(child, r); !m.working {
			m.unspecified = "what comes between an ending and the worker that applies its policies"
		}
		if cancels {
			m.cancelIfItCanBe(child)
		} else if child.open() {
			m.terminate(child)
		}
	}
}

func (r *run) hasRead(child *run) bool {
	return !child.open() && slices.ContainsFunc(r.records, func(rec *record) bool { return rec.kind == kindResult && rec.child == child && !rec.interrupted() })
}

func (m *model) cancelIfItCanBe(r *run) {
	if r.open() && !r.settled && !r.cancelled {
		m.cancel(r)
	}
}

func (b branch) childFuture(child *run) future {
	return future{
		wait: func() (string, error) { return b.result(child) },
		cancel: func() error {
			_, err := b.operate(kindCancel, child.uid, func(*record) {
				if child.parent == b.run && !child.cancelled {
					b.model.disturb(child, b.run)
					b.model.cancelIfItCanBe(child)
				}
			})
			return err
		},
	}
}

func (b branch) FindChild(_ int, uid string) (future, error) {
	rec, err := b.operate(kindChild, "find "+uid, func(rec *record) {
		child := b.model.runs[uid]
		if child != nil && child.parent != b.run {
			b.model.disturb(child, b.run)
		}
		switch {
		case child == nil:
			rec.code = durable.ErrNotFound.Code
		case !b.run.descendsFrom(child.parent):
			rec.code = durable.ErrUIDTaken.Code
		case child.open() && child.parent != b.run:
			rec.code = durable.ErrConflict.Code
		case child.open():
			rec.child = child
		default:
			rec.child, b.run.endings[child] = child, new(child.ending)
		}
	})
	return b.childFuture(rec.child), err
}

// descendsFrom reports whether a run is another, or has come of it by forks.
func (r *run) descendsFrom(other *run) bool {
	return r == other || r.source != nil && r.source.descendsFrom(other)
}

func (rec *record) within(path string) bool { return strings.HasPrefix(rec.branch+"/", path+"/") }

// cancelBranch only makes the record, which the branch meets when it is next replayed.
func (b branch) cancelBranch(path string) error {
	_, err := b.operate(kindCancel, path, func(*record) {
		b.model.changed = true
		if !b.run.cancelled && slices.ContainsFunc(b.run.records, func(rec *record) bool { return rec.within(path) && rec.ended == b.model.now }) {
			b.model.unspecified = "a branch that can go on races with its cancel"
		}
	})
	return err
}

// meetsCancel reports whether the branch's future, or that of one which started it, has been cancelled.
func (b branch) meetsCancel(next *record) bool {
	cancel := first(b.run.records, func(rec *record) bool { return rec.kind == kindCancel && next.within(rec.name) })
	if cancel != nil && !b.run.cancelled {
		next.branchCancel = cancel
	}
	return cancel != nil
}

// seeCancel has what a branch does after meeting its cancel come after that.
func (b branch) seeCancel(rec *record) {
	if cancel := rec.branchCancel; cancel != nil {
		maps.Copy(b.seen, cancel.after)
		b.seen[cancel.key] = true
	}
}

// checkBranchCancels leaves out a retry of a failure that is inside a cancelled branch, or that its cancel followed.
func (m *model) checkBranchCancels(r *run, again []*record) {
	for _, cancel := range filter(r.records, func(rec *record) bool { return rec.kind == kindCancel && strings.HasPrefix(rec.name, "/") }) {
		if slices.ContainsFunc(again, func(rec *record) bool { return rec.within(cancel.name) || cancel.after[rec.key] }) {
			m.unspecified = "the model doesn't follow a retry that may lift a branch's cancel"
		}
	}
}

func (l library) FindChild(i int, uid string) (future, error) {
	child, err := workflow(i).FindChild(l.ctx, uid)
	return l.future(child), err
}
