package store

import (
	"bytes"
	"cmp"
	"strings"
)

// EarlierUID is the uid that the run gets when its own is started again.
func (r *Row) EarlierUID() string { return r.UID + r.earlierSuffix() }

func (r *Row) earlierSuffix() string { return "~" + r.ID.String() }

// Superseded reports whether the run's uid has been started again.
func (r *Row) Superseded() bool { return strings.HasSuffix(r.UID, r.earlierSuffix()) }

// OwnUID is the uid that the run was started with.
func (r *Row) OwnUID() string { return strings.TrimSuffix(r.UID, r.earlierSuffix()) }

// KeyScope names the runs among which a message's key is unique: all of the uid's, unless the message is one that each takes once.
func (r *Row) KeyScope(key string) ID {
	if strings.HasPrefix(key, OnceKeyPrefix) {
		return r.ID
	}
	return cmp.Or(r.Lineage, r.ID)
}

// Delivery adds a message to the run's inbox.
func (r *Row) Delivery(message Message) Delivery {
	return Delivery{Run: r.ID, Scope: r.KeyScope(message.Key), Message: message}
}

// Move passes a message, with its key, from a locked run that has ended to the next of its uid, or to its shelf.
type Move struct {
	From, To    ID
	Seq, NewSeq int
}

// NoteChild keeps what the run's ending and its cancel must know of a child, and reports whether that has changed the row.
func (r *Row) NoteChild(child *Row) (changed bool) {
	ends, after := r.EndsChildren || child.OnParentEnd != "", r.ChildrenAfter
	// Workers' clocks differ, so a later child may have a lower ID.
	if r.Previous != "" && (!r.HasChildren || bytes.Compare(child.ID[:], after[:]) <= 0) {
		const timeBytes = 6
		after = ID{}
		copy(after[:], child.ID[:timeBytes])
	}
	changed = !r.HasChildren || ends != r.EndsChildren || after != r.ChildrenAfter
	r.HasChildren, r.EndsChildren, r.ChildrenAfter = true, ends, after
	return changed
}
