package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestASignalSentAroundTheParkArrivesExactlyOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, err := ping.Receive(ctx, durable.Forever)
			if _, again := ping.Receive(ctx, 0); again == nil {
				return -1, nil
			}
			return n, err
		})
		clients := []*durable.Client{r.Worker(handler).Client, r.Worker(handler).Client, r.Client()}
		var senders sync.WaitGroup
		for sender := range 20 {
			senders.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(sender)))
				for n := range 50 {
					run, err := flow.Start(r.Ctx, clients[random.IntN(3)], "", 0)
					if !assert.NoError(t, err) {
						return
					}
					time.Sleep(time.Duration(random.IntN(1<<random.IntN(15))) * time.Microsecond)
					assert.NoError(t, ping.Send(r.Ctx, clients[random.IntN(3)], run.UID, n))
					got, err := run.Result(r.Ctx)
					assert.NoError(t, err)
					assert.Equal(t, n, got)
				}
			})
		}
		senders.Wait()
	})
}

func TestASignalBetweenTheDecisionToParkAndTheParkIsSeen(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Do(ctx, "first", gate.Pass)
			return receivePing(ctx, 0)
		}))
		worker.Mute(true)
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		var once sync.Once
		worker.Before(func(batches []*store.Batch) error {
			if len(batches[0].Locks) > 0 {
				once.Do(func() { assert.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7)) })
			}
			return nil
		})
		gate.Open()
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestASignalAfterTheParkButBeforeTheJobEndsStillWakes(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(flow.Handle(receivePing))
		var once sync.Once
		worker.After(func(batches []*store.Batch) error {
			if rig.Saves(batches, durable.Waiting) {
				once.Do(func() { assert.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7)) })
			}
			return nil
		})
		assert.Equal(t, 7, rig.Result(r, rig.Start(r, flow, "run", 0)))
	})
}

func TestSignalsAreBufferedAndOrderedByName(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		pong := durable.Signal[int]{Name: "pong"}
		run := rig.Start(r, flow, "run", 0)
		for n := 1; n <= 3; n++ {
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", n, durable.By("tester")))
			require.NoError(t, pong.Send(r.Ctx, r.Client(), "run", n+3, durable.IdempotencyKey(fmt.Sprint(n))))
			require.NoError(t, pong.Send(r.Ctx, r.Client(), "run", 0, durable.IdempotencyKey(fmt.Sprint(n))))
		}
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (digits int, _ error) {
			for _, signal := range []durable.Signal[int]{pong, pong, ping, pong, ping, ping} {
				n, _ := signal.Receive(ctx, time.Hour)
				digits = 10*digits + n
			}
			return digits, nil
		}))
		assert.Equal(t, 451623, rig.Result(r, run))
		assert.Equal(t, "tester", r.Describe("run").Signals[0].By)
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), "run", 0), durable.ErrEnded)
		assert.NoError(t, pong.Send(r.Ctx, r.Client(), "run", 0, durable.IdempotencyKey("1")), "it was accepted")
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), "other", 0), durable.ErrNotFound)
	})
}

func TestATimeoutIsRecordedAndALateSignalStaysForTheNextReceive(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		proceed := durable.Signal[int]{Name: "proceed"}
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := ping.Receive(ctx, 10*time.Millisecond)
			assert.ErrorIs(t, err, durable.ErrTimeout)
			_, _ = proceed.Receive(ctx, durable.Forever)
			return ping.Receive(ctx, 0)
		})}}, rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		r.Eventually("it has timed out", func() bool { return fmt.Sprint(r.Describe("run").WaitingOn) == "[signal:proceed]" })
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		assert.Equal(t, durable.Waiting, r.Describe("run").Status, "a signal that it doesn't wait for doesn't wake it")
		require.NoError(t, proceed.Send(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestTheDatabasesClockDecidesBetweenASignalAndADeadlineHoweverLateTheRunWakes(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		timed := durable.Workflow[time.Time, int]{Name: "Timed"}
		deadline := time.Now().Add(time.Hour)
		early, late := rig.Start(r, timed, "early", deadline), rig.Start(r, timed, "late", time.Now().Add(-time.Hour))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "early", 1, durable.Before(deadline)))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "late", 1))
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), "late", 1, durable.Before(time.Now().Add(-time.Hour))), durable.ErrSignalClosed)

		sentAt := r.Describe("early").Signals[0].At
		r.Worker(timed.Handle(func(ctx durable.Context, deadline time.Time) (int, error) {
			if ctx.UID() == "early" {
				deadline = sentAt.Add(time.Microsecond) // Long past by now.
			}
			return durable.Race(ctx, "race", durable.At(deadline), ping.Into(nil))
		}))
		assert.Equal(t, 1, rig.Result(r, early))
		assert.Equal(t, 0, rig.Result(r, late))
	})
}

func TestOnlyOneOfManyOnceSignalsIsAcceptedAndItIsTheOneThatCounts(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		decision := durable.Signal[int]{Name: "ping", Once: true}
		run, accepted := rig.Start(r, flow, "run", 0), make(chan int, 20)
		clients := []*durable.Client{r.Client(), r.Node(durable.Config{}).Client}
		var senders sync.WaitGroup
		for n := range cap(accepted) {
			senders.Go(func() {
				if err := decision.Send(r.Ctx, clients[n%2], "run", n); err == nil {
					accepted <- n
				} else {
					assert.ErrorIs(t, err, durable.ErrSignalClosed)
				}
			})
		}
		senders.Wait()
		require.Len(t, accepted, 1)
		r.Worker(flow.Handle(receivePing))
		assert.Equal(t, <-accepted, rig.Result(r, run))
	})
}

func TestASignalThatDoesNotDecodeStallsTheRunAndOnceAcceptedIsConsumedAsAnError(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		run := rig.Start(r, flow, "run", 0)
		require.NoError(t, durable.Signal[string]{Name: "ping"}.Send(r.Ctx, r.Client(), "run", "text"), "nothing knows the type yet")
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := receivePing(ctx, 0)
			assert.ErrorIs(t, err, durable.ErrBadValue)
			return receivePing(ctx, 0)
		}))
		assert.Contains(t, rig.Stall(r, run, durable.ErrBadValue).Message, `the signal "ping" can't be read`)
		require.NoError(t, r.Client().Accept(r.Ctx, "run"))
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestASleepKeepsItsDeadlineAcrossARestart(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, time.Hour) })
		first := r.Worker(handler)
		rig.Start(r, flow, "run", 0)
		before := r.Until("run", durable.Waiting)
		assert.WithinDuration(t, before.CreatedAt.Add(time.Hour), before.WakeAt, rig.Patience)
		first.Crash()

		r.Worker(handler)
		require.NoError(t, r.Client().Pause(r.Ctx, "run"))
		require.NoError(t, r.Client().Resume(r.Ctx, "run"))
		after := r.Until("run", durable.Waiting)
		assert.True(t, after.UpdatedAt.After(before.UpdatedAt), "it was replayed")
		assert.True(t, after.WakeAt.Equal(before.WakeAt))
	})
}

func TestARunThatWaitsManyTimesIsNotReplayedEachTime(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		handler := flow.Handle(func(ctx durable.Context, rounds int) (sum int, _ error) {
			tally.Add("executions")
			for range rounds {
				n, _ := ping.Receive(ctx, durable.Forever)
				once, _ := durable.Step(ctx, "step", tally.Step(fmt.Sprint("step ", n)), durable.AtMostOnce())
				sum += n * once
			}
			return sum, nil
		})
		// Each takes the run as it signals it, so each must catch up on what the other did.
		workers := []*rig.Node{r.Worker(handler), r.Worker(handler)}
		run := rig.Start(r, flow, "run", 40)
		for n := 1; n <= 40; n++ {
			r.Until("run", durable.Waiting)
			require.NoError(t, ping.Send(r.Ctx, workers[n/3%2].Client, "run", n))
		}
		assert.Equal(t, 820, rig.Result(r, run))
		assert.LessOrEqual(t, tally.Get("executions"), 2)
	})
}

func TestARunningRunHearsOfSignalsAndCancelsWithoutNotices(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate, received := rig.NewGate(), make(chan int, 1)
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			busy := durable.Go(ctx, "busy", func(ctx durable.Context) (int, error) { return 0, durable.Do(ctx, "long", gate.Pass) })
			_ = durable.Sleep(ctx, time.Millisecond)
			n, _ := receivePing(ctx, 0)
			_ = durable.Do(ctx, "report", func(context.Context) error { received <- n; return nil })
			return busy.Wait(ctx)
		}))
		worker.Mute(true)
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		assert.Equal(t, 7, rig.Await(r, received))
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		rig.Failure(r, run, durable.ErrCancelled)
	})
}
