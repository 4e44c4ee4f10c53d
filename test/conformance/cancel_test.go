package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestCancelAtEveryStepBoundaryWithACrashDuringCleanUp(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const steps = 4
		for boundary := range steps {
			var tally rig.Tally
			uid, gate := fmt.Sprint("run-", boundary), rig.NewGate()
			handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				var err error
				for i := 0; i <= steps && err == nil; i++ {
					err = durable.Do(ctx, "work", func(context.Context) error {
						if tally.Add("work"); i == boundary {
							return r.Client().Cancel(r.Ctx, uid, "enough", durable.By("tester"))
						}
						return nil
					})
				}
				cleanUp := ctx.WithoutCancel()
				_, _ = durable.Step(cleanUp, "undo", tally.Step("undo"))
				_ = durable.Do(cleanUp, "slow undo", gate.Pass)
				_ = durable.Sleep(cleanUp, time.Millisecond)
				_, _ = durable.Step(cleanUp, "last undo", tally.Step("last undo"))
				_, _ = durable.Step(ctx, "not clean-up", tally.Step("not clean-up"))
				return 0, nil
			})
			doomed := r.Worker(handler)
			run := rig.Start(r, flow, uid, 0)
			rig.Await(r, gate.Entered)
			doomed.Crash()
			gate.Open()
			heir := r.Worker(handler)

			assert.Equal(t, "enough", rig.Failure(r, run, durable.ErrCancelled).Message)
			assert.Equal(t, map[string]int{"work": boundary + 1, "undo": 1, "last undo": 1}, tally.All())
			ended := r.Describe(uid)
			assert.Equal(t, durable.Cancelled, ended.Status)
			assert.Equal(t, "tester", ended.Cancel.By)
			assert.ErrorIs(t, r.Client().Cancel(r.Ctx, uid, ""), durable.ErrEnded)
			heir.Stop(r.Ctx)
		}
	})
}

func TestCancelInterruptsAStepFromAnotherProcess(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate, cause := rig.NewGate(), make(chan error, 1)
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "long", func(ctx context.Context) error {
				cause <- gate.Pass(ctx)
				return errors.New("interrupted")
			}, durable.Retry(durable.RetryPolicy{}))
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", "nul \x00 in the reason"))
		assert.ErrorIs(t, rig.Await(r, cause), durable.ErrCancelled)
		assert.ErrorIs(t, rig.Failure(r, run, durable.ErrCancelled), context.Canceled)
		assert.ErrorIs(t, r.Describe("run").Steps[0].Error, durable.ErrCancelled, "it is the interrupted step's outcome")
	})
}

func TestCancelDuringALongBackOffEndsTheRunWithNoFurtherAttempt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "flaky", func(context.Context) error { tally.Add("attempts"); return errDeclined },
				durable.Retry(durable.RetryPolicy{Delay: time.Hour}))
		}))
		run := rig.Start(r, flow, "run", 0)
		assert.Equal(t, []string{"retry:flaky"}, r.Until("run", durable.Waiting).WaitingOn)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		rig.Failure(r, run, durable.ErrCancelled)
		assert.Equal(t, 1, tally.Get("attempts"))
	})
}

func TestCancelCascadesButSparesCleanUpChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, depth int) (int, error) {
			if depth == 3 {
				return receivePing(ctx, 0)
			}
			_, err := flow.Call(ctx, fmt.Sprint("depth-", depth+1), depth+1)
			if depth == 0 {
				_, _ = child.Call(ctx.WithoutCancel(), "clean-up", 0)
			}
			return 0, err
		}))
		run := rig.Start(r, flow, "depth-0", 0)
		r.Until("depth-3", durable.Waiting)
		require.NoError(t, r.Client().Cancel(r.Ctx, "depth-0", ""))
		for depth := 1; depth <= 3; depth++ {
			r.Until(fmt.Sprint("depth-", depth), durable.Cancelled)
		}
		r.Until("clean-up", durable.Waiting)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "clean-up", 1))
		rig.Failure(r, run, durable.ErrCancelled)
		r.Until("clean-up", durable.Completed)
	})
}

func TestARunCancelledBeforeItBeginsEndsAtOnceUnlessItAlwaysRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		reporting := durable.Workflow[int, int]{Name: "Reporting", AlwaysRuns: true}
		rig.Start(r, flow, "plain", 0)
		run := rig.Start(r, reporting, "reporting", 0, durable.Delay(time.Hour))
		require.NoError(t, r.Client().Cancel(r.Ctx, "plain", ""))
		require.NoError(t, r.Client().Cancel(r.Ctx, "reporting", ""))
		assert.Equal(t, durable.Cancelled, r.Describe("plain").Status)

		r.Worker(reporting.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Step(ctx, "work", tally.Step("work"))
			return durable.Step(ctx.WithoutCancel(), "report", tally.Step("report"))
		}))
		rig.Failure(r, run, durable.ErrCancelled)
		assert.Equal(t, map[string]int{"report": 1}, tally.All())
	})
}

func TestTheAnswerToACancelIsTheTruth(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(flow.Handle(double))
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() {
				for range 25 {
					run, err := flow.Start(r.Ctx, worker.Client, "", 1)
					if !assert.NoError(t, err) {
						return
					}
					answer := worker.Cancel(r.Ctx, run.UID, "")
					if _, err := run.Result(r.Ctx); answer == nil {
						assert.ErrorIs(t, err, durable.ErrCancelled)
					} else {
						assert.ErrorIs(t, answer, durable.ErrEnded)
						assert.NoError(t, err)
					}
				}
			})
		}
		racers.Wait()
	})
}

func TestASettledRunRefusesACancel(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := ctx.Settle(); err != nil {
				return 0, err
			}
			if n, _ := receivePing(ctx, 0); n > 0 {
				return n, nil
			}
			return 0, durable.EndCancelled("withdrawn")
		}))
		kept, withdrawn := rig.Start(r, flow, "kept", 0), rig.Start(r, flow, "withdrawn", 0)
		r.Until("kept", durable.Waiting)
		assert.ErrorIs(t, r.Client().Cancel(r.Ctx, "kept", ""), durable.ErrEnded)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "kept", 7))
		assert.Equal(t, 7, rig.Result(r, kept))

		require.NoError(t, ping.Send(r.Ctx, r.Client(), "withdrawn", 0))
		assert.Equal(t, "withdrawn", rig.Failure(r, withdrawn, durable.ErrCancelled).Message)
		assert.Equal(t, durable.Cancelled, r.Describe("withdrawn").Status)
	})
}
