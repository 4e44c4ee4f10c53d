package growth

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestWideParentsAreNotReplayedForEachChildThatEnds(t *testing.T) {
	t.Parallel()
	const children = 5
	for _, branches := range []int{900, 9000} {
		r := rig.Memory(t)
		var replays rig.Tally
		r.Worker(child.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = receivePing(ctx, 0)
			return receivePing(ctx, 0)
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			replays.Add(ctx.UID())
			for range branches {
				durable.Go(ctx, "wait", func(ctx durable.Context) (int, error) { return receivePing(ctx, 0) })
			}
			for i := range children {
				if _, err := child.Call(ctx, fmt.Sprint(ctx.UID(), i), 0); err != nil {
					return 0, err
				}
			}
			return 0, nil
		}))
		parents := map[string]*durable.Run[int]{"ann": rig.Start(r, flow, "ann", 0), "bob": rig.Start(r, flow, "bob", 0)}
		for i := range children {
			for range 2 {
				for parent := range parents {
					r.Until(parent, durable.Waiting)
					r.Until(fmt.Sprint(parent, i), durable.Waiting)
					require.NoError(t, ping.Send(r.Ctx, r.Client(), fmt.Sprint(parent, i), 0))
				}
			}
		}
		for _, run := range parents {
			rig.Result(r, run)
		}
		assert.Equal(t, map[string]int{"ann": 1, "bob": 1}, replays.All(), "%d branches", branches)
	}
}
