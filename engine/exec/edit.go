package exec

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Patched is false if code without this call had already gone past it, and true otherwise.
// A branch's first answer for a name holds for the rest of it.
func (b *Branch) Patched(name string) (bool, error) {
	if err := b.Begin("the patch's name", name, nil); err != nil {
		return false, err
	}
	defer b.x.mu.Unlock()
	patched, known := b.patches[name]
	if known {
		return patched, nil
	}
	x, key := b.x, durabletype.Key{Branch: b.cursor.Path, Kind: durabletype.KindMark, Name: journal.PatchPrefix + name}
	// Code without the patch may have been in the step that follows it when its worker died.
	passed := x.passedPatches[key] || x.inheritsCrash && !b.advanced && !x.journal.HasPatch(key.Name)
	err := b.markEdit(key.Name, &patched, func() any { return !passed && (x.rehearsal == nil || !x.rehearsal.oldWay) })
	if x.rehearsal != nil && !patched {
		x.rehearsal.oldWays[key.Name] = true
	}
	if b.patches == nil {
		b.patches = map[string]bool{}
	}
	b.patches[name] = patched
	return patched, err
}

// Removed stands where the code had an operation or a branch of a name, and passes over its records if the run has them here.
func (b *Branch) Removed(name string) error {
	if err := b.Begin("the removed name", name, nil); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	var found journal.Removal
	if err := b.markEdit(journal.RemovedPrefix+name, &found, func() any { return b.cursor.FindRemoved(name) }); err != nil {
		return err
	}
	if found.IsBranch {
		x.excuse(b.cursor.NextPath(name, nil))
	} else if op := b.cursor.EnterRemoved(name, found); op != nil {
		defer b.cursor.Leave(op)
		b.check(&Request{Kind: op.Kind, Name: name, Digest: op.Digest}, op)
	}
	return nil
}

// markEdit is Mark for a value that the journal decides, so that a rehearsal has the real one.
func (b *Branch) markEdit(name string, out any, decide func() any) error {
	return b.Mark(&Request{Kind: durabletype.KindMark, Name: name, Edit: steps.Edit{Added: true}}, out, decide,
		func() Invention { return Invention{Outcome: store.PlainValue(decide()), Certain: true} })
}
