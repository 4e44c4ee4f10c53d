package engine

import (
	"context"
	"sync/atomic"

	"github.com/datalayer/datalayer-durable/engine/inspect"
	"github.com/datalayer/datalayer-durable/engine/intercept"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Engine is a process's access to the runs in a store.
type Engine struct {
	*transition.Runner
	// Inspector reads runs for people and clients.
	Inspector inspect.Inspector
	// Interceptors are the user's. Set them before any call.
	Interceptors intercept.Chains
	// Dialogues speeds up calls that follow each other. Set its Linger before any.
	Dialogues messages.Dialogues

	worker atomic.Pointer[Worker]
}

// New returns an engine that has read from its store once. Stop its worker before closing it.
func New(ctx context.Context, s store.Store, options transition.Options) (*Engine, error) {
	runner, err := transition.NewRunner(ctx, s, options)
	if err != nil {
		return nil, err
	}
	return &Engine{Runner: runner, Inspector: inspect.New(runner)}, nil
}
