package conformance

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var hourly = durable.Retry(durable.RetryPolicy{Delay: time.Hour, MaxDelay: time.Hour})

func justStep(fn func(context.Context) error, options ...durable.Option) durable.Handler {
	return flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Do(ctx, "step", fn, options...) })
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAStepEndsWhenItsTimeoutsAndItsErrorsSay(t *testing.T) {
	t.Parallel()
	asking := func(delays ...time.Duration) func(context.Context) error {
		return func(ctx context.Context) error {
			if n := durable.StepAttempt(ctx); n <= len(delays) {
				return fmt.Errorf("asking: %w", durable.RetryAfter(errDeclined, delays[n-1]))
			}
			return durable.RetryAfter(nil, time.Hour)
		}
	}
	saving := func(value any) func(context.Context) error {
		return func(ctx context.Context) error {
			for i := 0; i < 3 && ctx.Err() == nil; i++ {
				time.Sleep(20 * time.Second)
				_ = durable.Progress[any]{}.Save(ctx, value)
			}
			return hang(ctx)
		}
	}
	total, progress := durable.TotalTimeout(150*time.Minute), durable.ProgressTimeout(50*time.Second)
	type options = []durable.Option
	for name, c := range map[string]struct {
		fn      func(context.Context) error
		options options
		took    time.Duration
		calls   int
		code    error
		says    string
	}{
		"no room for another try": {asking(0, 0, 0, 0), options{hourly, total}, 2 * time.Hour, 3, durable.ErrTimeout, "2h30m0s in all: asking"},
		"out of time in flight":   {hang, options{hourly, total, durable.Timeout(time.Hour)}, 150 * time.Minute, 2, durable.ErrTimeout, "in all"},
		"out of attempts first":   {asking(0), options{total}, 0, 1, errDeclined, ""},
		"asked delays":            {asking(5*time.Hour, -1, time.Second), options{hourly}, 6*time.Hour + time.Second, 4, nil, ""},
		"asked for too long":      {asking(1<<63 - 1), options{hourly, total}, 0, 1, durable.ErrTimeout, "in all"},
		"asked with no policy":    {asking(time.Second), nil, 0, 1, errDeclined, ""},
		"asked and refused":       {func(ctx context.Context) error { return durable.Refuse(asking(1)(ctx)) }, options{hourly}, 0, 1, errDeclined, ""},
		"progress that stops":     {saving(1), options{progress}, 110 * time.Second, 1, durable.ErrTimeout, "no progress for 50s"},
		"saves that fail":         {saving(func() {}), options{progress}, time.Minute, 1, durable.ErrTimeout, "no progress"},
		"negative total":          {hang, options{durable.TotalTimeout(-1)}, 0, 0, durable.ErrInvalid, "negative"},
		"negative progress":       {hang, options{durable.ProgressTimeout(-1)}, 0, 0, durable.ErrInvalid, "negative"},
		"total and at most once":  {hang, options{total, durable.AtMostOnce()}, 0, 0, durable.ErrInvalid, "at most once"},
	} {
		t.Run(name, func(t *testing.T) {
			durabletest.Run(t, handlers(justStep(c.fn, c.options...)), func(t *testing.T, env *durabletest.Env) {
				began := time.Now()
				run, err := flow.Start(env.Ctx, env.Client, "", 0)
				require.NoError(t, err)
				_, err = run.Result(env.Ctx)
				assert.ErrorIs(t, err, c.code)
				assert.Contains(t, fmt.Sprint(err), c.says)
				assert.Equal(t, c.took, time.Since(began))
				assert.Equal(t, c.calls, env.Calls("step"))
			})
		})
	}
}

func TestAStepsTimesHoldThroughACrashAnywhere(t *testing.T) {
	t.Parallel()
	durabletest.RunWithCrashes(t, handlers(justStep(hang, hourly, durable.TotalTimeout(10*time.Hour))), func(t *testing.T, env *durabletest.Env) {
		durabletest.StubFunc(env, "step", func(ctx context.Context) (struct{}, error) {
			if durable.StepAttempt(ctx) == 1 {
				return struct{}{}, durable.RetryAfter(errDeclined, 7*time.Hour)
			}
			assert.False(t, time.Now().Before(newYear(2000).Add(7*time.Hour)))
			return struct{}{}, hang(ctx)
		})
		run, err := flow.Start(env.Ctx, env.Client, "", 0)
		require.NoError(t, err)
		_, err = run.Result(env.Ctx)
		assert.ErrorIs(t, err, durable.ErrTimeout)
		assert.WithinDuration(t, newYear(2000).Add(10*time.Hour), time.Now(), time.Minute)
	})
}

func TestAnUnfinishedStepGetsItsTotalTimeAnewInARetryAndAFork(t *testing.T) {
	t.Parallel()
	for _, repair := range []string{"retry", "fork"} {
		t.Run(repair, func(t *testing.T) {
			var mended atomic.Bool
			handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				long := durable.GoStep(ctx, "long", func(ctx context.Context) (int, error) {
					if !mended.Load() {
						return 0, hang(ctx)
					}
					return 1, nil
				}, durable.TotalTimeout(time.Hour))
				if err := durable.Sleep(ctx, time.Minute); err != nil {
					return 0, err
				}
				if err := durable.Do(ctx, "short", func(ctx context.Context) error {
					if !mended.Load() {
						return hang(ctx)
					}
					return nil
				}, durable.TotalTimeout(time.Minute)); err != nil {
					return 0, err
				}
				return long.Wait(ctx)
			})
			durabletest.Run(t, handlers(handler), func(t *testing.T, env *durabletest.Env) {
				run, err := flow.Start(env.Ctx, env.Client, "run", 0)
				require.NoError(t, err)
				_, err = run.Result(env.Ctx)
				require.ErrorIs(t, err, durable.ErrTimeout)
				env.Advance(24 * time.Hour)
				if mended.Store(true); repair == "retry" {
					err = env.Client.Retry(env.Ctx, "run")
				} else {
					_, err = env.Client.Fork(env.Ctx, "run", "short", "fork")
					run = flow.Run(env.Client, "fork")
				}
				require.NoError(t, err)
				_, err = run.Result(env.Ctx)
				assert.NoError(t, err)
			})
		})
	}
}

func TestAStepsTotalTimeOutlivesItsWorker(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		worker, run := r.Worker(justStep(gate.Pass, durable.TotalTimeout(time.Hour))), rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		assert.Equal(t, durable.Running, r.Describe("run").Steps[0].Status)
		worker.Crash()
		time.Sleep(50 * time.Millisecond)
		// The new code's bound has passed only if it counts from the first worker's attempt.
		r.Worker(justStep(func(context.Context) error { return nil }, durable.TotalTimeout(50*time.Millisecond)))
		rig.Failure(r, run, durable.ErrTimeout)
	})
}

func TestAnAskedDelayIsStoredWithItsFailure(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		codec, err := durable.NewAESCodec(make([]byte, 32))
		require.NoError(t, err)
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			step := durable.GoStep(ctx, "step", func(context.Context) (int, error) { return 0, durable.RetryAfter(errDeclined, 48*time.Hour) }, hourly)
			if _, err := ping.Receive(ctx, durable.Forever); err != nil {
				return 0, err
			}
			return step.Wait(ctx)
		}))
		config.Codec = codec
		worker := r.Node(config, rig.NoCache)
		rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		send(r, "run", 1) // Has it replayed from the store.
		r.Until("run", durable.Waiting)
		run, err := worker.Describe(r.Ctx, "run")
		require.NoError(t, err)
		require.Len(t, run.Conditions, 2)
		step := run.Steps[0]
		assert.WithinDuration(t, step.UpdatedAt.Add(48*time.Hour), run.Conditions[1].Until, time.Millisecond)
		assert.Nil(t, step.Result)
		assert.ErrorIs(t, step.Error, errDeclined)
	})
}

func TestASlowSaveIsNoLackOfProgress(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const patience = time.Second
		var attempt atomic.Pointer[context.Context]
		worker := r.Worker(justStep(func(ctx context.Context) error {
			attempt.Store(&ctx)
			if err := (durable.Progress[int]{}).Save(ctx, 1); err != nil {
				return err
			}
			return hang(ctx)
		}, durable.ProgressTimeout(patience)))
		worker.After(func(batches []*store.Batch) error {
			if len(batches[len(batches)-1].Publications) > 0 {
				time.Sleep(patience * 3 / 2)
				assert.NoError(t, (*attempt.Load()).Err())
			}
			return nil
		})
		rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrTimeout)
	})
}

func TestATransactionalStepThatTimesOutInAQueryFailsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]func(time.Duration) durable.Option{
		"attempt": durable.Timeout, "total": durable.TotalTimeout, "progress": durable.ProgressTimeout,
	} {
		t.Run(name, func(t *testing.T) {
			r := withLedger(t)
			r.Worker(post(r, func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "SELECT pg_sleep(60)")
				return err
			}, timeout(300*time.Millisecond)))
			rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrTimeout)
			assert.Zero(t, count(r, "durable.ledger"))
		})
	}
}
