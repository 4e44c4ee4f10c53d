package service

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// The catalog adds nothing to the methods in this file. Each goes to the engine, or returns
// wire.ErrUnsupported if the engine lacks it.

var _ interface {
	api.Backend
	api.Wrapper
	api.Redoer
	api.Terminator
	api.Accepter
	api.Watcher
	api.Inspector
} = (*Backend)(nil)

// Unwrap implements api.Wrapper.
func (b *Backend) Unwrap() api.Backend { return b.engine }

// Health implements api.Backend.
func (b *Backend) Health(ctx context.Context) api.Health { return b.engine.Health(ctx) }

// Pause implements api.Repairer.
func (b *Backend) Pause(ctx context.Context, req api.RunRequest) error {
	if engine, ok := b.engine.(api.Repairer); ok {
		return engine.Pause(ctx, req)
	}
	return wire.ErrUnsupported
}

// Resume implements api.Repairer.
func (b *Backend) Resume(ctx context.Context, req api.RunRequest) error {
	if engine, ok := b.engine.(api.Repairer); ok {
		return engine.Resume(ctx, req)
	}
	return wire.ErrUnsupported
}

// Retry implements api.Repairer.
func (b *Backend) Retry(ctx context.Context, req api.RunRequest) error {
	if engine, ok := b.engine.(api.Repairer); ok {
		return engine.Retry(ctx, req)
	}
	return wire.ErrUnsupported
}

// ObeysRedo implements api.Redoer.
func (*Backend) ObeysRedo() {}

// Fork implements api.Repairer.
func (b *Backend) Fork(ctx context.Context, req api.ForkRequest) (wire.Run, error) {
	if engine, ok := b.engine.(api.Repairer); ok {
		run, err := engine.Fork(ctx, req)
		return b.withSteps(run), err
	}
	return wire.Run{}, wire.ErrUnsupported
}

// Terminate implements api.Terminator.
func (b *Backend) Terminate(ctx context.Context, req api.CancelRequest) error {
	if engine, ok := b.engine.(api.Terminator); ok {
		return engine.Terminate(ctx, req)
	}
	return wire.ErrUnsupported
}

// Accept implements api.Accepter.
func (b *Backend) Accept(ctx context.Context, req api.RunRequest) error {
	if engine, ok := b.engine.(api.Accepter); ok {
		return engine.Accept(ctx, req)
	}
	return wire.ErrUnsupported
}

// AwaitEnd implements api.Watcher.
func (b *Backend) AwaitEnd(ctx context.Context, uid string) error {
	if engine, ok := b.engine.(api.Watcher); ok {
		return engine.AwaitEnd(ctx, uid)
	}
	return wire.ErrUnsupported
}

// State implements api.Watcher.
func (b *Backend) State(ctx context.Context, uid, name string) (json.RawMessage, error) {
	if engine, ok := b.engine.(api.Watcher); ok {
		return engine.State(ctx, uid, name)
	}
	return nil, wire.ErrUnsupported
}

// Follow implements api.Watcher.
func (b *Backend) Follow(ctx context.Context, uid, name string, after int) iter.Seq2[wire.Event, error] {
	if engine, ok := b.engine.(api.Watcher); ok {
		return engine.Follow(ctx, uid, name, after)
	}
	return func(yield func(wire.Event, error) bool) { yield(wire.Event{}, wire.ErrUnsupported) }
}

// Journal implements api.Inspector.
func (b *Backend) Journal(ctx context.Context, uid string, before int) (wire.Journal, error) {
	if engine, ok := b.engine.(api.Inspector); ok {
		return engine.Journal(ctx, uid, before)
	}
	return wire.Journal{}, wire.ErrUnsupported
}

// Throughput implements api.Inspector.
func (b *Backend) Throughput(ctx context.Context, interval time.Duration) (wire.Throughput, error) {
	if engine, ok := b.engine.(api.Inspector); ok {
		return engine.Throughput(ctx, interval)
	}
	return wire.Throughput{}, wire.ErrUnsupported
}

// Schedules implements api.Inspector.
func (b *Backend) Schedules(ctx context.Context) ([]wire.Schedule, error) {
	if engine, ok := b.engine.(api.Inspector); ok {
		return engine.Schedules(ctx)
	}
	return nil, wire.ErrUnsupported
}
