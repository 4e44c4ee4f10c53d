package store

import (
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// PublicationKind is the sort of thing that a run has put out for others to read.
type PublicationKind string

// The kinds of publication. Only a stream keeps more than its latest value.
const (
	PublishedState    PublicationKind = "state"
	PublishedStream   PublicationKind = "stream"
	PublishedProgress PublicationKind = "progress"
	// PublishedReply is named by its update's token, and is never replaced.
	PublishedReply PublicationKind = "reply"
)

// Publication is a value beside a run's journal. One with the same kind, name and offset replaces it.
type Publication struct {
	Run  ID
	Kind PublicationKind
	Name string
	// Offset orders a run's stream items, from 1. It is 0 for the other kinds.
	Offset int
	Value  Payload
	At     time.Time
}

// PageBytes is the size at which a reading of publications stops.
const PageBytes = 4 << 20

// Trim deletes all but the last Keep items of a locked run's stream. The last of the others stays, with no Value,
// so that a reader who has yet to pass it finds the gap in the same read as what follows.
type Trim struct {
	Run  ID
	Name string
	Keep int
}

// Reply is the answer to an update. One field is set.
type Reply struct {
	Value json.RawMessage `json:"value,omitzero"`
	// Refusal is the workflow's, and Failure is why it could give no answer.
	Refusal *durabletype.Error `json:"refusal,omitzero"`
	Failure *durabletype.Error `json:"failure,omitzero"`
}

// ReplyTo is the publication that holds a run's [Reply] to the update that has a token.
func ReplyTo(run, token ID, reply Payload) Publication {
	return Publication{Run: run, Kind: PublishedReply, Name: token.String(), Value: reply}
}

// ReplyNotice says that a run of a uid has answered an update.
func ReplyNotice(uid string, token ID) Notice { return Notice{Replied, DerivedID(token, uid)} }

// SizeOfAll is what publications count for against a limit: their values, and a little for each.
func SizeOfAll(items []Publication) (size int) {
	const overhead = 64
	for i := range items {
		size += len(items[i].Value) + overhead
	}
	return size
}

// Publications returns the publications of some values under one name.
func Publications(run ID, kind PublicationKind, name string, values []Payload) []Publication {
	items := make([]Publication, len(values))
	for i, value := range values {
		items[i] = Publication{Run: run, Kind: kind, Name: name, Value: value}
	}
	return items
}
