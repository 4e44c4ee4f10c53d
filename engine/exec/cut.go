package exec

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A branch that is unfinished when its parent returns is cut short. Replay runs it again for as long
// as the parent takes to replay, and it must get no further than it did: it could take a signal, or
// act, long after its end. So the cut is recorded, and on replay such a branch stops at its journal's end.

// cutBranches ends the unfinished branches below b, which has returned, and records which they were.
func (b *Branch) cutBranches() {
	var paths []string
	for sub := range b.branches {
		if !b.x.journal.Cuts[sub.path] {
			paths = append(paths, sub.path)
		}
	}
	b.killBranches()
	if len(paths) > 0 {
		slices.Sort(paths)
		b.record(&store.Record{Key: durabletype.Key{Branch: b.path, Kind: durabletype.KindCut, Name: "unfinished branches"}, Phase: store.PhaseDone, Outcome: store.PlainValue(paths)})
	}
}

// wasCut reports whether an earlier execution cut the branch short, or one above it.
func (b *Branch) wasCut() bool {
	for above := b; len(b.x.journal.Cuts) > 0 && above != nil; above = above.parent {
		if b.x.journal.Cuts[above.path] {
			return true
		}
	}
	return false
}

// undoCuts voids the cuts that b made. It is going further than it did then, after a retry or on new code.
func (b *Branch) undoCuts() {
	x, voided := b.x, false
	if len(x.journal.Cuts) == 0 {
		return
	}
	for sub := range b.branches {
		voided = voided || x.journal.Cuts[sub.path]
		delete(x.journal.Cuts, sub.path)
	}
	if voided {
		x.wakeReady()
	}
}

// subPath is the path of a branch that b starts.
func (b *Branch) subPath(name string, occurrence int) string {
	path := b.path + "/" + url.PathEscape(name)
	if occurrence > 0 {
		path += "#" + strconv.Itoa(occurrence)
	}
	return path
}

// continues reports whether the journal shows b going on from here: to an operation, or to a branch
// that it has yet to start.
func (b *Branch) continues() bool {
	for key, op := range b.x.journal.Operations {
		if op.InUse || !key.Within(b.path) {
			continue
		}
		if key.Branch == b.path {
			return true
		}
		sub, _, _ := strings.Cut(key.Branch[len(b.path)+1:], "/")
		escaped, number, _ := strings.Cut(sub, "#")
		name, _ := url.PathUnescape(escaped)
		if occurrence, _ := strconv.Atoi(number); occurrence >= b.reached[series{kindBranch, name}] {
			return true
		}
	}
	return false
}
