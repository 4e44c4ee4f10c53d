package durabletest_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestALockHoldsThroughACrashAtEachBoundary(t *testing.T) {
	var balance atomic.Int64
	config := only(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Lock{Name: "account"}.Hold(ctx, "", 10*day, func(ctx durable.Context) error {
			before, err := durable.Step(ctx, "read", func(context.Context) (int64, error) { return balance.Load(), nil })
			return errors.Join(err, durable.Sleep(ctx, day), durable.Do(ctx, "write", func(context.Context) error { balance.Store(before + 1); return nil }))
		})
	})
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		balance.Store(0)
		var runs []*durable.Run[int]
		for i := range 3 {
			run, err := flow.Start(env.Ctx, env.Client, fmt.Sprint(i), 0)
			require.NoError(t, err)
			runs = append(runs, run)
			env.Advance(time.Minute)
		}
		for _, run := range runs {
			result(t, env, run)
		}
		assert.EqualValues(t, 3, balance.Load())
	})
}

func TestTurnsAndRatesFollowTheTestsClock(t *testing.T) {
	hourOfStart := only(func(ctx durable.Context, _ int) (int, error) {
		return int(ctx.Now().Sub(ctx.StartedAt()).Hours()), durable.Sleep(ctx, time.Hour)
	})
	durabletest.Run(t, hourOfStart, func(t *testing.T, env *durabletest.Env) {
		var runs []*durable.Run[int]
		for range 5 {
			run, err := flow.Start(env.Ctx, env.Client, "", 0, durable.Throttle("k", 2, day), durable.OneAtATime("k", durable.OverlapWait))
			require.NoError(t, err)
			runs = append(runs, run)
		}
		for i, hour := range []int{0, 1, 24, 25, 48} {
			assert.Equal(t, hour, result(t, env, runs[i]))
		}
	})
}
