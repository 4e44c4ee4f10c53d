package exec

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A branch that is unfinished when its parent returns is cut short. Replay runs it again for as long
// as the parent takes to replay, and it must get no further than it did: it could take a signal, or
// act, long after its end. So the cut is recorded, and on replay such a branch stops at its journal's end.

// cutBranches ends the unfinished branches below b, which has returned, and records which they were.
func (b *Branch) cutBranches() {
	var paths []string
	for sub := range b.branches {
		if !b.x.journal.Cuts[sub.cursor.Path] {
			paths = append(paths, sub.cursor.Path)
		}
	}
	b.killBranches()
	if len(paths) > 0 {
		slices.Sort(paths)
		b.x.recordAside(&store.Record{Key: durabletype.Key{Branch: b.cursor.Path, Kind: durabletype.KindCut, Name: "unfinished branches"}, Phase: store.PhaseDone, Outcome: store.PlainValue(paths)})
		b.ExitIfDead()
	}
}

// wasCut reports whether an earlier execution cut the branch short, or one above it.
func (b *Branch) wasCut() bool { return journal.Below(b.x.journal.Cuts, b.cursor.Path) }

// excuse lets a branch, and those below it, leave their records unreached.
func (x *Execution) excuse(path string) {
	if x.confirmed {
		return
	}
	if x.ended == nil {
		x.ended = map[string]bool{}
	}
	x.ended[path] = true
}

// undoCuts voids the cuts that b made. It is going further than it did then, after a retry or on new code.
func (b *Branch) undoCuts() {
	x, voided := b.x, false
	if len(x.journal.Cuts) == 0 {
		return
	}
	for sub := range b.branches {
		voided = voided || x.journal.Cuts[sub.cursor.Path]
		delete(x.journal.Cuts, sub.cursor.Path)
	}
	if voided {
		x.wakeReady()
	}
}
