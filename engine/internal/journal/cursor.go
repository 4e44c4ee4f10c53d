package journal

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Cursor is a branch's way through the journal. It gives each operation that the code asks for its key.
type Cursor struct {
	// Path is the branch's.
	Path string
	// Latest is the latest place in the journal that the branch has been through.
	Latest float64
	// Count counts the operations and branches that it has begun.
	Count int

	journal *Journal
	parent  *Cursor
	// begun counts them by kind and name, to number the next.
	begun map[series]int
}

type series struct {
	kind durabletype.Kind
	name string
}

// kindBranch only numbers branches.
const kindBranch durabletype.Kind = "branch"

// Former is a step's or a branch's former name. Branches is the path to where a step was, from
// the branch that now has it or from one above.
type Former struct {
	Name     string
	Branches []string
}

// Root returns the cursor of the workflow's function.
func (j *Journal) Root() Cursor { return Cursor{journal: j} }

// Below returns the cursor of the next branch that this one starts under a name.
func (c *Cursor) Below(name string, was *Former) Cursor {
	return Cursor{Path: c.NextPath(name, was), journal: c.journal, parent: c}
}

// Enter returns the branch's next operation of a kind and name. It has no Seq if it is new.
func (c *Cursor) Enter(kind durabletype.Kind, name, digest string, was *Former) *Operation {
	key, found := c.formerKey(kind, was)
	if !found {
		if key = c.nextKey(kind, name); FoundByDigest(key) {
			key.Occurrence = c.journal.occurrenceByDigest(key, digest)
		}
	}
	return c.journal.open(key)
}

// Leave notes that the branch has been through an operation.
func (c *Cursor) Leave(op *Operation) {
	c.Latest = max(c.Latest, op.Place)
	c.journal.close(op)
}

func (c *Cursor) nextKey(kind durabletype.Kind, name string) durabletype.Key {
	occurrence := c.begun[series{kind, name}]
	put(&c.begun, series{kind, name}, occurrence+1)
	c.Count++
	return durabletype.Key{Branch: c.Path, Kind: kind, Name: name, Occurrence: occurrence}
}

// formerKey finds the next unreached record that a step has under its former name.
func (c *Cursor) formerKey(kind durabletype.Kind, was *Former) (key durabletype.Key, found bool) {
	if was == nil || c.journal.Len() == 0 {
		return key, false
	}
	below := []string{"", pathBelow("", was.Name, 0)} // The second is where GoStep had it.
	if len(was.Branches) > 0 {
		below = []string{""}
		for _, name := range was.Branches {
			name, occurrence := splitOccurrence(name)
			below[0] = pathBelow(below[0], name, occurrence)
		}
	}
	for above := c; above != nil; above = above.parent {
		for _, rest := range below {
			if key, found = c.takeFormer(durabletype.Key{Branch: above.Path + rest, Kind: kind, Name: was.Name}); found {
				return key, true
			}
		}
	}
	return key, false
}

func (c *Cursor) takeFormer(first durabletype.Key) (durabletype.Key, bool) {
	j, key := c.journal, first
	if key.Occurrence = j.taken[first]; first.Branch == c.Path {
		key.Occurrence = c.begun[series{key.Kind, key.Name}]
	}
	if op := j.Find(key); op == nil || op.Reached {
		return key, false
	}
	if first.Branch == c.Path {
		return c.nextKey(key.Kind, key.Name), true
	}
	put(&j.taken, first, key.Occurrence+1)
	c.Count++
	return key, true
}

// NextPath takes the path of the next branch started under a name, or under its former name if that has records.
func (c *Cursor) NextPath(name string, was *Former) string {
	if was != nil && c.HasRecordsBelow(was.Name) {
		name = was.Name
	}
	return pathBelow(c.Path, name, c.nextKey(kindBranch, name).Occurrence)
}

// HasRecordsBelow reports whether the next branch started under a name has records.
func (c *Cursor) HasRecordsBelow(name string) bool {
	return c.journal.HasBranch(pathBelow(c.Path, name, c.begun[series{kindBranch, name}]))
}

func pathBelow(parent, name string, occurrence int) string {
	path := parent + "/" + url.PathEscape(name)
	if occurrence > 0 {
		path += "#" + strconv.Itoa(occurrence)
	}
	return path
}

func splitOccurrence(segment string) (name string, occurrence int) {
	name, number, _ := strings.Cut(segment, "#")
	occurrence, _ = strconv.Atoi(number)
	return name, occurrence
}

// Continues reports whether the journal shows the branch going on from here: to an operation, or to a
// branch that it has yet to start.
func (c *Cursor) Continues() bool {
	for op := range c.journal.Unreached() {
		switch {
		case !op.Within(c.Path):
		case op.Standing == Optional && !op.Finished: // It is to be done again, by the new code.
		case op.Standing != Required && op.Place < c.Latest: // It lies behind.
		case op.Branch == c.Path:
			return true
		default:
			segment, _, _ := strings.Cut(op.Branch[len(c.Path)+1:], "/")
			escaped, occurrence := splitOccurrence(segment)
			if name, _ := url.PathUnescape(escaped); occurrence >= c.begun[series{kindBranch, name}] {
				return true
			}
		}
	}
	return false
}

// Removal is what the journal has where the code says that something was removed. The zero value is nothing.
type Removal struct {
	Kind       durabletype.Kind `json:"kind,omitzero"`
	Occurrence int              `json:"occurrence,omitzero"`
	IsBranch   bool             `json:"branch,omitzero"`
}

// FindRemoved looks only at what the branch has next, since a later record of the name is another operation's.
func (c *Cursor) FindRemoved(name string) Removal {
	for op := range c.journal.tracks[c.Path].after(c.Latest) {
		if op.Name == name {
			return Removal{Kind: op.Kind, Occurrence: op.Occurrence}
		}
		if op.Standing == Required {
			break
		}
	}
	return Removal{IsBranch: c.HasRecordsBelow(name)}
}

// EnterRemoved is Enter for the operation that FindRemoved found. It returns nil if there is none.
func (c *Cursor) EnterRemoved(name string, found Removal) *Operation {
	key := durabletype.Key{Branch: c.Path, Kind: found.Kind, Name: name, Occurrence: found.Occurrence}
	if op := c.journal.Find(key); op == nil || op.Reached {
		return nil
	}
	c.nextKey(key.Kind, name)
	return c.journal.open(key)
}
