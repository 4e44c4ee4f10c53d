package store

import (
	"context"
	"time"
)

// BulkMemory is how long a bulk action that is over is kept at least.
const BulkMemory = 30 * 24 * time.Hour

// Bulk is an action on many runs, as it is stored.
type Bulk struct {
	ID string
	// Revision counts its saves.
	Revision int64
	// Job is its state, in JSON.
	Job string
	// Wait is how long, by the store's clock, until any process may take it further. It doesn't apply once it is Over.
	Wait time.Duration
	Over bool

	CreatedAt, UpdatedAt time.Time
}

// BulkQuery selects bulk actions. An empty ID selects all.
type BulkQuery struct {
	ID       string
	OnlyOpen bool
	Limit    int
}

// BulkKeeper keeps bulk actions.
type BulkKeeper interface {
	// Bulks lists them, newest first.
	Bulks(ctx context.Context, query BulkQuery) ([]Bulk, error)
	// SaveBulk stores one, unless it has been saved since its Revision was read. Saving a new one, whose Revision is
	// zero, forgets those that have been over for longer than [BulkMemory].
	SaveBulk(ctx context.Context, bulk Bulk) (bool, error)
}
