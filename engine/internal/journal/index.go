package journal

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// index finds recorded operations in other ways than by key.
type index struct {
	// tracks is dropped once replay has reached all that it must.
	tracks map[string]*Track
	// branches has, for each branch, the Seq of the first operation in it or below it.
	branches map[string]int
	// subBranches counts those that each branch starts itself.
	subBranches map[string]int
	// byDigest holds, in order of Place, the unreached operations that are found by digest.
	byDigest map[digestKey][]*Operation
	// unused has, for their names, the lowest occurrence that no operation has.
	unused map[digestKey]int
	// droppedSteps holds the dropped steps by name.
	droppedSteps map[string][]*Operation
	// lastSets has the last required Set of each state, by the name of its mark.
	lastSets map[string]*Operation
	// setInStep has the last step that set each state, by the same name.
	setInStep map[string]durabletype.Key
	// patches has the name of each recorded patch mark, and whether any of that name is false.
	patches map[string]bool
}

type digestKey struct {
	branch       string
	kind         durabletype.Kind
	name, digest string
}

func digestKeyOf(key durabletype.Key, digest string) digestKey {
	return digestKey{key.Branch, key.Kind, key.Name, digest}
}

// Track is a branch's required and dropped operations, in order of Place.
type Track struct {
	Operations []*Operation
	// next is no later than the first required operation that is unreached.
	next int
}

func byPlace(a, b *Operation) int { return cmp.Compare(a.Place, b.Place) }

func (j *Journal) reindex() {
	j.tracks, j.byDigest, j.droppedSteps = map[string]*Track{}, nil, nil
	j.loaded = slices.DeleteFunc(j.loaded, func(op *Operation) bool { return op.Reached })
	ordered := j.loaded
	if !slices.IsSortedFunc(ordered, byPlace) {
		ordered = slices.SortedStableFunc(slices.Values(ordered), byPlace)
	}
	for _, op := range ordered {
		for path := op.Branch; path != "" && j.branches[path] == 0; path = Parent(path) {
			put(&j.branches, path, op.Seq)
			put(&j.subBranches, Parent(path), j.subBranches[Parent(path)]+1)
		}
		if FoundByDigest(op.Key) {
			name, alike := digestKeyOf(op.Key, ""), digestKeyOf(op.Key, op.Digest)
			put(&j.unused, name, max(j.unused[name], op.Occurrence+1))
			put(&j.byDigest, alike, append(j.byDigest[alike], op))
		}
		if op.Kind == durabletype.KindMark {
			j.indexMark(op)
		}
		if op.Standing == Dropped && op.Kind == durabletype.KindStep {
			put(&j.droppedSteps, op.Name, append(j.droppedSteps[op.Name], op))
		}
		if op.Standing == Required || op.Standing == Dropped {
			track := j.tracks[op.Branch]
			if track == nil {
				track = &Track{}
				j.tracks[op.Branch] = track
			}
			track.Operations = append(track.Operations, op)
		}
	}
}

func (j *Journal) indexMark(op *Operation) {
	switch {
	case op.Standing == Required && strings.HasPrefix(op.Name, string(store.PublishedState)+":"):
		put(&j.lastSets, op.Name, op)
	case op.Standing == Required && SetsLabels(op.Key):
		j.indexLabels(op)
	case op.Done != nil && strings.HasPrefix(op.Name, PatchPrefix):
		put(&j.patches, op.Name, j.patches[op.Name] || op.Done.Value == store.PlainValue(false).Value)
	}
}

func (j *Journal) noteSetInStep(record *store.Record) {
	var state string
	_ = payload.Unmarshal(record.Value, &state)
	put(&j.setInStep, string(store.PublishedState)+":"+state, record.Key)
}

// LaterSet returns the last recorded Set of the state that a new one is for, or the last step that set it, if the code has yet to reach that.
func (j *Journal) LaterSet(op *Operation) *Operation {
	for _, last := range []*Operation{j.lastSets[op.Name], j.operations[j.setInStep[op.Name]]} {
		if last != nil && !last.Reached && last.Standing == Required {
			return last
		}
	}
	return nil
}

// HasPatch reports whether a patch mark of a name was loaded, in any branch.
func (j *Journal) HasPatch(name string) bool {
	_, found := j.patches[name]
	return found
}

// OldWays returns the names of the loaded patch marks that are false.
func (j *Journal) OldWays() map[string]bool {
	oldWays := map[string]bool{}
	for name, isFalse := range j.patches {
		if isFalse {
			oldWays[name] = true
		}
	}
	return oldWays
}

// EndReplay frees what only the checking of a replay needs.
func (j *Journal) EndReplay() {
	j.tracks, j.loaded = nil, slices.Collect(j.Unreached())
	slices.SortFunc(j.loaded, func(a, b *Operation) int { return cmp.Compare(a.Seq, b.Seq) })
}

// Tracks returns each branch's track, by its path.
func (j *Journal) Tracks() map[string]*Track { return j.tracks }

// Next returns the track's first required operation that is unreached, or nil.
func (t *Track) Next() *Operation {
	for ; t != nil && t.next < len(t.Operations); t.next++ {
		if op := t.Operations[t.next]; !op.Reached && op.Standing == Required {
			return op
		}
	}
	return nil
}

// EndsBy reports whether no operation of the track comes after a place.
func (t *Track) EndsBy(place float64) bool {
	return t == nil || t.Operations[len(t.Operations)-1].Place <= place
}

// after yields the track's unreached operations that come after a place, in order.
func (t *Track) after(place float64) iter.Seq[*Operation] {
	return func(yield func(*Operation) bool) {
		if t == nil {
			return
		}
		from := sort.Search(len(t.Operations), func(i int) bool { return t.Operations[i].Place > place })
		for _, op := range t.Operations[from:] {
			if !op.Reached && !yield(op) {
				return
			}
		}
	}
}

// HasBranch reports whether a record was loaded for the branch at path, or for one below it.
func (j *Journal) HasBranch(path string) bool { return j.branches[path] != 0 }

// occurrenceByDigest numbers an operation that is found by digest: as the first unreached one that has
// the same digest or none, or else as no other is.
func (j *Journal) occurrenceByDigest(key durabletype.Key, digest string) int {
	name := digestKeyOf(key, "")
	op := j.firstUnreached(digestKeyOf(key, digest))
	if other := j.firstUnreached(name); op == nil || other != nil && other.Place < op.Place {
		op = other
	}
	if op != nil {
		return op.Occurrence
	}
	put(&j.unused, name, j.unused[name]+1)
	return j.unused[name] - 1
}

func (j *Journal) firstUnreached(key digestKey) *Operation {
	for alike := j.byDigest[key]; len(alike) > 0; j.byDigest[key] = alike {
		if !alike[0].Reached {
			return alike[0]
		}
		alike = alike[1:]
	}
	return nil
}

// DroppedNear returns an unreached, dropped step that a new one may be: it has its name, in a branch above or below.
func (j *Journal) DroppedNear(key durabletype.Key) *Operation {
	for _, op := range j.droppedSteps[key.Name] {
		if !op.Reached && MayHaveMoved(op.Key, key) {
			return op
		}
	}
	return nil
}

// MayHaveMoved reports whether two keys could be of one step that was moved into a branch, or out of one.
func MayHaveMoved(a, b durabletype.Key) bool {
	return a.Kind == durabletype.KindStep && b.Kind == a.Kind && a.Name == b.Name && a.Branch != b.Branch &&
		(a.Within(b.Branch) || b.Within(a.Branch))
}
