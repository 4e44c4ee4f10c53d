package service

import (
	"context"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// NoRetry says why a run can't be retried, if a step failed it. A retry is for a stalled run, or one that an
// earlier release failed for the same causes.
func NoRetry(run wire.Run) string {
	if run.Status != wire.Failed || run.Error.Code == durabletype.ErrMismatch.Code || run.Error.Code == durabletype.ErrQuarantined.Code {
		return ""
	}
	return "the run has released what it held and published its failure"
}

// List implements api.Backend.
func (b *Backend) List(ctx context.Context, req api.ListRequest) (wire.Page, error) {
	page, err := b.engine.List(ctx, req)
	for i, run := range page.Items {
		page.Items[i].NoRetry = NoRetry(run)
	}
	return page, err
}
