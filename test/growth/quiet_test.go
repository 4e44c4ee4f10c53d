package growth

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// lineCount counts a log's lines.
type lineCount struct{ atomic.Int32 }

func (c *lineCount) Write(line []byte) (int, error) { c.Add(1); return len(line), nil }

func TestAQuietQueueLogsNoErrorWhenRiverPollsItsSettings(t *testing.T) {
	t.Parallel()
	const riversPoll = 2 * time.Second // Without notices.
	var lines lineCount
	logger := slog.New(slog.NewTextHandler(&lines, &slog.HandlerOptions{Level: slog.LevelError}))
	rig.Postgres(t).Node(durable.Config{Workflows: []durable.Handler{flow.Handle(double)}, PollOnly: true, Logger: logger})
	time.Sleep(2 * riversPoll)
	assert.Zero(t, lines.Load())
}
