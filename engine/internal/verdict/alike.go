package verdict

import (
	"cmp"
	"slices"
	"sort"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// This file is about operations that look alike: a loop's steps, and sleeps or publications of the same digest.
// Only their number tells them apart, so each must be matched beyond doubt.

// class is what look-alikes have in common.
type class struct {
	kind         durabletype.Kind
	name, digest string
}

// classes sorts the operations of one branch into classes.
type classes struct {
	// undigested has the names under which some record has no digest, and so looks like all the others.
	undigested map[class]bool
	// former has the former name of each renamed step.
	former map[string]string
}

func classesOf(b *branch) classes {
	c := classes{map[class]bool{}, map[string]string{}}
	for _, op := range b.track {
		if op.Digest == "" {
			c.undigested[class{kind: op.Kind, name: op.Name}] = true
		}
	}
	for _, e := range b.reaches {
		if e.Former != "" {
			c.former[e.Name] = e.Former
		}
	}
	return c
}

func (c classes) of(key durabletype.Key, digest string) class {
	named := class{kind: key.Kind, name: key.Name}
	if key.Kind == durabletype.KindStep {
		named.name = cmp.Or(c.former[key.Name], key.Name)
	}
	if journal.FoundByDigest(key) && !c.undigested[named] {
		named.digest = digest
	}
	return named
}

func (c classes) ofEvent(e *Event) class {
	if e.Recorded != nil {
		return c.of(e.Recorded.Key, e.Recorded.Digest)
	}
	return c.of(e.Key, e.Digest)
}

// countDoubt finds look-alikes of which the code now has more or fewer on the ground that the run has covered.
func (j *judge) countDoubt(b *branch) *doubt {
	if j.Excused(b.path) {
		return nil
	}
	c, last := classesOf(b), map[class]*Event{}
	for _, e := range b.reaches {
		if e.onTrack() && !e.paired {
			last[c.ofEvent(e)] = e
		}
	}
	for _, op := range b.track {
		if e := last[c.of(op.Key, op.Digest)]; e != nil && !op.Reached && !j.paired[op] && op.Standing == journal.Required {
			return &doubt{kind: fewer, recorded: op, reached: e}
		}
	}
	for _, e := range b.reaches {
		if !e.isNew() || e.Declared && e.Key.Kind != durabletype.KindStep || e.latest == frontier {
			continue
		}
		if twin := last[c.ofEvent(e)]; twin != nil && !twin.sincePosition && e.followedBy > twin.Recorded.Place {
			return &doubt{kind: more, recorded: twin.Recorded, reached: e}
		}
	}
	return nil
}

// orderDoubt finds an operation whose neighbours have changed so that it may have another's record.
func (j *judge) orderDoubt(b *branch) *doubt {
	var matched []*Event
	latest, inOrder := 0.0, true
	for _, e := range b.reaches {
		if !e.onTrack() || e.sincePosition {
			continue
		}
		matched = append(matched, e)
		if e.Anonymous && (e.late || e.Recorded.Place < latest && e.followedBy <= latest) {
			return &doubt{kind: later, recorded: e.Recorded, reached: e}
		}
		if e.OtherTimeout && e.followedBy == 0 && (!b.returned || !j.parked()) {
			return &doubt{kind: otherTimeout, recorded: e.Recorded, reached: e}
		}
		inOrder, latest = inOrder && e.Recorded.Place > latest, max(latest, e.Recorded.Place)
	}
	if inOrder {
		return nil
	}
	return splitDoubt(b, matched)
}

// splitDoubt finds an operation that stands between look-alikes, in the journal or in the code, and that has
// another number of them before it in the one than in the other.
func splitDoubt(b *branch, inCode []*Event) *doubt {
	type members struct {
		places []float64
		turns  []int
		last   *Event
	}
	c, turnOf := classesOf(b), make(map[*Event]int, len(inCode))
	var order []class
	byClass := map[class]*members{}
	for turn, e := range b.reaches {
		if !e.onTrack() && e.Recorded != nil || e.sincePosition {
			continue
		}
		key := c.ofEvent(e)
		if byClass[key] == nil {
			byClass[key], order = &members{}, append(order, key)
		}
		m := byClass[key]
		if m.turns, turnOf[e] = append(m.turns, turn), turn; e.onTrack() {
			m.places, m.last = append(m.places, e.Recorded.Place), e
		}
	}
	inJournal := slices.SortedFunc(slices.Values(inCode), func(a, b *Event) int { return cmp.Compare(a.Recorded.Place, b.Recorded.Place) })
	for _, key := range order {
		m := byClass[key]
		if len(m.turns) < 2 || m.last == nil {
			continue
		}
		slices.Sort(m.places)
		for _, e := range slices.Concat(
			between(inJournal, m.places, func(e *Event) float64 { return e.Recorded.Place }),
			between(inCode, m.turns, func(e *Event) int { return turnOf[e] }),
		) {
			if c.ofEvent(e) != key && sort.SearchFloat64s(m.places, e.Recorded.Place) != sort.SearchInts(m.turns, turnOf[e]) {
				return &doubt{kind: crossed, recorded: m.last.Recorded, reached: e}
			}
		}
	}
	return nil
}

// between returns the sorted events whose position lies between the first and the last of bounds.
func between[P cmp.Ordered](events []*Event, bounds []P, position func(*Event) P) []*Event {
	search := func(bound P) int {
		return sort.Search(len(events), func(i int) bool { return position(events[i]) >= bound })
	}
	return events[search(bounds[0]):search(bounds[len(bounds)-1])]
}
