package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestParallelStepsReplayedUnderShuffledTimingEachGetTheirOwnResult(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		jitter := func() { time.Sleep(rand.N(5 * time.Millisecond)) }
		r.Node(handlers(flow.Handle(func(ctx durable.Context, replays int) (int, error) {
			tally.Add("executions")
			var futures []*durable.Future[int]
			for i := range 20 {
				// One name for all, so that only their branches tell them apart.
				futures = append(futures, durable.Go(ctx, "part", func(ctx durable.Context) (int, error) {
					jitter()
					return durable.Step(ctx, "work", func(context.Context) (int, error) { jitter(); tally.Add("steps"); return i, nil })
				}))
			}
			results, err := durable.All(ctx, futures...)
			assert.Equal(t, upTo(20), results)
			for range replays {
				_, _ = receivePing(ctx, 0)
			}
			return len(results), err
		})), rig.NoCache)
		run := rig.Start(r, flow, "run", 5)
		for range 5 {
			r.Eventually("it waits for a ping", func() bool { return r.Describe("run").Status == durable.Waiting })
			send(r, "run", 0)
		}
		assert.Equal(t, 20, rig.Result(r, run))
		assert.Equal(t, map[string]int{"executions": 6, "steps": 20}, tally.All())
	})
}

func TestARaceOfSignalsAndATimerKeepsItsWinnerAndLeavesNoWaitBehind(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		yes, no := durable.Signal[string]{Name: "yes"}, durable.Signal[string]{Name: "no"}
		race := durable.Workflow[time.Duration, string]{Name: "Race"}
		r.Node(handlers(race.Handle(func(ctx durable.Context, patience time.Duration) (string, error) {
			var answer string
			winner, raceErr := durable.Race(ctx, "decision", yes.Into(&answer), no.Into(&answer), durable.After(patience))
			_, pingErr := receivePing(ctx, 0)
			loser, err := yes.Receive(ctx, durable.Forever)
			return fmt.Sprintf("%d %q, then %s", winner, answer, loser), errors.Join(raceErr, pingErr, err)
		})), rig.NoCache)
		finish := func(run *durable.Run[string]) string {
			var waiting *durable.Description
			r.Eventually("the race is over", func() bool { waiting = r.Describe(run.UID); return len(waiting.WaitingOn) == 1 })
			assert.Equal(t, []string{"signal:ping"}, waiting.WaitingOn)
			assert.Zero(t, waiting.WakeAt)
			require.NoError(t, yes.Send(r.Ctx, r.Client(), run.UID, "late"))
			send(r, run.UID, 0)
			return rig.Result(r, run)
		}
		run := rig.Start(r, race, "signalled", time.Hour)
		assert.Equal(t, []string{"signal:no", "signal:yes"}, r.Until("signalled", durable.Waiting).WaitingOn)
		require.NoError(t, no.Send(r.Ctx, r.Client(), "signalled", "never"))
		assert.Equal(t, `1 "never", then late`, finish(run))
		assert.Equal(t, `2 "", then late`, finish(rig.Start(r, race, "timed out", time.Millisecond)))
	})
}

func TestARaceOfFuturesReplaysItsWinnerAndEndsALoserWithTheRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		slow, endless, interrupted := rig.NewGate(), rig.NewGate(), make(chan error, 1)
		r.Node(handlers(child.Handle(echo), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			step := durable.GoStep(ctx, "slow", func(ctx context.Context) (int, error) { return 1, slow.Pass(ctx) })
			quick, err := child.Child(ctx, "quick", 20)
			if err != nil {
				return 0, err
			}
			winner, _ := durable.Race(ctx, "first", step, quick)
			slow.Open()
			results, err := durable.All(ctx, step, quick)
			_, _ = receivePing(ctx, 0) // On replay both have finished before the race.
			durable.GoStep(ctx, "endless", func(ctx context.Context) (int, error) { interrupted <- endless.Pass(ctx); return 0, nil })
			<-endless.Entered
			return 100*winner + results[0] + results[1], err
		})), rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		send(r, "run", 0)
		assert.Equal(t, 121, rig.Result(r, run))
		assert.ErrorIs(t, rig.Await(r, interrupted), durable.ErrInterrupted)
	})
}

func TestMapIsBoundedAndOneFailureStopsNoOtherItem(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate, inside := rig.NewGate(), newGauge()
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "none", upTo(1), 0, echo)
			assert.ErrorIs(t, err, durable.ErrInvalid)
			results, err := durable.Map(ctx, "each", upTo(40), 4, func(ctx durable.Context, i int) (int, error) {
				return durable.Step(ctx, "work", func(ctx context.Context) (int, error) {
					defer inside.enter("")()
					if i == 7 {
						return -1, errDeclined
					}
					return i, gate.Pass(ctx)
				})
			})
			want := upTo(40)
			want[7] = 0
			assert.Equal(t, want, results)
			return 0, err
		}))
		run := rig.Start(r, flow, "", 0)
		for range 4 {
			rig.Await(r, gate.Entered)
		}
		gate.Open()
		assert.Equal(t, "work", rig.Failure(r, run, errDeclined).Step)
		assert.Equal(t, 4, inside.highest(""))
	})
}

func TestMapGoesOnAfterACrashWithoutRepeatingFinishedItems(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			results, err := durable.Map(ctx, "each", upTo(30), 3, func(ctx durable.Context, i int) (int, error) {
				return durable.Step(ctx, "work", func(ctx context.Context) (int, error) {
					if i >= 10 {
						return i, gate.Pass(ctx)
					}
					tally.Add("early")
					return i, nil
				})
			})
			assert.Equal(t, upTo(30), results)
			return 0, err
		})
		worker, run := r.Worker(handler), rig.Start(r, flow, "", 0)
		for range 3 {
			rig.Await(r, gate.Entered)
		}
		worker.Crash()
		gate.Open()
		r.Worker(handler)
		rig.Result(r, run)
		assert.Equal(t, 10, tally.Get("early"))
	})
}

func TestACancelReachesEveryBranch(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "each", upTo(6), 3, func(ctx durable.Context, _ int) (int, error) {
				assert.ErrorIs(t, durable.Sleep(ctx, time.Hour), durable.ErrCancelled)
				return durable.Step(ctx.WithoutCancel(), "clean up", tally.Step("clean up"))
			})
			return 0, err
		}))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		rig.Failure(r, run, durable.ErrCancelled)
		assert.Equal(t, 6, tally.Get("clean up"))
	})
}
