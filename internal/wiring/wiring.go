// Package wiring names the parts of a durable.Client that package durabletest, the console command and the project's own tests replace.
package wiring

import (
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Parts says how durable.Assemble puts a client together.
type Parts struct {
	// The client's store is one of these two. Several clients can share a memory store.
	Pool   *pgxpool.Pool
	Memory *memory.Store
	// NeverMigrate has a schema that is not up to date refused.
	NeverMigrate bool
	// IsConsole has the client carry on the bulk actions that were begun with no worker alive.
	IsConsole bool
	// Wrap, if set, stands between the client and its store.
	Wrap func(store.Store) store.Store
	// IdlePoll, if not zero, is the time between an idle client's looks at its store.
	IdlePoll time.Duration
	// Worker, if set, adjusts the worker's options.
	Worker func(*engine.WorkerOptions)
}
