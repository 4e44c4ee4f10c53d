package exec

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A branch is cancelled from when the journal has a record that says so. Each operation that gives way records that,
// and the others have records of their own, so a replay needn't know which came before the cancel.

var (
	errBranchCancelled = durabletype.ErrCancelled.Withf("the branch was cancelled")
	errOtherRun        = durabletype.ErrMisuse.Withf("a Future was used outside the run that started it")
)

// CancelBranch has the operations of a branch, and of those below it, give way from now on.
func (b *Branch) CancelBranch(target *Branch) error {
	if err := b.Enter(); err != nil {
		return err
	}
	defer b.End()
	if !b.SharesRun(target) {
		return errOtherRun
	}
	b.Operate(&Request{Kind: durabletype.KindMark, Name: journal.CancelPrefix + target.Path()}, Actions{
		Advance: func(op *journal.Operation) {
			// This branch may be ended while it writes, and the target may outlive it.
			defer func() {
				if b.x.journal.Cancelled(target.Path()) {
					target.interrupt(errBranchCancelled)
					target.wakeAll()
				}
			}()
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone})
		},
		Invent: func(*journal.Operation) Invention { return Invention{} },
	})
	return nil
}

// wakeAll unblocks the branch, and those below it, if their reason to wait has gone.
func (b *Branch) wakeAll() {
	if b.blocker != nil && b.blocker.ready() {
		b.unblock()
	}
	for sub := range b.branches {
		sub.wakeAll()
	}
}

// RecordStart is RecordThrough for the start of a child, which a cancel of the branch must not miss.
func (b *Branch) RecordStart(write func(host.Host, *store.Record) (bool, error), record *store.Record) error {
	if x := b.x; b.parent != nil {
		if x.starting == nil {
			x.starting = map[*Branch]durabletype.Key{}
		}
		x.starting[b] = record.Key
		defer func() {
			if delete(x.starting, b); x.journal.Cancelled(b.Path()) {
				x.wakeReady()
			}
		}()
	}
	return b.RecordThrough(write, record)
}

// ChildrenStartedIn lists the children of a branch that b has just cancelled, and of those below it, once the starts in flight are over.
func (b *Branch) ChildrenStartedIn(target *Branch) []store.ID {
	x := b.x
	x.mu.Lock()
	defer x.mu.Unlock()
	over := func() bool {
		for _, key := range x.starting {
			if key.Within(target.Path()) {
				return false
			}
		}
		return true
	}
	if !over() {
		b.block(Blocker{ready: over})
	}
	return x.journal.ChildrenStartedIn(target.Path())
}
