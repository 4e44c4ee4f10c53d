package engine

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// tidyUIDs replaces each uid with the one that its run has, or would get.
func (e *Engine) tidyUIDs(ctx context.Context, tx store.Tx, uids ...*string) (err error) {
	for _, uid := range uids {
		if *uid, err = e.StoredUID(ctx, tx, *uid); err != nil {
			return err
		}
	}
	return nil
}

// respellStep replaces a step's name with the one that it is recorded under, if it is recorded.
func respellStep(step *string, records []store.Record) error {
	var steps []string
	for _, record := range records {
		if record.Kind == durabletype.KindStep {
			steps = append(steps, record.Name)
		}
	}
	name, err := names.Match(*step, steps)
	*step = cmp.Or(name, *step)
	return err
}
