package verdict

import (
	"slices"

	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// pair matches the sleeps and publications whose duration or value the code has changed. Between the same two
// anchors, the journal and the code must have as many of them, of the same names and in the same order.
func (j *judge) pair(b *branch) {
	index := make(map[*journal.Operation]int, len(b.track))
	for i, op := range b.track {
		index[op] = i
	}
	p := pairing{judge: j, changes: map[[2]string]bool{}}
	var added []*Event
	// The gap is the unreached records from one anchor up to the next record that was reached.
	from := 0
	gap := func() (missed []*journal.Operation, end int) {
		for end = from; end < len(b.track) && !b.track[end].Reached; end++ {
			if op := b.track[end]; journal.FoundByDigest(op.Key) && op.Standing == journal.Required && !j.paired[op] {
				missed = append(missed, op)
			}
		}
		return missed, end
	}
	for _, e := range b.reaches {
		switch {
		case e.onTrack() || e.Stood:
			if len(added) > 0 {
				if missed, end := gap(); e.onTrack() && index[e.Recorded] == end || !e.onTrack() && end == len(b.track) {
					p.match(missed, added)
				}
			}
			if added = nil; e.onTrack() {
				from = index[e.Recorded] + 1
			}
		case e.isNew() && !e.Past && journal.FoundByDigest(e.Key):
			added = append(added, e)
		}
	}
	if missed, end := gap(); end == len(b.track) && len(missed) > 0 && len(added) >= len(missed) {
		p.matchLast(b, missed, added)
	}
	renumber(b)
}

type pairing struct {
	*judge
	// changes holds each digest that was matched so far, with the one that replaced it.
	changes map[[2]string]bool
}

func (p pairing) match(missed []*journal.Operation, added []*Event) bool {
	sameName := func(op *journal.Operation, e *Event) bool { return op.Kind == e.Key.Kind && op.Name == e.Key.Name }
	if !slices.EqualFunc(missed, added, sameName) {
		return false
	}
	for i, op := range missed {
		added[i].Recorded, added[i].paired, p.paired[op] = op, true, true
		p.changes[[2]string{op.Digest, added[i].Digest}] = true
	}
	return true
}

// matchLast pairs at the end of a track, where no anchor shows that the count is the same, so something else must.
func (p pairing) matchLast(b *branch, missed []*journal.Operation, added []*Event) {
	last, heir := missed[len(missed)-1], added[len(missed)-1]
	if last.Finished {
		// The run was parked, and not in this branch, so the branch had made all its operations.
		if b.returned && p.parked() {
			p.match(missed, added)
		} else if p.Accepted {
			p.match(missed, added[:len(missed)])
		}
		return
	}
	// The run is in this sleep. Its duration is computed, or has changed as it did for the loop's earlier turns.
	if p.SameBuild || p.Accepted || p.changes[[2]string{last.Digest, heir.Digest}] {
		heir.Stood = p.match(missed, added[:len(missed)])
	}
}

// renumber gives new operations the occurrences that they will have when the paired ones take none.
func renumber(b *branch) {
	taken := map[class]int{}
	for _, e := range b.reaches {
		if name := (class{kind: e.Key.Kind, name: e.Key.Name}); e.paired {
			taken[name]++
		} else if e.Recorded == nil {
			e.Key.Occurrence -= taken[name]
		}
	}
}
