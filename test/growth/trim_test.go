package growth

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestARunThatTrimsItsStreamStoresNoMoreForLivingLonger(t *testing.T) {
	small, large := atBothSizes(t, 4, func(r *rig.Rig, rounds int) (stored int) {
		r.Worker(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == rounds {
				return 0, nil
			}
			_ = log.Append(ctx, 1, 2, 3)
			_ = log.Trim(ctx, 5)
			return 0, flow.ContinueAsNew(round + 1)
		}))
		rig.Result(r, rig.Start(r, flow, "", 0))
		require.NoError(r.T, r.Pool.QueryRow(r.Ctx, "SELECT count(*) FROM "+r.Schema+".post").Scan(&stored))
		return stored
	})
	assert.Equal(t, small, large)
}

func TestAReaderIsToldOfTheTrimmedItemsThatItHasNotRead(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		other := durable.Stream[int]{Name: "other"}
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, log.Trim(ctx, -1), durable.ErrInvalid)
			_ = log.Trim(ctx, 0)
			_ = log.Append(ctx, 10, 20) // Offsets 1 and 2.
			_ = other.Append(ctx, 30)
			_ = log.Append(ctx, 40, 50)
			for _, keep := range []int{4, 2, 3, 0} {
				_ = log.Trim(ctx, keep)
				_, _ = receivePing(ctx, 0)
			}
			return 0, log.Append(ctx, 60)
		})}}, rig.NoCache)
		run := rig.Start(r, flow, "logger", 0)
		expect := func(stream durable.Stream[int], after, trimmedThrough int, want ...int) {
			t.Helper()
			var got []int
			told := 0
			for item, err := range stream.Read(r.Ctx, r.Client(), "logger", after) {
				if err != nil {
					require.ErrorIs(t, err, durable.ErrTrimmed)
					told = item.Offset
				} else {
					got = append(got, item.Value)
				}
			}
			assert.Equal(t, want, got)
			assert.Equal(t, trimmedThrough, told)
		}
		next := func() {
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "logger", 0))
			r.Until("logger", durable.Waiting)
		}
		r.Until("logger", durable.Waiting)
		expect(log, 0, 0, 10, 20, 40, 50)
		for range 2 {
			next()
			expect(log, 0, 2)
			expect(log, 1, 2)
			expect(log, 2, 0, 40, 50)
		}
		next()
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "logger", 0))
		rig.Result(r, run)
		expect(log, 4, 5)
		expect(log, 5, 0, 60)
		expect(other, 0, 0, 30)
	})
}
