package durable

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

type (
	// BulkRequest says what to do to many runs: its Action, with a Reason, a Rate, and for a signal its name and Payload.
	BulkRequest = durabletype.BulkRequest
	// Bulk is an action on many runs, with its State, and how many are Done and Refused of its Total.
	Bulk = durabletype.Bulk
	// BulkAction is what is done to each run.
	BulkAction = durabletype.BulkAction
	// BulkCall is a bulk action's turn for one run.
	BulkCall = durabletype.BulkCall
)

// The actions. Delete is for ended runs, Retry for failed ones or, if the filter has Stalled, for stalled ones, and the others for open runs.
const (
	BulkCancel, BulkTerminate, BulkRetry = durabletype.BulkCancel, durabletype.BulkTerminate, durabletype.BulkRetry
	BulkPause, BulkResume                = durabletype.BulkPause, durabletype.BulkResume
	BulkSignal, BulkDelete               = durabletype.BulkSignal, durabletype.BulkDelete
)

// The states of a bulk action that has been started.
const BulkRunning, BulkStopped, BulkCompleted = durabletype.BulkRunning, durabletype.BulkStopped, durabletype.BulkCompleted

// PreviewBulk checks a request, and counts the runs that it would act on. It changes nothing.
func (c *Client) PreviewBulk(ctx context.Context, filter Filter, request BulkRequest) (Bulk, error) {
	return c.bulk.Preview(ctx, durabletype.Filter(filter), request)
}

// StartBulk stores an action on the runs that a filter selects. The workers then carry it out, through any crash, or with none this client does.
// It refuses with [ErrConflict] if more runs match than confirmed, which is a preview's Total.
func (c *Client) StartBulk(ctx context.Context, filter Filter, request BulkRequest, confirmed int) (Bulk, error) {
	return c.bulk.Start(ctx, durabletype.Filter(filter), request, confirmed)
}

// Bulk reads how far a bulk action has come.
func (c *Client) Bulk(ctx context.Context, id string) (Bulk, error) { return c.bulk.Get(ctx, id) }

// Bulks lists the latest 100 bulk actions, newest first.
func (c *Client) Bulks(ctx context.Context) ([]Bulk, error) { return c.bulk.List(ctx) }

// StopBulk stops a bulk action for good, on behalf of a caller. The runs of the second that is under way are still acted on.
func (c *Client) StopBulk(ctx context.Context, id, by string) (Bulk, error) {
	return c.bulk.Stop(ctx, id, by)
}

// bulkSender returns what sends a signal as its workflow declares it, here or on a live worker.
func (c *Client) bulkSender(ctx context.Context, workflow, signal string) (_ func(BulkCall) error, err error) {
	handlers, isIts := c.config.Workflows, func(h Handler) bool { return h.Name == workflow }
	if !slices.ContainsFunc(handlers, isIts) {
		handlers, err = c.Handlers(ctx)
	}
	at := slices.IndexFunc(handlers, isIts)
	if err != nil || at < 0 {
		return nil, cmp.Or(err, error(ErrInvalid.Withf("the signal can't be checked, since no live worker publishes the workflow %q; start one", workflow)))
	}
	return func(call BulkCall) error {
		return handlers[at].Send(ctx, c, call.UID, signal, call.Payload, By(call.By), IdempotencyKey(call.IdempotencyKey))
	}, handlers[at].takes.CheckSignalName(workflow, signal)
}
