package exec

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Edit is what the code says of how an operation has changed since runs that are still open began.
type Edit struct {
	// Was is what it was called, if it was renamed or moved.
	Was *Former
	// Added says that it is new, and no other under a new name.
	Added bool
}

// Former is a step's or a branch's former name. Branches is the path to where a step was, from
// the branch that now has it or from one above.
type Former struct {
	Name     string
	Branches []string
}

// formerKey finds the next unreached record that a step has under its former name.
func (b *Branch) formerKey(r *request) (key durabletype.Key, found bool) {
	if r.Was == nil || b.x.journal.Len() == 0 {
		return key, false
	}
	below := []string{"", pathBelow("", r.Was.Name, 0)} // The second is where GoStep had it.
	if len(r.Was.Branches) > 0 {
		below = []string{""}
		for _, name := range r.Was.Branches {
			name, number, _ := strings.Cut(name, "#")
			occurrence, _ := strconv.Atoi(number)
			below[0] = pathBelow(below[0], name, occurrence)
		}
	}
	for above := b; above != nil; above = above.parent {
		for _, rest := range below {
			first := durabletype.Key{Branch: above.path + rest, Kind: r.kind, Name: r.Was.Name}
			if key, found = b.takeFormer(first); found {
				return key, true
			}
		}
	}
	return key, false
}

func (b *Branch) takeFormer(first durabletype.Key) (durabletype.Key, bool) {
	x, key := b.x, first
	if key.Occurrence = x.taken[first]; first.Branch == b.path {
		key.Occurrence = b.reached[series{key.Kind, key.Name}]
	}
	if op := x.journal.Find(key); op == nil || op.Reached {
		return key, false
	}
	if first.Branch == b.path {
		return b.nextKey(key.Kind, key.Name), true
	}
	if x.taken == nil {
		x.taken = map[durabletype.Key]int{}
	}
	x.taken[first]++
	b.borrowed++
	return key, true
}

// nextPath is the path of the next branch that b starts under a name, or under its former name if that has records.
func (b *Branch) nextPath(name string, was *Former) string {
	if was != nil && b.x.journal.HasBranch(b.peekPath(was.Name)) {
		name = was.Name
	}
	return pathBelow(b.path, name, b.nextKey(kindBranch, name).Occurrence)
}

func (b *Branch) peekPath(name string) string {
	return pathBelow(b.path, name, b.reached[series{kindBranch, name}])
}

func pathBelow(parent, name string, occurrence int) string {
	path := parent + "/" + url.PathEscape(name)
	if occurrence > 0 {
		path += "#" + strconv.Itoa(occurrence)
	}
	return path
}

// Patched is false if code without this call had already gone past it, and true otherwise.
// A branch's first answer for a name holds for the rest of it.
func (b *Branch) Patched(name string) (bool, error) {
	if err := b.begin("the patch's name", name, nil); err != nil {
		return false, err
	}
	defer b.x.mu.Unlock()
	patched, known := b.patches[name]
	if known {
		return patched, nil
	}
	err := b.markEdit(journal.PatchPrefix+name, &patched, func() any { return !b.continues() })
	if b.patches == nil {
		b.patches = map[string]bool{}
	}
	b.patches[name] = patched
	return patched, err
}

// continues reports whether the journal shows b going on from here: to an operation, or to a branch
// that it has yet to start.
func (b *Branch) continues() bool {
	for op := range b.x.journal.Unreached() {
		switch {
		case !op.Within(b.path):
		case op.Standing == journal.Optional && !op.Finished: // It is to be done again, by the new code.
		case op.Standing != journal.Required && op.Place < b.latest: // It lies behind.
		case op.Branch == b.path:
			return true
		default:
			sub, _, _ := strings.Cut(op.Branch[len(b.path)+1:], "/")
			escaped, number, _ := strings.Cut(sub, "#")
			name, _ := url.PathUnescape(escaped)
			if occurrence, _ := strconv.Atoi(number); occurrence >= b.reached[series{kindBranch, name}] {
				return true
			}
		}
	}
	return false
}

// removal is what a call of Removed found in its place: an operation, a branch, or with no Kind nothing.
type removal struct {
	Kind       durabletype.Kind `json:"kind,omitzero"`
	Occurrence int              `json:"occurrence,omitzero"`
}

// Removed stands where the code had an operation or a branch of a name, and passes over its records if the run has them here.
func (b *Branch) Removed(name string) error {
	if err := b.begin("the removed name", name, nil); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	var found removal
	if err := b.markEdit(journal.RemovedPrefix+name, &found, func() any { return b.findRemoved(name) }); err != nil {
		return err
	}
	key := durabletype.Key{Branch: b.path, Kind: found.Kind, Name: name, Occurrence: found.Occurrence}
	switch op := x.journal.Find(key); {
	case found.Kind == kindBranch:
		x.excuse(b.nextPath(name, nil))
	case op != nil && !op.Reached:
		b.nextKey(key.Kind, name)
		x.journal.Open(key)
		defer x.journal.Close(op)
		b.check(&request{kind: key.Kind, name: name, digest: op.Digest}, op)
		b.latest = max(b.latest, op.Place)
	}
	return nil
}

// findRemoved looks only at what the journal has next, since a later record of the name is another operation's.
func (b *Branch) findRemoved(name string) removal {
	for op := range b.x.journal.Tracks()[b.path].After(b.latest) {
		if op.Name == name {
			return removal{op.Kind, op.Occurrence}
		}
		if op.Standing == journal.Required {
			break
		}
	}
	if b.x.journal.HasBranch(b.peekPath(name)) {
		return removal{Kind: kindBranch}
	}
	return removal{}
}

// markEdit is mark for a value that the journal decides, so that a rehearsal has the real one.
func (b *Branch) markEdit(name string, out any, decide func() any) error {
	return b.mark(&request{kind: durabletype.KindMark, name: name, Edit: Edit{Added: true}}, out, decide,
		func() invention { return invention{Outcome: store.PlainValue(decide()), certain: true} })
}
