package conformance

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func gated(gate *rig.Gate, options ...durable.Option) durable.Handler {
	return flow.Handle(func(ctx durable.Context, n int) (int, error) {
		return n, durable.Do(ctx, "gated", gate.Pass, options...)
	})
}

func TestASilentWorkersRunsAreRecoveredAndItsHeartbeatRemoved(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		config := durable.Config{Workflows: []durable.Handler{gated(gate)}, Heartbeat: 100 * time.Millisecond, DeadAfter: time.Second}
		silent := r.Node(config)
		run := rig.Start(r, flow, "run", 7)
		rig.Await(r, gate.Entered)
		silent.CutOff(true)
		heir := r.Node(config)
		rig.Await(r, gate.Entered)
		assert.Equal(t, heir.ID, r.Describe("run").Executor)
		assert.Error(t, silent.Health(r.Ctx).Worker)
		fleet, err := heir.Runner().ReadFleet(r.Ctx)
		require.NoError(t, err)
		assert.Len(t, fleet.Executors, 1)
		gate.Open()
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestAWorkerThatLostARunStopsItsStepAndChangesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		zombieGate, heirGate, cause := rig.NewGate(), rig.NewGate(), make(chan error, 1)
		handler := func(gate *rig.Gate, result int) durable.Handler {
			return flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				return durable.Step(ctx, "step", func(ctx context.Context) (int, error) {
					if err := gate.Pass(ctx); err != nil {
						cause <- err
					}
					return result, nil
				})
			})
		}
		zombie := r.Worker(handler(zombieGate, 1))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, zombieGate.Entered)
		zombie.CutOff(true)
		zombie.DeclareDead()
		r.Worker(handler(heirGate, 2))
		rig.Await(r, heirGate.Entered)
		assert.Empty(t, cause, "the store being away is no reason to stop a step")

		zombie.CutOff(false)
		assert.ErrorIs(t, rig.Await(r, cause), durable.ErrInterrupted)
		zombie.Stop(r.Ctx)
		assert.Empty(t, r.Describe("run").Steps)
		heirGate.Open()
		assert.Equal(t, 2, rig.Result(r, run))
	})
}

func TestEightSweepersGiveEachRunOneNewOwner(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const runs = 60
		doomedGate, gate := rig.NewGate(), rig.NewGate()
		doomed := r.Node(durable.Config{Version: "v1", Workflows: []durable.Handler{gated(doomedGate)}})
		for n := range runs {
			rig.Start(r, flow, fmt.Sprint("run-", n), n)
			rig.Await(r, doomedGate.Entered)
		}
		var sweepers []*rig.Node
		for range 8 {
			sweepers = append(sweepers, r.Node(durable.Config{Version: "v2", Workflows: []durable.Handler{gated(gate)}, Connections: 3}))
		}
		doomed.Crash()
		var race sync.WaitGroup
		for _, sweeper := range sweepers {
			race.Go(func() {
				_, _, err := recovery.RecoverOrphans(r.Ctx, sweeper.Runner())
				assert.NoError(t, err)
			})
		}
		race.Wait()
		for range runs {
			rig.Await(r, gate.Entered)
		}
		for n := range runs {
			run := r.Describe(fmt.Sprint("run-", n))
			assert.Equal(t, []int{1, 1}, []int{run.Crashes, run.Generation}, "one recovery and one adoption")
		}
		gate.Open()
		for n := range runs {
			assert.Equal(t, n, rig.Result(r, flow.Run(r.Client(), fmt.Sprint("run-", n))))
		}
		assert.Empty(t, gate.Entered)
	})
}

func TestARunThatEndsBetweenTheSweepsReadAndItsWriteStaysEnded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		slow := r.Node(durable.Config{Workflows: []durable.Handler{gated(gate)}, Heartbeat: time.Hour, DeadAfter: 3 * time.Hour})
		run := rig.Start(r, flow, "run", 7)
		rig.Await(r, gate.Entered)
		slow.DeclareDead()

		sweeper := r.Node(durable.Config{})
		sweeper.Before(func(batches []*store.Batch) error {
			if len(batches[0].Locks) > 0 {
				gate.Open()
				assert.NoError(t, r.Client().Wait(r.Ctx, "run"))
			}
			return nil
		})
		found, _, err := recovery.RecoverOrphans(r.Ctx, sweeper.Runner())
		require.NoError(t, err)
		require.Equal(t, 1, found)
		assert.Equal(t, durable.Completed, r.Describe("run").Status)
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestAGracefulStopRecordsNoFailureAndLetsAnAtMostOnceStepFinish(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		stepGate, onceGate, deaf := rig.NewGate(), rig.NewGate(), rig.NewGate()
		defer deaf.Open()
		named := durable.Workflow[string, int]{Name: "Named"}
		handler := func(name string) durable.Handler {
			return named.Handle(func(ctx durable.Context, what string) (n int, err error) {
				switch what {
				case "step":
					err = durable.Do(ctx, what, stepGate.Pass, durable.Retry(durable.RetryPolicy{Attempts: 2}))
				case "deaf step":
					err = durable.Do(ctx, what, func(context.Context) error {
						if name == "old" {
							return deaf.Pass(context.Background())
						}
						return nil
					})
				case "once":
					err = durable.Do(ctx, what, onceGate.Pass, durable.AtMostOnce())
				case "sleep":
					_, err = durable.Race(ctx, what, durable.After(time.Hour), ping.Into(nil))
				case "receive":
					_, err = receivePing(ctx, 0)
				}
				if err != nil {
					return 0, err
				}
				return durable.Step(ctx, "next", tally.Step(name))
			})
		}
		old := r.Node(durable.Config{Workflows: []durable.Handler{handler("old")}, StepGrace: 20 * time.Millisecond})
		kinds := []string{"step", "deaf step", "once", "sleep", "receive"}
		for _, what := range kinds {
			rig.Start(r, named, what, what)
		}
		rig.Await(r, stepGate.Entered)
		rig.Await(r, deaf.Entered)
		rig.Await(r, onceGate.Entered)
		r.Until("sleep", durable.Waiting)
		r.Until("receive", durable.Waiting)

		stopped := make(chan struct{})
		go func() { old.Stop(r.Ctx); close(stopped) }()
		r.Until("step", durable.Queued)
		r.Until("deaf step", durable.Queued)
		assert.Equal(t, durable.Running, r.Describe("once").Status)
		assert.ErrorContains(t, old.Health(r.Ctx).Worker, "stopping")
		_, err := named.Start(r.Ctx, old.Client, "late", "")
		require.NoError(t, err, "a draining process still accepts work")
		assert.Equal(t, durable.Queued, r.Describe("late").Status)
		onceGate.Open()
		rig.Await(r, stopped)

		stepGate.Open()
		r.Worker(handler("new"))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "sleep", 0))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "receive", 0))
		r.Until("late", durable.Completed)
		for _, what := range kinds {
			for _, step := range r.Until(what, durable.Completed).Steps {
				assert.Equal(t, 1, step.Attempts, what)
				assert.Nil(t, step.Error, what)
			}
		}
		assert.Equal(t, map[string]int{"new": 6}, tally.All())
		assert.Empty(t, onceGate.Entered)
	})
}

func TestAStopThatIsCutShortStillHandsRunsOver(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		worker := r.Worker(gated(gate, durable.AtMostOnce()))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		ctx, cancel := context.WithTimeout(r.Ctx, 10*time.Millisecond)
		defer cancel()
		worker.Stop(ctx)
		r.Worker(gated(gate, durable.AtMostOnce()))
		rig.Failure(r, run, durable.ErrMayHaveRun)
	})
}

func TestAQuarantinedRunIsVisibleAndResumable(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, _ := durable.Step(ctx, "first", tally.Step("first"))
			return n, durable.Do(ctx, "poison", gate.Pass)
		})
		run := rig.Start(r, flow, "run", 0)
		for crashes := range recovery.MaxCrashes {
			doomed := r.Worker(handler)
			rig.Await(r, gate.Entered)
			assert.Equal(t, crashes, r.Describe("run").Crashes)
			doomed.Crash()
		}
		r.Worker(handler)
		_ = rig.Stall(r, run, durable.ErrQuarantined)
		gate.Open()
		require.NoError(t, r.Client().Retry(r.Ctx, "run", durable.By("operator")))
		assert.Equal(t, 1, rig.Result(r, run))
	})
}

func TestARunThatKeepsMakingProgressIsNeverQuarantined(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		handler := flow.Handle(func(ctx durable.Context, steps int) (int, error) {
			for i := range steps {
				_ = durable.Do(ctx, "step", func(ctx context.Context) error {
					if tally.Add(fmt.Sprint(i)) == 1 {
						return gate.Pass(ctx)
					}
					return nil
				})
			}
			return steps, nil
		})
		run := rig.Start(r, flow, "run", recovery.MaxCrashes+1)
		for range recovery.MaxCrashes + 1 {
			doomed := r.Worker(handler)
			rig.Await(r, gate.Entered)
			doomed.Crash()
		}
		r.Worker(handler)
		assert.Equal(t, recovery.MaxCrashes+1, rig.Result(r, run))
	})
}

func TestAResumeWhoseAcknowledgementIsLostSucceedsThoughTheRunHasSinceEnded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		run := rig.Start(r, flow, "run", 2)
		require.NoError(t, r.Client().Pause(r.Ctx, "run"))
		r.Worker(flow.Handle(double))
		operator := r.Node(durable.Config{})
		operator.After(func(batches []*store.Batch) error {
			if !rig.Saves(batches, durable.Queued) {
				return nil
			}
			assert.NoError(t, r.Client().Wait(r.Ctx, "run"))
			return rig.ErrCut
		})
		require.NoError(t, operator.Resume(r.Ctx, "run"))
		assert.Equal(t, 4, rig.Result(r, run))
		assert.ErrorIs(t, operator.Resume(r.Ctx, "run"), durable.ErrEnded)
	})
}
