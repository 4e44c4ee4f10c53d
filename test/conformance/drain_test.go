package conformance

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// countPings counts the pings that are there, and returns.
func countPings(ctx durable.Context, _ int) (received int, _ error) {
	for {
		if _, err := ping.Receive(ctx, 0); err != nil {
			return received, nil //nolint:nilerr // A timeout is the end of the pings.
		}
		received++
	}
}

func TestARunThatDrainsAndReturnsReceivesEverySignalThatWasAccepted(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(countPings))
		var senders sync.WaitGroup
		for i := range backlog(40, 300) {
			run := rig.Start(r, flow, "", 0)
			senders.Go(func() {
				accepted := 0
				for ; accepted < 10 && ping.Send(r.Ctx, r.Client(), run.UID, 0) == nil; accepted++ {
					time.Sleep(time.Duration(i%8) * time.Millisecond)
				}
				received, err := run.Result(r.Ctx)
				assert.NoError(t, err)
				assert.Equal(t, accepted, received)
			})
		}
		senders.Wait()
	})
}

// endAfter has a signal accepted between a function's return and its ending, the first time.
func endAfter(r *rig.Rig, signal durable.Signal[int], code body) *durable.Run[int] {
	sendOnce := sync.OnceFunc(func() { assert.NoError(r.T, signal.Send(r.Ctx, r.Client(), "run", 7)) })
	r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
		n, err := code(ctx, n)
		sendOnce()
		return n, err
	}))
	return rig.Start(r, flow, "run", 0)
}

func TestASignalThatBeatsTheEndingOfADrainIsReceived(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		pong := durable.Signal[int]{Name: "pong"}
		run := endAfter(r, ping, func(ctx durable.Context, _ int) (int, error) {
			received, _ := durable.Go(ctx, "pings", func(ctx durable.Context) (int, error) { return countPings(ctx, 0) }).Wait(ctx)
			_, err := durable.Race(ctx, "pongs", pong.Into(nil), durable.After(0))
			return received, err
		})
		assert.Equal(t, 1, rig.Result(r, run))
	})
}

func TestALateSignalDoesNotReopenAWaitThatHasCounted(t *testing.T) {
	for name, code := range map[string]body{
		"a step followed it": func(ctx durable.Context, _ int) (int, error) {
			received, _ := countPings(ctx, 0)
			return durable.Step(ctx, "report", give(received))
		},
		"it named a time": func(ctx durable.Context, _ int) (n int, err error) {
			_, err = durable.Race(ctx, "decision", ping.Into(&n), durable.At(time.Time{}))
			return n, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) { assert.Zero(t, rig.Result(r, endAfter(r, ping, code))) })
		})
	}
}

func TestALateSignalReopensOnlyTheLastWaitThatWouldTakeIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Result(r, endAfter(r, ping, func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Signal[int]{Name: "approval"}.Receive(ctx, 0)
			_, _ = ping.Receive(ctx, 0)
			n, _ := ping.Receive(ctx, 0)
			return n, nil
		}))
		var again []int
		for _, step := range r.Describe("run").Steps {
			again = append(again, len(step.Earlier))
		}
		assert.Equal(t, []int{0, 0, 1}, again)
	})
}
