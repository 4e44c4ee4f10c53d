package durable

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Outline sums up a run's whole history, of which [Client.Describe] has only the latest page.
func (c *Client) Outline(ctx context.Context, uid string) (durabletype.Outline, error) {
	return c.engine.Inspector.Outline(ctx, uid)
}

// Published lists the names under which a run has published.
func (c *Client) Published(ctx context.Context, uid string) (durabletype.Published, error) {
	return c.engine.Inspector.Published(ctx, uid)
}

// WholeValue reads a step's result or a signal's value that a timeline has left out, by the name in its Omitted.
func (c *Client) WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error) {
	return c.engine.Inspector.WholeValue(ctx, uid, name)
}
