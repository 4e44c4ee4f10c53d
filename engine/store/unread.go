package store

import (
	"cmp"
	"math"
)

// Unread says where the signals are that earlier rounds or runs have left. A round then reads those of a name only as it comes to need them.
// Unless some are on the shelf, it may be dropped at any time, and the round then reads them all.
type Unread struct {
	// Through is the Seq of the last message that it covers. Each up to there is spent, or in a span of its topic.
	Through int             `json:"through"`
	Spans   map[string]Span `json:"spans"`
	// ShelvedThrough is not zero if some, up to that Seq, may be on the [Row.Shelf].
	ShelvedThrough int `json:"shelved_through,omitzero"`
	// Bytes measures those in the spans, and Count counts them.
	Bytes int `json:"bytes"`
	Count int `json:"count"`
}

// Span is a range of Seqs, with both its ends.
type Span struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// With returns the least span that also has a Seq. The zero span has none.
func (s Span) With(seq int) Span { return Span{min(cmp.Or(s.First, seq), seq), max(s.Last, seq)} }

// shelfVersion is a UUID version that no run's ID has.
const shelfVersion = 8

// Shelf stands for a run in the messages of a long backlog, which each run of the uid takes from there as it needs them.
func (r *Row) Shelf() ID {
	id := DerivedID(cmp.Or(r.Lineage, r.ID), "shelf")
	id[6] = id[6]&0x0f | shelfVersion<<4
	return id
}

// IsShelf reports whether an ID is a [Row.Shelf].
func IsShelf(id ID) bool { return id.Version() == shelfVersion }

// HasShelf reports whether some of the run's unread messages may be on its shelf.
func (r *Row) HasShelf() bool { return r.Unread != nil && r.Unread.ShelvedThrough > 0 }

// WholeShelf selects all that is on the run's shelf.
func (r *Row) WholeShelf() SignalPage {
	return SignalPage{Run: r.Shelf(), Span: Span{1, math.MaxInt32}, Limit: math.MaxInt32}
}

// Unshelving moves the messages that a page of a shelf selects to a locked run. They keep their Seqs.
type Unshelving struct {
	SignalPage
	To ID
}

// SignalPage reads the first messages within a span that are not spent: those of a topic, unless that is empty.
type SignalPage struct {
	Run   ID
	Topic string
	Span
	Limit int

	Messages []Message
}
