package service

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

var _ api.Outliner = (*Backend)(nil)

// Outline implements api.Outliner. The engine's records are invocations, so it is made of the steps that Describe shows.
func (b *Backend) Outline(ctx context.Context, uid string) (outline wire.Outline, err error) {
	run, err := b.Describe(ctx, uid)
	for _, step := range run.Steps {
		if step.Kind == "step" {
			outline.Steps = append(outline.Steps, step.Name)
		}
		if step.Status == wire.Failed {
			outline.Failures = append(outline.Failures, step)
		}
	}
	return outline, err
}

// Published implements api.Outliner.
func (b *Backend) Published(ctx context.Context, uid string) (wire.Published, error) {
	if engine, ok := b.engine.(api.Outliner); ok {
		return engine.Published(ctx, uid)
	}
	return wire.Published{}, wire.ErrUnsupported
}

// WholeValue implements api.Outliner.
func (b *Backend) WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error) {
	if engine, ok := b.engine.(api.Outliner); ok {
		return engine.WholeValue(ctx, uid, name)
	}
	return nil, wire.ErrUnsupported
}
