package durabletest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

const day = 24 * time.Hour

var (
	flow  = durable.Workflow[int, int]{Name: "Flow"}
	child = durable.Workflow[int, int]{Name: "Child"}
	ping  = durable.Signal[int]{Name: "ping"}
)

func only(body func(durable.Context, int) (int, error)) durable.Config {
	double := child.Handle(func(ctx durable.Context, n int) (int, error) { return durable.Step(ctx, "double", give(2*n)) })
	return durable.Config{Workflows: []durable.Handler{flow.Handle(body), double}}
}

func give[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func start(t *testing.T, env *durabletest.Env, options ...durable.Option) *durable.Run[int] {
	run, err := flow.Start(env.Ctx, env.Client, "run", 0, options...)
	require.NoError(t, err)
	return run
}

func result(t *testing.T, env *durabletest.Env, run *durable.Run[int]) int {
	n, err := run.Result(env.Ctx)
	require.NoError(t, err)
	return n
}

func TestTheClockJumpsToExactlyWhenASleepEnds(t *testing.T) {
	t.Parallel()
	for _, sleep := range []time.Duration{time.Millisecond, time.Hour, 30 * day, 59 * day, 61 * day, 3650 * day} {
		durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) { return 1, durable.Sleep(ctx, sleep) }),
			func(t *testing.T, env *durabletest.Env) {
				began := time.Now()
				assert.Equal(t, 1, result(t, env, start(t, env)))
				assert.Equal(t, sleep, time.Since(began))
			})
	}
}

func TestASignalCanBeSentAtAChosenTime(t *testing.T) {
	t.Parallel()
	config := only(func(ctx durable.Context, _ int) (int, error) { return ping.Receive(ctx, 3*day) })
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		run := start(t, env)
		env.Advance(3*day - time.Second)
		require.NoError(t, ping.Send(env.Ctx, env.Client, "run", 7))
		assert.Equal(t, 7, result(t, env, run))
	})
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		run := start(t, env)
		env.Advance(3 * day)
		require.ErrorIs(t, ping.Send(env.Ctx, env.Client, "run", 7), durable.ErrEnded)
		_, err := run.Result(env.Ctx)
		assert.ErrorIs(t, err, durable.ErrTimeout)
	})
}

func TestWaitingForAStuckRunFailsInsteadOfHanging(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) { return ping.Receive(ctx, durable.Forever) }),
		func(t *testing.T, env *durabletest.Env) {
			_, err := start(t, env).Result(env.Ctx)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
}

func TestStubsReplaceStepsAndAreRetried(t *testing.T) {
	t.Parallel()
	unwanted := func(context.Context) (int, error) { return 0, durable.Refuse(errors.New("the real step ran")) }
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
		a, errA := durable.Step(ctx, "fixed", unwanted)
		b, errB := durable.Step(ctx, "flaky", unwanted, durable.Retry(durable.RetryPolicy{Delay: time.Hour}))
		c, errC := durable.TxStep(ctx, "write", func(ctx context.Context, _ pgx.Tx) (int, error) { return unwanted(ctx) })
		d, errD := durable.Step(ctx, "real", give(1000))
		e, errE := durable.SQLStep(ctx, "sql", func(ctx context.Context, _ *sql.Tx) (int, error) { return unwanted(ctx) })
		return a + b + c + d + e, errors.Join(errA, errB, errC, errD, errE)
	}), func(t *testing.T, env *durabletest.Env) {
		env.Stub("fixed", 1, nil)
		env.Stub("write", 100, nil)
		env.Stub("sql", 10000, nil)
		durabletest.StubFunc(env, "flaky", func(ctx context.Context) (int, error) {
			if durable.StepAttempt(ctx) < 3 {
				return 0, errors.New("not yet")
			}
			return 10, nil
		})
		assert.Equal(t, 11111, result(t, env, start(t, env)))
		assert.Equal(t, []int{1, 3, 1, 1}, []int{env.Calls("fixed"), env.Calls("flaky"), env.Calls("write"), env.Calls("real")})
	})
}

func TestEveryWaitUnwindsTheFunction(t *testing.T) {
	t.Parallel()
	var deferred atomic.Int32
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
		defer deferred.Add(1)
		return 0, errors.Join(durable.Sleep(ctx, day), durable.Sleep(ctx, day))
	}), func(t *testing.T, env *durabletest.Env) {
		result(t, env, start(t, env))
		assert.EqualValues(t, 3, deferred.Load())
	})
}

func TestAWorkerCrashesOnBothSidesOfEachStep(t *testing.T) {
	t.Parallel()
	var outcomes []string
	durabletest.RunWithCrashes(t, only(func(ctx durable.Context, _ int) (int, error) {
		if _, err := durable.Step(ctx, "reserve", give(1)); err != nil {
			return 0, err
		}
		return durable.Step(ctx, "pay", give(2), durable.AtMostOnce())
	}), func(t *testing.T, env *durabletest.Env) {
		_, err := start(t, env).Result(env.Ctx)
		assert.Equal(t, len(env.MayHaveRun()) > 0, errors.Is(err, durable.ErrMayHaveRun))
		outcomes = append(outcomes, fmt.Sprint(env.Calls("reserve"), env.Calls("pay"), env.MayHaveRun()))
	})
	assert.Equal(t, []string{
		"1 1 []", // No crash.
		"2 1 []", "1 1 []", "1 0 [pay]", "1 1 [pay]", "1 1 []",
	}, outcomes)
}

func TestAWorkflowThatUsesEverythingSurvivesEveryCrash(t *testing.T) {
	t.Parallel()
	progress := durable.Stream[int]{Name: "progress"}
	config := only(func(ctx durable.Context, round int) (int, error) {
		if round == 0 {
			return 0, errors.Join(durable.Sleep(ctx, day), flow.ContinueAsNew(1))
		}
		loser := durable.Go(ctx, "loser", func(ctx durable.Context) (int, error) {
			_, err := durable.Step(ctx, "early", give(0))
			return 0, errors.Join(err, durable.Sleep(ctx, 300*day))
		})
		doubled, err := durable.Map(ctx, "each", []int{1, 2, 3}, 2, func(ctx durable.Context, n int) (int, error) {
			doubled, err := child.Call(ctx, "", n)
			return doubled, errors.Join(err, progress.Append(ctx, n))
		})
		if err != nil || !ctx.Patched("always") || ctx.Now().Before(ctx.StartedAt()) || ctx.Random().IntN(10) > 9 {
			return 0, err
		}
		var n int
		_, err = durable.Race(ctx, "answer", loser, ping.Into(&n), durable.After(30*day))
		return n + doubled[0] + doubled[1] + doubled[2], err
	})
	config.Queues = map[string]durable.Queue{"default": {Slots: 1, Limits: durable.Limits{Concurrency: 1}}}
	passes := 0
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		passes++
		began, run := time.Now(), start(t, env)
		env.Advance(2 * day)
		require.NoError(t, ping.Send(env.Ctx, env.Client, "run", 100))
		assert.Equal(t, 112, result(t, env, run))
		assert.Less(t, time.Since(began), 2*day+time.Second, "something waited for a poll")
		var items []int
		for item, err := range progress.Read(env.Ctx, env.Client, "run", 0) {
			require.NoError(t, err)
			items = append(items, item.Value)
		}
		assert.ElementsMatch(t, []int{1, 2, 3}, items)
	})
	assert.Greater(t, passes, 20)
}

// faultyWorkflows each break the one rule, in a way that the report must name.
var faultyWorkflows = map[string]struct {
	report string
	body   func(durable.Context, int) (int, error)
}{
	"clock": {"it had completed with 946684800, and now has completed with", func(durable.Context, int) (int, error) {
		return int(time.Now().Unix()), nil
	}},
	"global": {`recorded:    step "first"`, func(ctx durable.Context, _ int) (int, error) {
		name := "later"
		firstTime.Do(func() { name = "first" })
		return durable.Step(ctx, name, give(1))
	}},
	"variable set in a step": {"it had completed with 1, and now has completed with 0", func(ctx durable.Context, _ int) (n int, _ error) {
		err := durable.Do(ctx, "load", func(context.Context) error { n = 1; return nil })
		return n, err
	}},
}

var firstTime sync.Once

func TestNonDeterminismFailsTheTest(t *testing.T) {
	const variable = "DURABLETEST_FAULT"
	t.Parallel()
	if name := os.Getenv(variable); name != "" {
		durabletest.RunWithCrashes(t, only(faultyWorkflows[name].body), func(t *testing.T, env *durabletest.Env) {
			result(t, env, start(t, env))
		})
		return
	}
	for name, fault := range faultyWorkflows {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+name)
		output, err := cmd.CombinedOutput()
		require.Error(t, err, name)
		assert.Contains(t, string(output), "a workflow is not deterministic")
		assert.Contains(t, string(output), fault.report)
	}
}

func TestRunsThatEndBadlyOrNotAtAllAreNoFalseAlarm(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, only(func(ctx durable.Context, way int) (int, error) {
		switch way {
		case 0:
			panic("boom")
		case 1:
			return 0, errors.Join(ctx.Settle(), durable.EndCancelled("enough"))
		case 2:
			return 0, durable.Do(ctx, "endless", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		}
		err := durable.Sleep(ctx, day)
		return 0, errors.Join(err, durable.Do(ctx.WithoutCancel(), "clean up", func(context.Context) error { return nil }))
	}), func(t *testing.T, env *durabletest.Env) {
		for way, timeout := range []time.Duration{0, 0, 0, 0, time.Minute} {
			_, err := flow.Start(env.Ctx, env.Client, fmt.Sprint(way), way, durable.Timeout(timeout))
			require.NoError(t, err)
		}
		env.Advance(time.Hour)
		for way, want := range []durable.Status{durable.Waiting, durable.Cancelled, durable.Running, durable.Waiting, durable.Cancelled} {
			run, err := env.Client.Describe(env.Ctx, fmt.Sprint(way))
			require.NoError(t, err)
			assert.Equal(t, want, run.Status)
			assert.Equal(t, way == 0, run.Stalled != nil)
		}
	})
}
