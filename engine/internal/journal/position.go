package journal

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// PositionLabels is how a [store.Position] names an operation. A sleep has none, since its record shows it.
func PositionLabels(kind durabletype.Kind, name string, topics []string) []string {
	switch {
	case kind == durabletype.KindStep:
		return []string{store.StepLabel(name)}
	case kind != durabletype.KindWait || name == Sleep:
		return nil
	case len(topics) > 0:
		return topics
	}
	return []string{store.WaitLabel(name)}
}

// Position returns where a row says that its run stood, or nil if the journal has gone on since.
func (j *Journal) Position(row *store.Row) *store.Position {
	position := row.LastPosition()
	if position == nil || j.LastOperation > position.After && row.Build != store.Rehearsed {
		return nil
	}
	return &store.Position{At: position.At, Partial: position.Partial, After: min(position.After, j.LastSeq)}
}
