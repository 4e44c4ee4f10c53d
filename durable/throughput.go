package durable

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Throughput counts the runs that ended lately, by queue, status and interval.
type Throughput = durabletype.Throughput

// Throughput counts the runs that ended in each of the last 60 intervals, which are whole seconds
// up to a day. It reads at most the latest 50,000 runs of each status, and says if there were more.
func (c *Client) Throughput(ctx context.Context, interval time.Duration) (Throughput, error) {
	return c.engine.Inspector.Throughput(ctx, interval)
}
