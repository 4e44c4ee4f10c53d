package client

import (
	"context"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// PreviewBulk checks a request, and counts the runs that it would act on. It changes nothing.
func (c *Client) PreviewBulk(ctx context.Context, filter Filter, request wire.BulkRequest) (wire.Bulk, error) {
	request.Confirm = nil
	return c.bulk(ctx, filter, request)
}

// StartBulk starts an action on the runs that a filter selects. It gives wire.ErrConflict if more match than confirmed,
// which is a preview's Total. With an ID it is safe to repeat.
func (c *Client) StartBulk(ctx context.Context, filter Filter, request wire.BulkRequest, confirmed int) (wire.Bulk, error) {
	request.Confirm = &confirmed
	return c.bulk(ctx, filter, request)
}

func (c *Client) bulk(ctx context.Context, filter Filter, request wire.BulkRequest) (wire.Bulk, error) {
	r := post(request, "bulk")
	r.query = filter.Query()
	return call[wire.Bulk](ctx, c, r)
}

// Bulk reads how far a bulk action has come.
func (c *Client) Bulk(ctx context.Context, id string) (wire.Bulk, error) {
	return call[wire.Bulk](ctx, c, get("bulk", id))
}

// Bulks lists the latest bulk actions, newest first.
func (c *Client) Bulks(ctx context.Context) (wire.Bulks, error) {
	return call[wire.Bulks](ctx, c, get("bulk"))
}

// StopBulk stops a bulk action for good.
func (c *Client) StopBulk(ctx context.Context, id string) (wire.Bulk, error) {
	return call[wire.Bulk](ctx, c, post(nil, "bulk", id, "stop"))
}
