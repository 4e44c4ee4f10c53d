package durable

import (
	"context"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// History is a run with all that it has recorded. Keep it as JSON, and package durabletest can
// replay it against later code.
type History = store.Export

// Export reads a run's history since it last continued as new. Its values are in clear, whatever the codec.
func (c *Client) Export(ctx context.Context, uid string) (*History, error) {
	return c.engine.Export(ctx, uid)
}
