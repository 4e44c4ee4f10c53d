package inspect

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// lookUpHolders asks, for each condition that is a lock or a turn, for the run that has held it longest.
func (in Inspector) lookUpHolders(ctx context.Context, conditions []durabletype.Condition) (map[int]*store.Lookup, error) {
	lines := map[int]*store.Line{}
	for i, c := range conditions {
		if c.Kind == durabletype.OnLock || c.Kind == durabletype.OnTurn {
			lines[i] = &store.Line{Name: c.Kind + ":" + c.Name}
		}
	}
	if len(lines) == 0 {
		return nil, nil
	}
	err := in.runner.Read(ctx, func(t *transition.Txn) {
		for _, line := range lines {
			t.Batch.Lines = append(t.Batch.Lines, line)
		}
	})
	if err != nil {
		return nil, err
	}
	holders := map[int]*store.Lookup{}
	for i, line := range lines {
		if len(line.Held) > 0 {
			holders[i] = &store.Lookup{Ref: store.Ref{ID: line.Held[0].Run}}
		}
	}
	return holders, nil
}
