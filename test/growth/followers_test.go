package growth

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var log = durable.Stream[int]{Name: "log"}

func TestIdleFollowersAndCallersShareTheirPolls(t *testing.T) {
	small, large := atBothSizes(t, 30, func(r *rig.Rig, followers int) int64 {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			for {
				_ = log.Append(ctx, 1)
				if _, err := receivePing(ctx, 0); err != nil {
					return 0, err
				}
			}
		}))
		rig.Start(r, flow, "followed", 0)
		meter, option := metered(r)
		reader := r.Node(durable.Config{}, option)
		ctx, stop := context.WithCancel(r.Ctx)
		var all sync.WaitGroup
		defer all.Wait()
		defer stop()
		var items atomic.Int32
		for range followers {
			time.Sleep(time.Second / time.Duration(followers)) // They come at all times.
			all.Go(func() { _ = reader.Wait(ctx, "followed") })
			all.Go(func() {
				for _, err := range log.Follow(ctx, reader.Client, "followed", 0) {
					if err == nil {
						items.Add(1)
					}
				}
			})
		}
		r.Eventually("all have the first item", func() bool { return int(items.Load()) == followers })
		idle := meter.whileIdle()

		reader.Mute(true)
		require.NoError(r.T, ping.Send(r.Ctx, r.Client(), "followed", 0))
		r.Eventually("a poll finds the second", func() bool { return int(items.Load()) == 2*followers })
		return idle.roundTrips
	})
	assert.Less(t, large, 2*small+30)
}
