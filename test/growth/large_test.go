package growth

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

const mebibyte = 1 << 20

var (
	bulky     = durable.Workflow[string, int]{Name: "Bulky"}
	parcel    = durable.Signal[string]{Name: "parcel"}
	largeText = strings.Repeat("x", 5*mebibyte/4)
)

func TestAWorkerReadsOnlyTheLargeRunsThatItHasRoomFor(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"input", "signal", "journal"} {
		t.Run(part, func(t *testing.T) {
			small, large := atBothSizes(t, 2, func(r *rig.Rig, count int) int64 {
				gate := rig.NewGate()
				handler := bulky.Handle(func(ctx durable.Context, text string) (_ int, err error) {
					if part == "journal" {
						text, _ = durable.Step(ctx, "make", func(context.Context) (string, error) { return largeText, nil })
					}
					sent, _ := parcel.Receive(ctx, durable.Forever)
					return len(text + sent), durable.Do(ctx, "work", gate.Pass)
				})
				values := map[string]string{part: largeText}
				first := r.Worker(handler)
				var runs []*durable.Run[int]
				for i := range count {
					runs = append(runs, rig.Start(r, bulky, fmt.Sprint(i), values["input"]))
					r.Until(fmt.Sprint(i), durable.Waiting)
				}
				first.Stop(r.Ctx)
				for i := range count {
					require.NoError(r.T, parcel.Send(r.Ctx, r.Client(), fmt.Sprint(i), values["signal"]))
				}

				meter, option := metered(r)
				read := meter.during(func() {
					r.Node(durable.Config{MaxLoadedBytes: 3 * mebibyte, Workflows: []durable.Handler{handler, flow.Handle(double)}}, option)
					rig.Await(r, gate.Entered)
					rig.Await(r, gate.Entered)
					assert.Equal(r.T, 2, rig.Result(r, rig.Start(r, flow, "", 1)), "a small run doesn't wait")
				})
				gate.Open()
				for _, run := range runs {
					assert.Equal(r.T, len(largeText), rig.Result(r, run))
				}
				return read.received
			})
			assert.Less(t, large, small+mebibyte)
		})
	}
}

func TestLargeRunsThatAWorkerStartsItselfTakeTurnsToo(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		worker := r.Node(durable.Config{MaxLoadedBytes: mebibyte, Workflows: []durable.Handler{
			bulky.Handle(func(ctx durable.Context, text string) (int, error) {
				return len(text), durable.Do(ctx, "work", gate.Pass)
			}),
		}})
		for i := range 3 {
			_, err := bulky.Start(r.Ctx, worker.Client, fmt.Sprint(i), largeText)
			require.NoError(t, err)
		}
		rig.Await(r, gate.Entered)
		assert.Never(t, func() bool { return len(gate.Entered) > 0 }, 500*time.Millisecond, 10*time.Millisecond)

		// Those that wait for room are handed over like any other.
		gate.Open()
		worker.Stop(r.Ctx)
		r.Worker(bulky.Handle(func(ctx durable.Context, text string) (int, error) {
			return len(text), durable.Do(ctx, "work", gate.Pass)
		}))
		for i := range 3 {
			assert.JSONEq(t, fmt.Sprint(len(largeText)), string(r.Until(fmt.Sprint(i), durable.Completed).Result))
		}
	})
}

func TestAReaderHoldsFewOfAStreamsLargeItems(t *testing.T) {
	pages := durable.Stream[string]{Name: "pages"}
	small, large := atBothSizes(t, 4, func(r *rig.Rig, count int) (held int64) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			for range count {
				_ = pages.Append(ctx, largeText)
			}
			return 0, nil
		}))
		rig.Result(r, rig.Start(r, flow, "book", 0))
		meter, option := metered(r)
		read := 0
		for _, err := range pages.Read(r.Ctx, r.Node(durable.Config{}, option).Client, "book", 0) {
			require.NoError(r.T, err)
			held = max(held, meter.received.Load()-int64(read*len(largeText)))
			read++
		}
		assert.Equal(r.T, count, read)
		return held
	})
	assert.Less(t, large, small+mebibyte)
}

var hugeText = strings.Repeat("x", 6*mebibyte)

// crampedWorker has room for one run of hugeText, which waits at the gate.
func crampedWorker(r *rig.Rig, gate *rig.Gate, queue durable.Queue) {
	r.Node(durable.Config{MaxLoadedBytes: 8 * mebibyte, Queues: map[string]durable.Queue{"default": queue}, Workflows: []durable.Handler{
		flow.Handle(double),
		bulky.Handle(func(ctx durable.Context, text string) (int, error) {
			if text == "later" {
				text, _ = parcel.Receive(ctx, durable.Forever)
			}
			if len(text) < len(hugeText) {
				return len(text), nil
			}
			return len(text), durable.Do(ctx, "work", gate.Pass)
		}),
	}})
	r.T.Cleanup(gate.Open)
}

func isPutOff(r *rig.Rig, uid string) (putOff bool) {
	require.NoError(r.T, r.Pool.QueryRow(r.Ctx, `SELECT detail::text LIKE '%awaits_room%' FROM `+r.Schema+`.run WHERE uid = $1`, uid).Scan(&putOff))
	return putOff
}

func awaitsRoom(r *rig.Rig, uid string) {
	r.Eventually("it is put off", func() bool { return isPutOff(r, uid) })
}

func TestARunThatWaitsForRoomHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r, gate := rig.Postgres(t), rig.NewGate()
	crampedWorker(r, gate, durable.Queue{Slots: 2})
	begun := rig.Start(r, bulky, "begun", "later")
	r.Until("begun", durable.Waiting)
	rig.Start(r, bulky, "first", hugeText)
	rig.Await(r, gate.Entered)
	require.NoError(t, parcel.Send(r.Ctx, r.Client(), "begun", hugeText))
	awaitsRoom(r, "begun")
	for _, uid := range []string{"cancelled", "terminated"} {
		rig.Start(r, bulky, uid, hugeText)
		awaitsRoom(r, uid)
	}

	assert.Equal(t, 2, rig.Result(r, rig.Start(r, flow, "small", 1)))
	assert.Equal(t, len(largeText), rig.Result(r, rig.Start(r, bulky, "fits", largeText)))
	require.NoError(t, r.Client().Cancel(r.Ctx, "cancelled", ""))
	assert.Equal(t, durable.Cancelled, r.Describe("cancelled").Status, "it has never begun")
	require.NoError(t, r.Client().Terminate(r.Ctx, "terminated", ""))
	rig.Start(r, bulky, "late", hugeText, durable.Timeout(300*time.Millisecond))
	r.Until("late", durable.Cancelled)

	open := rig.NewGate()
	open.Open()
	crampedWorker(r, open, durable.Queue{Slots: 2})
	assert.Equal(t, len(hugeText), rig.Result(r, begun), "an idle worker takes it")
}

func TestARunThatWaitsForRoomOnAQueueWithLimitsKeepsItsPlaceAndUsesNoneOfTheRate(t *testing.T) {
	t.Parallel()
	r, gate := rig.Postgres(t), rig.NewGate()
	crampedWorker(r, gate, durable.Queue{Slots: 4, Limits: durable.Limits{PerKey: 1, Rate: 4, Period: time.Hour}})
	rig.Start(r, bulky, "first", hugeText)
	rig.Await(r, gate.Entered)
	large := rig.Start(r, bulky, "large", hugeText, durable.Key("shared"))
	behind := rig.Start(r, flow, "behind", 1, durable.Key("shared"))
	assert.Equal(t, 2, rig.Result(r, rig.Start(r, flow, "other", 1)))
	assert.Equal(t, durable.Queued, r.Describe("large").Status)
	assert.Equal(t, durable.Queued, r.Describe("behind").Status)
	gate.Open()
	assert.Equal(t, len(hugeText), rig.Result(r, large))
	assert.Equal(t, 2, rig.Result(r, behind))
}

func TestARehearsalReadsALargeBacklogOnlyIfThereIsRoom(t *testing.T) {
	t.Parallel()
	r, gate := rig.Postgres(t), rig.NewGate()
	t.Cleanup(gate.Open)
	const parcels = 12
	run := rig.Start(r, flow, "edited", 0)
	for range parcels {
		require.NoError(t, parcel.Send(r.Ctx, r.Client(), "edited", hugeText[:mebibyte/2]))
	}
	body := func(edited bool) durable.Handler {
		return flow.Handle(func(ctx durable.Context, round int) (read int, err error) {
			if round == 0 {
				return 0, flow.ContinueAsNew(1)
			}
			if edited {
				_ = durable.Do(ctx, "added", func(context.Context) error { return nil })
			}
			_ = durable.Do(ctx, "open", func(context.Context) error { return nil })
			for _, err = receivePing(ctx, 0); err == nil; read++ {
				_, err = parcel.Receive(ctx, 0)
			}
			return read - 1, nil
		})
	}
	first := r.Node(durable.Config{Version: "v1", Workflows: []durable.Handler{body(false)}})
	r.Until("edited", durable.Waiting)
	first.Stop(r.Ctx)
	meter, option := metered(r)
	r.Node(durable.Config{Version: "v2", MaxLoadedBytes: 8 * mebibyte, Workflows: []durable.Handler{body(true),
		bulky.Handle(func(ctx durable.Context, _ string) (int, error) { return 0, durable.Do(ctx, "work", gate.Pass) }),
	}}, option)
	rig.Start(r, bulky, "first", hugeText)
	rig.Await(r, gate.Entered)
	read := meter.during(func() {
		sendAll(r, ping, "edited", 1)
		r.Eventually("it is put off, or ends", func() bool { return isPutOff(r, "edited") || r.Describe("edited").Status == durable.Completed })
	})
	assert.Less(t, read.received, int64(mebibyte))
	gate.Open()
	assert.Equal(t, parcels, rig.Result(r, run))
}
