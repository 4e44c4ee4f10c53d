package service

import (
	"context"
	"errors"
	"net/http"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ActInBulk does to one run what the route of the same name would, with the catalog's checks and hooks.
func (b *Backend) ActInBulk(ctx context.Context, call durabletype.BulkCall) (err error) {
	origin := api.Origin{Caller: call.By, Labels: map[string]string{}}
	run, stop := api.RunRequest{Origin: origin, UID: call.UID, Reason: call.Reason}, api.CancelRequest{Origin: origin, UID: call.UID, Reason: call.Reason}
	switch call.Action {
	case durabletype.BulkCancel:
		_, err = b.Cancel(ctx, stop)
	case durabletype.BulkTerminate:
		err = b.Terminate(ctx, stop)
	case durabletype.BulkRetry:
		err = b.Retry(ctx, run)
	case durabletype.BulkPause:
		err = b.Pause(ctx, run)
	case durabletype.BulkResume:
		err = b.Resume(ctx, run)
	case durabletype.BulkSignal:
		err = b.Signal(ctx, api.SignalRequest{Origin: origin, UID: call.UID, Name: call.Signal, Payload: call.Payload, IdempotencyKey: call.IdempotencyKey})
	case durabletype.BulkDelete:
		err = b.Delete(ctx, run)
	default:
		err = wire.ErrUnsupported
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Status != http.StatusServiceUnavailable {
		return durabletype.ErrConflict.Withf("%s", refusal.Detail)
	}
	return err
}

// StartBulk implements api.Bulker.
func (b *Backend) StartBulk(ctx context.Context, origin api.Origin, filter wire.Filter, req wire.BulkRequest) (wire.Bulk, error) {
	if engine, ok := b.engine.(api.Bulker); ok {
		return engine.StartBulk(ctx, origin, filter, req)
	}
	return wire.Bulk{}, wire.ErrUnsupported
}

// Bulk implements api.Bulker.
func (b *Backend) Bulk(ctx context.Context, id string) (wire.Bulk, error) {
	if engine, ok := b.engine.(api.Bulker); ok {
		return engine.Bulk(ctx, id)
	}
	return wire.Bulk{}, wire.ErrUnsupported
}

// Bulks implements api.Bulker.
func (b *Backend) Bulks(ctx context.Context) ([]wire.Bulk, error) {
	if engine, ok := b.engine.(api.Bulker); ok {
		return engine.Bulks(ctx)
	}
	return nil, wire.ErrUnsupported
}

// StopBulk implements api.Bulker.
func (b *Backend) StopBulk(ctx context.Context, origin api.Origin, id string) (wire.Bulk, error) {
	if engine, ok := b.engine.(api.Bulker); ok {
		return engine.StopBulk(ctx, origin, id)
	}
	return wire.Bulk{}, wire.ErrUnsupported
}
