package transition

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/engine/internal/commit"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// ProbeWrites says why writes don't get through, if they don't. It sends a record for a run that doesn't exist
// down each line of writes, so it waits behind whatever is stuck there, and stores nothing.
func (r *Runner) ProbeWrites(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.FlushTimeout)
	defer cancel()
	for _, line := range []*commit.Committer[work]{r.records, r.writes} {
		probe := &request{Work: work{entry: &store.Append{Run: store.NewID(), Record: &store.Record{}}}}
		if err := r.call(ctx, line, probe); !errors.Is(err, ErrFenced) {
			return err
		}
	}
	return nil
}
