// Package seam lets package durabletest and the project's own tests reach inside a durable.Client,
// without adding to the API that users see.
package seam

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/recovery"
)

// Store is all that a client needs of either store.
type Store interface {
	engine.Store
	recovery.Registry
}

// Hooks change how the client made with their context is put together.
type Hooks struct {
	// Memory is the store of an in-memory client, so that several can share one.
	Memory *memory.Store
	// Wrap stands between the client and its store.
	Wrap func(Store) Store
	// IdlePoll is [engine.Options.IdlePoll].
	IdlePoll time.Duration
	// Worker adjusts the worker's options.
	Worker func(*engine.WorkerOptions)
	// Engine is given the client's engine before any worker starts.
	Engine func(*engine.Engine)
}

type key struct{}

// With returns a context to pass to durable.New or durable.NewInMemory.
func With(ctx context.Context, hooks Hooks) context.Context {
	return context.WithValue(ctx, key{}, hooks)
}

// From returns the hooks in ctx, if any.
func From(ctx context.Context) Hooks {
	hooks, _ := ctx.Value(key{}).(Hooks)
	return hooks
}
