package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	adder = durable.Workflow[int, int]{Name: "Adder"}
	// addsOnce calls the update add of the run "target" with its input.
	addsOnce = adder.Handle(func(ctx durable.Context, n int) (int, error) { return add.CallFrom(ctx, "target", n, durable.Forever) })
)

// doublesWhenPinged takes one call, and answers it after a ping.
func doublesWhenPinged(ctx durable.Context, _ int) (int, error) {
	call, err := add.Receive(ctx, durable.Forever)
	return 0, errors.Join(err, awaitPing(ctx), call.Reply(ctx, 2*call.Request))
}

func TestAWorkflowCallsAnotherRunOnceThroughFaults(t *testing.T) {
	for _, at := range []string{"call add on target", "reply:add"} {
		t.Run(at, func(t *testing.T) {
			throughFaults(t, at, func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
				work(flow.Handle(counter), adder.Handle(func(ctx durable.Context, _ int) (sum int, err error) {
					_, err = add.CallFrom(ctx, "target", -1, durable.Forever, flow.OrStart(100))
					assert.ErrorIs(t, err, durable.ErrRefused)
					assert.ErrorIs(t, err, errDeclined)
					for n := range 5 {
						sum, err = add.CallFrom(ctx, " target", n, time.Hour)
					}
					return sum, errors.Join(err, durable.Do(ctx, "after", func(context.Context) error { return nil }))
				}))
				assert.Equal(t, 110, rig.Result(r, rig.Start(r, adder, "run", 0)))
				assert.Equal(t, 110, rig.Result(r, fork(r, "run", "after", "fork of run")))
				assert.Equal(t, 110, callAdd(r, "target", 0))
			})
		})
	}
}

func TestRunsThatCallOneRunAtOnceEachGetTheirOwnAnswer(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(counter))
		r.Worker(addsOnce)
		rig.Start(r, flow, "target", 0)
		var runs []*durable.Run[int]
		for range 30 {
			runs = append(runs, rig.Start(r, adder, "", 1))
		}
		var sums []int
		for _, run := range runs {
			sums = append(sums, rig.Result(r, run)-1)
		}
		assert.Equal(t, upTo(30), slices.Sorted(slices.Values(sums)))
	})
}

func TestACallingRunIsToldWhenNoAnswerWillCome(t *testing.T) {
	t.Parallel()
	for name, callee := range map[string]body{
		"it completes": func(ctx durable.Context, _ int) (int, error) { return receivePing(ctx, 0) },
		"it fails":     func(ctx durable.Context, _ int) (int, error) { return 0, errors.Join(awaitPing(ctx), errDeclined) },
		"it continues as new": func(ctx durable.Context, _ int) (int, error) {
			_, _ = add.Receive(ctx, durable.Forever)
			_ = awaitPing(ctx)
			return 0, flow.ContinueAsNew(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				r.Worker(addsOnce, flow.Handle(callee))
				rig.Start(r, flow, "target", 0)
				run := rig.Start(r, adder, "run", 1)
				assert.Equal(t, "target", waitsFor(r, "run", "answer").Name)
				send(r, "target", 0)
				_ = rig.Failure(r, run, durable.ErrEnded)
			})
		})
	}
}

func TestACallThatStartsItsRunIsAnsweredByTheNextIfThatOneEndsUnread(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, reads int) (int, error) {
			if reads == 0 {
				return 0, awaitPing(ctx)
			}
			return counter(ctx, 40)
		}), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			return add.CallFrom(ctx, "target", 2, durable.Forever, flow.OrStart(1))
		}))
		rig.Start(r, flow, "target", 0)
		run := rig.Start(r, adder, "run", 0)
		waitsFor(r, "run", "answer")
		send(r, "target", 0)
		assert.Equal(t, 42, rig.Result(r, run))
	})
}

func TestARetryOfACallerRepeatsOnlyACallThatWasRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			if mended.Load() {
				return add.CallFrom(ctx, "target", 4, durable.Forever)
			}
			return add.CallFrom(ctx, "target", 4, 0)
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, _ := add.Receive(ctx, durable.Forever)
			_ = awaitPing(ctx)
			_ = call.Refuse(ctx, errDeclined)
			return doublesWhenPinged(ctx, 0)
		}))
		requests := func() int {
			return len(slices.DeleteFunc(r.Describe("target").Signals, func(s durable.SignalInfo) bool { return !s.Update }))
		}
		rig.Start(r, flow, "target", 0)
		run := rig.Start(r, adder, "run", 0)
		_ = rig.Failure(r, run, durable.ErrTimeout)

		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		waitsFor(r, "run", "answer")
		send(r, "target", 0)
		_ = rig.Failure(r, run, errDeclined)
		assert.Equal(t, 1, requests())

		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		send(r, "target", 0)
		assert.Equal(t, 8, rig.Result(r, run))
		assert.Equal(t, 2, requests())
	})
}

func TestAForkNeitherWaitsForItsSourcesAnswerNorGivesOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, _ := add.Receive(ctx, durable.Forever)
			_, _ = durable.Step(ctx, "think", give(0))
			n, _ := receivePing(ctx, 0)
			return 0, call.Reply(ctx, n)
		}), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			answer := durable.Go(ctx, "ask", func(ctx durable.Context) (int, error) { return add.CallFrom(ctx, "target", 0, durable.Forever) })
			_ = awaitPing(ctx)
			_, _ = durable.Step(ctx, "meanwhile", give(0))
			return answer.Wait(ctx)
		}))
		rig.Start(r, flow, "target", 0)
		run := rig.Start(r, adder, "run", 0)
		waitsFor(r, "target", "signal")
		send(r, "run", 0)
		r.Eventually("the step is recorded", func() bool {
			return slices.ContainsFunc(r.Describe("run").Steps, func(s durable.StepInfo) bool { return s.Name == "meanwhile" })
		})
		_, err := r.Client().Fork(r.Ctx, "run", "meanwhile", "")
		assert.ErrorIs(t, err, durable.ErrConflict)

		other := fork(r, "target", "think", "fork of target")
		send(r, other.UID, 1)
		rig.Result(r, other)
		send(r, "target", 2)
		assert.Equal(t, 2, rig.Result(r, run))
		assert.Equal(t, 2, rig.Result(r, fork(r, "run", "meanwhile", "fork of run")))
	})
}

func TestARetryGivesNoCallTheAnswerToAnotherRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(flow.Handle(counter), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, err := durable.Step(ctx, "price", func(context.Context) (int, error) {
				if !mended.Load() {
					return 0, errDeclined
				}
				return 70, nil
			})
			sum, _ := add.CallFrom(ctx, "target", n, durable.Forever, flow.OrStart(0))
			return sum, err
		}))
		// Without the uid, the two requests would be alike.
		run := rig.Start(r, adder, "7", 0)
		_ = rig.Failure(r, run, errDeclined)
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "7"))
		assert.Contains(t, rig.Stall(r, run, durable.ErrMismatch).Message, "had another value")
	})
}

func TestADeployMayAddACallOnCoveredGround(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		target := durable.Workflow[int, int]{Name: "Target"}
		r.Worker(target.Handle(doublesWhenPinged))
		rig.Start(r, target, "target", 0)
		send(r, "target", 0)
		rest := func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Step(ctx, "first", give(0))
			return receivePing(ctx, 0)
		}
		parkUnder(r, rest).wakeUnder(func(ctx durable.Context, _ int) (int, error) {
			n, err := add.CallFrom(ctx, "target", 21, durable.Forever)
			_, _ = rest(ctx, 0)
			return n, err
		})
		assert.Equal(t, 42, rig.Result(r, flow.Run(r.Client(), "run")))
	})
}

func TestMistakesWithCallsGetErrors(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(flow.Handle(counter, add, ping), adder.Handle(func(ctx durable.Context, _ int) (int, error) {
			call := func(ctx durable.Context, uid string, options ...durable.Option) error {
				_, err := add.CallFrom(ctx, uid, 0, durable.Forever, options...)
				return err
			}
			assert.ErrorIs(t, call(ctx, "nobody"), durable.ErrNotFound)
			assert.ErrorIs(t, call(durable.Context{}, "target"), durable.ErrMisuse)
			_, err := durable.Update[int, int]{Name: " ADD "}.CallFrom(ctx, "target", 0, durable.Forever)
			assert.NoError(t, err)
			_, undeclared := durable.Update[int, int]{Name: "other"}.CallFrom(ctx, "target", 0, durable.Forever)
			for i, err := range []error{
				undeclared, call(ctx, ""), call(ctx, ctx.UID()),
				call(ctx, "target", durable.IdempotencyKey("key")), call(ctx, "new", flow.OrStart(0, durable.RateLimit("k", 1, time.Hour))),
			} {
				assert.ErrorIs(t, err, durable.ErrInvalid, fmt.Sprint(i))
			}
			return 0, durable.Sleep(ctx, 20*time.Millisecond)
		})), rig.NoCache)
		rig.Start(r, flow, "target", 0)
		rig.Result(r, rig.Start(r, adder, "run", 0))
	})
}
