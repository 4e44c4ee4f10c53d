package api

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

var errEncrypted = wire.ErrConflict.Withf("the value is encrypted, and this process lacks the codec that opens it")

// asEncrypted is for an error of reading a value as JSON, which only a codec can spoil.
func asEncrypted(err error) error {
	if errors.Is(err, durable.ErrBadValue) {
		return errEncrypted
	}
	return err
}

// Outline implements Outliner.
func (l *Library) Outline(ctx context.Context, uid string) (wire.Outline, error) {
	o, err := l.client.Outline(ctx, uid)
	return wire.Outline{Steps: o.Steps, Causes: towire.Each(o.Causes, towire.Step), Failures: towire.Each(o.Failures, towire.Step)}, err
}

// Published implements Outliner.
func (l *Library) Published(ctx context.Context, uid string) (wire.Published, error) {
	return l.client.Published(ctx, uid)
}

// WholeValue implements Outliner.
func (l *Library) WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error) {
	value, err := l.client.WholeValue(ctx, uid, name)
	return value, asEncrypted(err)
}
