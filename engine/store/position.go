package store

import (
	"math"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Rehearsed is the Build of a run that goes on by a rehearsal's verdict, and has records still to reach.
const Rehearsed = "rehearsed"

// Position is where a run's branches stood. It shows how far the code had come even where that left no record.
type Position struct {
	// At holds the topics of the waits, and [StepLabel] and [WaitLabel] of the other operations. Sleeps have none.
	At []string `json:"at,omitzero"`
	// Partial is set if some branch stood elsewhere.
	Partial bool `json:"partial,omitzero"`
	// After is the Seq of the journal's last record then.
	After int `json:"after,omitzero"`
}

// MaxWaitingOn bounds the topics that a row lists, and the labels of its position.
const MaxWaitingOn = 32

// Add notes that a branch stands at an operation.
func (p *Position) Add(label string) {
	switch {
	case slices.Contains(p.At, label):
	case len(p.At) == MaxWaitingOn:
		p.Partial = true
	default:
		p.At = append(p.At, label)
	}
}

// StepLabel is how a [Position] names a step.
func StepLabel(name string) string { return "step:" + name }

// WaitLabel is how a [Position] names a wait that has no topic.
func WaitLabel(name string) string { return "wait:" + name }

// LastPosition returns the row's Position. The library's first version stored none,
// so for a run that it parked the position is made from the topics that the run waits on.
func (r *Row) LastPosition() *Position {
	if r.Build != "" || r.Status != durabletype.Waiting || len(r.WaitingOn) == 0 && r.WakeAt.IsZero() {
		return r.Position
	}
	position := &Position{Partial: r.WaitingOnMore, After: math.MaxInt32}
	for _, topic := range r.WaitingOn {
		if step, isRetry := strings.CutPrefix(topic, RetryPrefix); isRetry {
			topic = StepLabel(step)
		}
		position.At = append(position.At, topic)
	}
	return position
}
