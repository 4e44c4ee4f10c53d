package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestADeadlineEndsARunWhereverItIs(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		way := durable.Workflow[string, int]{Name: "Way", AlwaysRuns: true}
		r.Worker(way.Handle(func(ctx durable.Context, way string) (_ int, err error) {
			switch way {
			case "step":
				err = durable.Do(ctx, "endless", rig.NewGate().Pass)
			case "sleep":
				err = durable.Sleep(ctx, time.Hour)
			case "rounds":
				if err = durable.Sleep(ctx, 20*time.Millisecond); err == nil {
					return 0, durable.Workflow[string, int]{}.ContinueAsNew(way)
				}
			}
			assert.ErrorIs(t, err, durable.ErrDeadline)
			return durable.Step(ctx.WithoutCancel(), "clean up", tally.Step(way))
		}))
		limit := durable.Timeout(200 * time.Millisecond)
		unserved := rig.Start(r, flow, "", 0, limit)
		for _, name := range []string{"step", "sleep", "rounds"} {
			rig.Failure(r, rig.Start(r, way, name, name, limit), durable.ErrDeadline)
			assert.Equal(t, durable.Cancelled, r.Describe(name).Status)
		}
		rig.Failure(r, unserved, durable.ErrDeadline)
		assert.Equal(t, []int{1, 1}, []int{tally.Get("step"), tally.Get("sleep")})
	})
}

func TestContinuingAsNewLosesNoSignalAndKeepsTheirOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const signals = 60
		collect := durable.Workflow[[]int, []int]{Name: "Collect"}
		handler := collect.Handle(func(ctx durable.Context, got []int) ([]int, error) {
			for ctx.HistoryLength() < 3 {
				n, err := receivePing(ctx, 0)
				if got = append(got, n); err != nil || len(got) == signals {
					return got, err
				}
			}
			return nil, collect.ContinueAsNew(got)
		})
		run := rig.Start(r, collect, "run", nil)
		for i := range signals {
			if i == signals/3 { // Those before are buffered, and those after race the rounds.
				r.Worker(handler)
				r.Node(handlers(handler), rig.NoCache)
			}
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", i, durable.IdempotencyKey(fmt.Sprint(i))))
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", -1, durable.IdempotencyKey("0")))
		}
		assert.Equal(t, upTo(signals), rig.Result(r, run))
		ended := r.Describe("run")
		assert.Equal(t, signals/3-1, ended.Round)
		assert.Len(t, ended.Steps, 3)
	})
}

func TestEachRoundHasItsOwnStepKeysAndProgress(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var keys rig.Tally
		var progress durable.Progress[int]
		r.Worker(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			saved, err := durable.Step(ctx, "work", func(ctx context.Context) (int, error) {
				keys.Add(durable.StepKey(ctx))
				saved, err := progress.Load(ctx)
				return saved, errors.Join(err, progress.Save(ctx, 9))
			})
			if err != nil || round == 2 {
				return saved, err
			}
			return 0, flow.ContinueAsNew(round + 1)
		}))
		assert.Zero(t, rig.Result(r, rig.Start(r, flow, "", 0)))
		assert.Len(t, keys.All(), 3)
	})
}

// lines counts a logger's messages.
type lines struct{ *rig.Tally }

func (l lines) Write(line []byte) (int, error) { l.Add(string(line)); return len(line), nil }

func TestTimeRandomValuesAndLogsAreSafeToReplay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var seen, logged rig.Tally
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			ctx.Logger().Info("before")
			first, random := ctx.Now(), ctx.Random()
			seen.Add(fmt.Sprint(first, random.Uint64(), random.Uint64(), ctx.Random().Uint64()))
			_, err := receivePing(ctx, 0)
			ctx.Logger().WithGroup("g").With("n", 1).Info("after")
			assert.True(t, ctx.Now().After(first))
			return 0, err
		}))
		config.Logger = slog.New(slog.NewTextHandler(lines{&logged}, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}))
		r.Node(config, rig.NoCache)
		for _, uid := range []string{"a", "b"} {
			run := rig.Start(r, flow, uid, 0)
			r.Until(uid, durable.Waiting)
			send(r, uid, 0)
			rig.Result(r, run)
			assert.Equal(t, 1, logged.Get("level=INFO msg=before workflow=Flow uid="+uid+"\n"))
			assert.Equal(t, 1, logged.Get("level=INFO msg=after workflow=Flow uid="+uid+" g.n=1\n"))
		}
		assert.Len(t, seen.All(), 2, "each run has values of its own")
		for _, executions := range seen.All() {
			assert.Equal(t, 2, executions)
		}
	})
}

func TestAPatchAppliesOnlyToRunsThatHadNotPassedIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		version := func(name string, price func(durable.Context) int) *rig.Node {
			return r.Node(durable.Config{Version: name, Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				_, _ = receivePing(ctx, 0)
				before := price(ctx)
				_, _ = durable.Step(ctx, "quote", give(before))
				_, err := receivePing(ctx, 0)
				return 10*before + price(ctx), err
			})}}, rig.NoCache)
		}
		old := version("v1", func(durable.Context) int { return 1 })
		passed, short := rig.Start(r, flow, "passed", 0), rig.Start(r, flow, "short", 0)
		send(r, "passed", 0)
		r.Eventually("it has quoted", func() bool { return len(r.Describe("passed").Steps) == 2 })
		r.Until("short", durable.Waiting)
		old.Stop(r.Ctx)

		version("v2", func(ctx durable.Context) int {
			if ctx.Patched("new price") {
				return 2
			}
			return 1
		})
		send(r, "short", 0)
		r.Until("short", durable.Waiting)
		send(r, "short", 0)
		send(r, "passed", 0)
		assert.Equal(t, 11, rig.Result(r, passed))
		assert.Equal(t, 22, rig.Result(r, short))
	})
}

func TestProgressSurvivesARetryAndACrash(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var progress durable.Progress[int]
		gate, resumedAt := rig.NewGate(), make(chan int, 4)
		work := func(ctx context.Context) error {
			done, err := progress.Load(ctx)
			resumedAt <- done
			switch err = errors.Join(err, progress.Save(ctx, done+5), progress.Save(ctx, done+10)); {
			case err == nil && done == 0:
				return errDeclined
			case err == nil && done == 10:
				return gate.Pass(ctx)
			}
			return err
		}
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := durable.Do(ctx, "copy", work, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
			assert.ErrorIs(t, durable.Do(ctx, "copy", work), errDeclined, "the next step of that name starts afresh")
			return 0, err
		})
		worker, run := r.Worker(handler), rig.Start(r, flow, "", 0)
		rig.Await(r, gate.Entered)
		worker.Crash()
		r.Worker(handler)
		rig.Result(r, run)
		for _, want := range []int{0, 10, 20, 0} {
			assert.Equal(t, want, rig.Await(r, resumedAt))
		}
		assert.ErrorIs(t, progress.Save(r.Ctx, 1), durable.ErrMisuse)
	})
}
