package service

import (
	"context"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// Count implements api.Counter.
func (b *Backend) Count(ctx context.Context, req api.ListRequest, by wire.Grouping) (wire.Counts, error) {
	if engine, ok := b.engine.(api.Counter); ok {
		return engine.Count(ctx, req, by)
	}
	return wire.Counts{}, wire.ErrUnsupported
}

// Delete implements api.Deleter.
func (b *Backend) Delete(ctx context.Context, req api.RunRequest) error {
	if engine, ok := b.engine.(api.Deleter); ok {
		return engine.Delete(ctx, req)
	}
	return wire.ErrUnsupported
}
