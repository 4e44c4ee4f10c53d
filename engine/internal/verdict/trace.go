// Package verdict judges a rehearsal: from what the code reached and what the journal holds, it decides whether
// a run can go on without repeating, skipping or swapping work.
//
// It reasons from anchors. An anchor is a recorded operation that the code reached, or the one at which the run
// stood. A new operation that an anchor follows was added on ground that the run has covered. A record that the code
// missed on its way to a later anchor was removed. Either alone is safe; both together may be a rename.
package verdict

import (
	"cmp"
	"math"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Trace is what a rehearsal saw.
type Trace struct {
	// Events are in the order in which they happened.
	Events []*Event
	Tracks map[string]*journal.Track
	// Excused reports whether a branch was cut short, and so need not reach its records.
	Excused func(branch string) bool
	// Position is where the run stood, if that is known.
	Position *store.Position
	// SameBuild is set if this very code has reached all the records before.
	SameBuild bool
	// Accepted is set if an operator has accepted the doubts.
	Accepted bool
	// Cancelled is set if the run is, so that new operations fail.
	Cancelled bool
	// OldWays holds the names of the patch marks that are false in the run.
	OldWays map[string]bool
	// Undecided says why the rehearsal could not follow some branch to its end.
	Undecided string
}

// EventType is what a branch did.
type EventType uint8

const (
	// Reach is a branch entering an operation.
	Reach EventType = iota
	// Start is a branch starting Other, and Join is its waiting for Other.
	Start
	Join
	// Return is a branch's function returning.
	Return
)

// Event is one thing that a branch did.
type Event struct {
	Type          EventType
	Branch, Other string
	// Past is set if the branch had already gone past where the run stood.
	Past bool
	// Held is set for a Join that never ended, and for what a branch came to at a failure that is to be done again.
	Held bool
	// Site gives the file and line of the code.
	Site func() string

	// Key, and all that follows, is for Reach. Name is the code's, which differs from Key's for a renamed step.
	Key  durabletype.Key
	Name string
	// Former is the name that the code says the step had.
	Former string
	Digest string
	// Recorded is nil for a new operation.
	Recorded *journal.Operation
	// Anonymous operations have no name of the programmer's choosing to tell one from another.
	Anonymous bool
	// Declared is set if the code says that the operation is new, and no renamed one.
	Declared bool
	// Harmless operations only read a child's ending, or are in a branch that was cut short and so are never done.
	Harmless bool
	// TakesSignals is set for a wait that a signal or an update could end.
	TakesSignals bool
	// Failed is set if its record is a failure.
	Failed bool
	// Stood is set if the run stood at this operation.
	Stood bool
	// Guessed is set if the rehearsal invented an answer that could steer the code.
	Guessed bool
	// OtherTimeout is set for a wait that timed out after another time than the code now gives.
	OtherTimeout bool

	// sincePosition is set if Recorded was written under an earlier verdict, so that its place proves nothing.
	sincePosition bool
	// paired is set if Recorded was matched by its place, though its digest differs.
	paired bool
	// latest is the place of the latest anchor before the event, and followedBy that of the latest after it.
	latest, followedBy float64
	// nextAnchor is the place of the first anchor after it.
	nextAnchor float64
	// late is set for a record that the code reaches only in what is the run's future. beforeLate is set if one follows.
	late, beforeLate bool
}

// frontier is the place of the operation at which the run stood, which is later than every record.
var frontier = math.Inf(1)

// anchor returns the event's place, or zero if it is no anchor.
func (e *Event) anchor() float64 {
	switch {
	case e.Stood:
		return frontier
	case e.Recorded != nil && e.Recorded.Standing != journal.Ignorable && !e.late && !e.sincePosition:
		return e.Recorded.Place
	}
	return 0
}

// isNew reports whether the event is an operation with an effect and no record, that the run was not standing at.
func (e *Event) isNew() bool { return e.Type == Reach && e.Recorded == nil && !e.Stood && !e.Harmless }

// onTrack reports whether the event matched an operation of its own branch's track.
func (e *Event) onTrack() bool {
	return e.Recorded != nil && e.Recorded.Branch == e.Branch && (e.Recorded.Standing == journal.Required || e.Recorded.Standing == journal.Dropped)
}

// branch is what the judge has worked out about one branch.
type branch struct {
	path    string
	parent  *branch
	reaches []*Event
	track   []*journal.Operation
	// returned is set if its function did.
	returned bool
	// startFollowed is set if its parent went on to an anchor after starting it.
	startFollowed bool
	anchored      bool
	// latest is the place of its latest anchor, or of one in a branch that it started from or joined.
	latest float64
	// firstNew is its first undeclared new operation, or that of a branch that it joined; before is latest then.
	firstNew *Event
	before   float64
	// While the events are read backwards, next is the place of the latest anchor to come, and nearest that of the first.
	next, nearest float64
}

// gather sorts the events by branch. The branches are in order of path, so that the same doubt is always found first.
func (t *Trace) gather() (ordered []*branch, byPath map[string]*branch) {
	byPath = map[string]*branch{}
	add := func(path string, parent *branch) {
		b := &branch{path: path, parent: parent}
		if track := t.Tracks[path]; track != nil {
			b.track = track.Operations
		}
		byPath[path], ordered = b, append(ordered, b)
	}
	add("", nil)
	for _, e := range t.Events {
		switch b := byPath[e.Branch]; e.Type {
		case Start:
			add(e.Other, b)
		case Reach:
			b.reaches, e.sincePosition = append(b.reaches, e), e.Recorded != nil && !t.isOld(e.Recorded)
		case Return:
			b.returned = true
		}
	}
	slices.SortFunc(ordered, func(a, b *branch) int { return cmp.Compare(a.path, b.path) })
	return ordered, byPath
}

// placeEvents finds the anchors before and after each event, across the starts and joins of branches.
func (j *judge) placeEvents() {
	for _, b := range j.branches {
		if !j.parked() {
			j.markLate(b)
		}
	}
	for _, e := range j.Events {
		b := j.byPath[e.Branch]
		if e.Past {
			b.latest = frontier
		}
		switch other := j.byPath[e.Other]; e.Type {
		case Start:
			if b.latest != frontier || len(other.track) == 0 {
				other.latest = b.latest
			}
		case Join:
			if b.firstNew == nil && other.firstNew != nil {
				b.firstNew, b.before = other.firstNew, max(b.latest, other.before)
			}
			b.latest = max(b.latest, other.latest)
		case Reach:
			e.latest = b.latest
			e.late = e.late || e.onTrack() && b.latest == frontier && !e.sincePosition
			if e.isNew() && !e.Declared && b.firstNew == nil {
				b.firstNew, b.before = e, b.latest
			}
			b.latest, b.anchored = max(b.latest, e.anchor()), b.anchored || e.anchor() > 0
		}
	}
	for _, e := range slices.Backward(j.Events) {
		switch b, other := j.byPath[e.Branch], j.byPath[e.Other]; e.Type {
		case Start:
			other.startFollowed, b.next = b.next > 0, max(b.next, other.next)
		case Join:
			other.next, other.nearest = max(other.next, b.next), cmp.Or(b.nearest, other.nearest)
		case Reach:
			// Where only some branches' positions are known, another's may be taken for this one's.
			if e.followedBy, e.nextAnchor = b.next, b.nearest; e.Recorded != nil || j.parked() {
				b.next, b.nearest = max(b.next, e.anchor()), cmp.Or(e.anchor(), b.nearest)
			}
		}
	}
	for _, b := range j.branches {
		lateFollows := false
		for _, e := range slices.Backward(b.reaches) {
			e.beforeLate, lateFollows = lateFollows, lateFollows || e.late
		}
	}
}

// markLate finds the records that a branch reaches only after its last one and then something new. Where the run
// stood is unknown, but it was no further than that.
func (j *judge) markLate(b *branch) {
	var lastOld *journal.Operation
	for _, op := range b.track {
		if j.isOld(op) {
			lastOld = op
		}
	}
	last, beyond := false, false
	for _, e := range b.reaches {
		if e.onTrack() && !e.sincePosition {
			e.late, last = beyond, last || e.Recorded == lastOld
		} else if e.isNew() {
			beyond = last
		}
	}
}
