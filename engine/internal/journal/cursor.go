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
	// inherited is the latest place of the branches that it follows: its parent's at its start, and those that it has joined.
	inherited float64
	// startedAt and joinedAt are the journal's ticks when its parent did so.
	startedAt, joinedAt int
	// started counts the branches with records that it has started.
	started int
	// lastTurn is the Place of the latest [Turns] that it has begun.
	lastTurn float64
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
	c.journal.ticks++
	path := c.NextPath(name, was)
	if c.journal.HasBranch(path) {
		c.started++
	}
	return Cursor{Path: path, journal: c.journal, inherited: max(c.inherited, c.Latest), parent: c, startedAt: c.journal.ticks}
}

// Join notes that the branch has waited for another to finish.
func (c *Cursor) Join(other *Cursor) {
	c.inherited = max(c.inherited, other.inherited, other.Latest)
	if c.journal.ticks++; other.parent == c && other.joinedAt == 0 {
		other.joinedAt = c.journal.ticks
	}
}

// Passed reports whether an operation has a place before one that the branch, or a branch that it follows, has been through.
func (c *Cursor) Passed(op *Operation) bool { return op.Place < max(c.inherited, c.Latest) }

// follows reports whether, on every replay, the branch gets here after all that another has done so far.
func (c *Cursor) follows(other *Cursor) bool {
	var theirs *Cursor
	for shared := other; ; theirs, shared = shared, shared.parent {
		var ours *Cursor
		for above := c; above != nil; ours, above = above, above.parent {
			if above == shared {
				return theirs == nil || theirs.joinedAt != 0 && (ours == nil || theirs.joinedAt < ours.startedAt)
			}
		}
	}
}

// Enter returns the branch's next operation of a kind and name. It has no Seq if it is new.
// contested is set if branches that run at once both claim the records of its former name.
func (c *Cursor) Enter(kind durabletype.Kind, name, digest string, was *Former) (op *Operation, contested bool) {
	key, found, contested := c.formerKey(kind, name, was)
	for _, former := range c.journal.UnderFormerUIDs(name) {
		// A name that the source had too holds the uid by chance.
		if own := c.own(kind, name); !found && (own == nil || own.Seq > c.journal.forkedAt) {
			key, found = c.takeFormer(durabletype.Key{Branch: c.Path, Kind: kind, Name: former}, own)
		}
	}
	if !found {
		if key = c.nextKey(kind, name); FoundByDigest(key) {
			key.Occurrence = c.journal.occurrenceByDigest(key, digest)
		}
	}
	return c.journal.open(key), contested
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

// own returns the next operation that the branch has recorded under a name, if any.
func (c *Cursor) own(kind durabletype.Kind, name string) *Operation {
	return c.journal.Find(durabletype.Key{Branch: c.Path, Kind: kind, Name: name, Occurrence: c.begun[series{kind, name}]})
}

// UnderFormerUIDs returns what a name would have been in the runs that this one was forked from, if it is made from the uid.
func (j *Journal) UnderFormerUIDs(name string) (names []string) {
	if j.FormerUIDs == nil || !strings.Contains(name, j.uid) {
		return nil
	}
	for _, uid := range j.FormerUIDs {
		names = append(names, strings.ReplaceAll(name, j.uid, uid))
		// The rest of the name may hold the uid by chance.
		for at := range len(name) {
			if strings.HasPrefix(name[at:], j.uid) {
				names = append(names, name[:at]+uid+name[at+len(j.uid):])
			}
		}
	}
	return names
}

// formerKey finds the next unreached record that a step has under its former name.
func (c *Cursor) formerKey(kind durabletype.Kind, name string, was *Former) (key durabletype.Key, found, contested bool) {
	if was == nil || c.journal.Inherited == 0 {
		return key, false, false
	}
	below := []string{"", pathBelow("", was.Name, 0)} // The second is where GoStep had it.
	if len(was.Branches) > 0 {
		below = []string{""}
		for _, name := range was.Branches {
			name, occurrence := splitOccurrence(name)
			below[0] = pathBelow(below[0], name, occurrence)
		}
	}
	own := c.own(kind, name)
	for above := c; above != nil; above = above.parent {
		for _, rest := range below {
			first := durabletype.Key{Branch: above.Path + rest, Kind: kind, Name: was.Name}
			if last := c.journal.taken[first].by; last != nil && !c.follows(last) {
				return key, false, true
			}
			if key, found = c.takeFormer(first, own); found {
				return key, true, false
			}
		}
	}
	return key, false, false
}

// taking is how many records of a series other branches have taken, and which took the last.
type taking struct {
	count int
	by    *Cursor
}

// takeFormer takes the next record of a series, unless the step's own comes first. The former name may still be another step's.
func (c *Cursor) takeFormer(first durabletype.Key, own *Operation) (durabletype.Key, bool) {
	j, key := c.journal, first
	if key.Occurrence = j.taken[first].count; first.Branch == c.Path {
		key.Occurrence = c.begun[series{key.Kind, key.Name}]
	}
	if op := j.Find(key); op == nil || op.Reached || op.Seq > j.Inherited || own != nil && own.Place < op.Place {
		return key, false
	}
	if first.Branch == c.Path {
		return c.nextKey(key.Kind, key.Name), true
	}
	put(&j.taken, first, taking{key.Occurrence + 1, c})
	c.Count++
	return key, true
}

// NextPath takes the path of the next branch started under a name, or under its former name if that has records.
func (c *Cursor) NextPath(name string, was *Former) string {
	formerNames := c.journal.UnderFormerUIDs(name)
	if formerNames != nil {
		// The index of a Map's item, or a name that the source had too, holds the uid by chance.
		if own := c.firstBelow(name); strings.Trim(name, "0123456789") == "" || own != 0 && own < c.journal.forkedAt {
			formerNames = nil
		}
	}
	if was != nil {
		formerNames = append(formerNames, was.Name)
	}
	for _, formerName := range formerNames {
		former, own := c.firstBelow(formerName), c.firstBelow(name)
		if former != 0 && former <= c.journal.Inherited && (own == 0 || former < own) {
			name = formerName
		}
	}
	return pathBelow(c.Path, name, c.nextKey(kindBranch, name).Occurrence)
}

// HasRecordsBelow reports whether the next branch started under a name has records.
func (c *Cursor) HasRecordsBelow(name string) bool { return c.firstBelow(name) != 0 }

// HasUnstarted reports whether a branch that this one has yet to start has records.
func (c *Cursor) HasUnstarted() bool { return c.started < c.journal.subBranches[c.Path] }

func (c *Cursor) firstBelow(name string) (seq int) {
	return c.journal.branches[pathBelow(c.Path, name, c.begun[series{kindBranch, name}])]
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
