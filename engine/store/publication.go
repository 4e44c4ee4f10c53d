package store

import "time"

// PublicationKind is the sort of thing that a run has put out for others to read.
type PublicationKind string

// The kinds of publication. Only a stream keeps more than its latest value.
const (
	PublishedState    PublicationKind = "state"
	PublishedStream   PublicationKind = "stream"
	PublishedProgress PublicationKind = "progress"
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
