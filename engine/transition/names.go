package transition

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// CheckUID refuses a uid that no run could have, as it is written or tidied.
func CheckUID(written string) error {
	if names.MayBeStored(written) {
		return nil
	}
	return durabletype.CheckName("uid", names.Tidy(written))
}

// StoredUID returns the uid that the run of a written one has, or would get. A tidy one costs no read.
func (r *Runner) StoredUID(ctx context.Context, tx store.Tx, written string) (string, error) {
	return names.Chosen(written, func(uid string) (bool, error) {
		query := &store.Lookup{Ref: store.Ref{UID: uid}}
		err := r.ReadThrough(ctx, tx, func(batch *store.Batch) { batch.Lookups = append(batch.Lookups, query) })
		return err == nil && query.Run != nil, err
	})
}

// withUntidyUID is [WithRun] for a uid with space around it.
func withUntidyUID(written string, next RunStage) Stage {
	return func(t *Txn) (Stage, error) {
		asWritten := store.Ref{UID: written}
		if names.MayBeStored(written) {
			t.Lock(asWritten)
		}
		return func(t *Txn) (Stage, error) {
			uid, err := names.Chosen(written, func(string) (bool, error) {
				_, err := t.Locked(asWritten)
				return !errors.Is(err, durabletype.ErrNotFound), nil
			})
			if err != nil {
				return nil, err
			}
			return withRun(store.Ref{UID: uid}, next)(t)
		}, nil
	}
}
