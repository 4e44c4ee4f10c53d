package exec

import (
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
)

// progress is where a branch stands in a replay of changed code. A branch takes it over from the one that
// starts it, and from those that it joins.
type progress struct {
	// past is set once it has gone past where the run stood, and subPassed once a finished branch of its own had.
	past, subPassed bool
	// advanced is set once it has come to an operation that had no outcome, and subAdvanced once a finished branch of its own had.
	advanced, subAdvanced bool
	// free is set once a plan has no more to say about it.
	free bool
	// In a rehearsal, invented counts its answers since its last record, and inventedAny is set if it has had any.
	invented    int
	inventedAny bool
	traced      *verdict.Event
	startedAt   func() string
}

// Go starts a branch below b.
func (b *Branch) Go(name string, was *steps.Former, code func(*Branch) error) (*Branch, error) {
	if err := b.Begin("the branch's name", name, nil); err != nil {
		return nil, err
	}
	x := b.x
	defer x.mu.Unlock()
	sub := &Branch{x: x, parent: b, cursor: b.cursor.Below(name, was), replaying: b.replaying, sender: b.sender, section: b.section}
	sub.labels.Store(b.labels.Load())
	if b.cursor.HasTurns() {
		b.stallOnTurns(b.cursor.BeginBranch(sub.cursor.Path))
	}
	if sub.inventedAny, sub.advanced = b.inventedAny, b.advanced; !x.journal.HasBranch(sub.cursor.Path) {
		if x.rehearsal != nil && b.past {
			b.spendInvention()
		}
		sub.past, sub.free, sub.invented = b.past, b.free && !x.plan.Covers(sub.cursor.Path), b.invented
	}
	if x.rehearsal != nil {
		sub.startedAt = b.Site()
		b.note(verdict.Start, sub.cursor.Path)
	}
	if b.branches == nil {
		b.branches = map[*Branch]struct{}{}
	}
	b.branches[sub] = struct{}{}
	sub.start(func() error { return code(sub) }, func(err error) {
		sub.cutBranches()
		sub.err = err
	})
	return sub, nil
}

// Join waits for another branch of the run and returns its error. A cancel doesn't interrupt it,
// but does reach the operations of the branch that it waits for.
func (b *Branch) Join(other *Branch) error {
	if err := b.Enter(); err != nil {
		return err
	}
	defer b.x.mu.Unlock()
	if other.x != b.x {
		return errOtherRun
	}
	if other.finished == 0 && other.parent == b && b.x.journal.Cuts[other.cursor.Path] && !b.wasCut() {
		b.undoCuts()
	}
	b.awaitFinished(other)
	b.cursor.Join(&other.cursor)
	b.note(verdict.Join, other.cursor.Path)
	b.replaying, b.advanced = b.replaying && other.replaying, b.advanced || other.advanced
	b.past, b.invented, b.inventedAny = b.past || other.past, max(b.invented, other.invented), b.inventedAny || other.inventedAny
	return other.err
}

func (b *Branch) awaitFinished(other *Branch) {
	if other.finished == 0 {
		b.Watch(other)
		b.block(Blocker{joins: other, ready: func() bool { return other.finished > 0 }})
	}
}

// Throttle waits until fewer than limit of b's own branches are unfinished.
func (b *Branch) Throttle(limit int) error {
	if err := b.Enter(); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	if x.rehearsal != nil && b.cursor.HasUnstarted() {
		return nil // Their records are to be found, whatever keeps the earlier ones from finishing.
	}
	if ready := func() bool { return len(b.branches) < limit }; !ready() {
		b.block(Blocker{ready: ready})
	}
	b.past, b.advanced = b.past || b.subPassed, b.advanced || b.subAdvanced
	return nil
}
