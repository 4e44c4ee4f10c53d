package conformance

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
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestARetryKeepsTheRandomValuesThatItsStepsUsed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(child.Handle(func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "charge", durable.AtMostOnce()), nil }))
		var created, returned atomic.Value
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			failed := e.try(ctx, "mail", "mail", 1)
			id := fmt.Sprint(ctx.Random().Uint64())
			_ = durable.Do(ctx, "create", func(context.Context) error { created.Store(id); return nil })
			_, err := child.Call(ctx, "pay-"+id, 0)
			returned.Store(id)
			return 0, errors.Join(failed, err)
		})
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, 1, e.Get("charge"))
		assert.Equal(t, created.Load(), returned.Load())
	})
}

func TestARetryRunsARaceThatItsFailureWonAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		var patience atomic.Int64
		patience.Store(int64(time.Hour))
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			work := durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
				if err := e.try(ctx, "ask", "ask", 1); err != nil {
					return 0, err
				}
				return ping.Receive(ctx, durable.Forever)
			})
			if winner, err := durable.Race(ctx, "in time", work, durable.After(time.Duration(patience.Load()))); err != nil || winner == 1 {
				return -1, err
			}
			return work.Wait(ctx)
		})
		patience.Store(1)
		d.retry()
		assert.Equal(t, -1, rig.Result(r, d.run))
	})
}

func TestARetryGoesPastAnItemThatRecordedNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "each", upTo(6), 1, func(ctx durable.Context, i int) (int, error) {
				if i == 1 {
					return 0, nil
				}
				if err := e.try(ctx, "pack", fmt.Sprint("pack ", i), 1-i%2); err != nil {
					_ = durable.Sleep(ctx, time.Millisecond)
					_ = e.try(ctx, "report", fmt.Sprint("report ", i), 0)
					return 0, err
				}
				return 0, e.try(ctx, "ship", fmt.Sprint("ship ", i), 0)
			})
			return 0, err
		})
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, []int{1, 1}, []int{e.Get("ship 2"), e.Get("ship 3")})
	})
}

func TestADeployAfterARetryIsCheckedAgainstItemsThatALimitHoldsBack(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		code := func(ship string) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_, err := durable.Map(ctx, "each", upTo(3), 1, func(ctx durable.Context, i int) (int, error) {
					if i == 0 {
						if err := e.try(ctx, "ask", "ask", 1); err != nil {
							return 0, err
						}
						_, _ = receivePing(ctx, 0)
					}
					return 0, e.try(ctx, ship, fmt.Sprint("ship ", i), 0)
				})
				return 0, err
			}
		}
		d := failUnder(r, code("ship"))
		d.retry()
		r.Until("run", durable.Waiting)
		d.wakeUnder(code("dispatch"))
		_ = rig.Stall(r, d.run, durable.ErrMismatch)
		d.deploy(code("ship"))
		rig.Result(r, d.run)
		assert.Equal(t, 1, e.Get("ship 1"), e.All())
	})
}

func TestAClientWithoutTheKeyDoesNotGuessWhatToRetry(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		keyed := r.Node(durable.Config{Codec: codecOf(t, 1), Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if e.try(ctx, "wire", "wire", 1) != nil {
				e.do(ctx, "cheque")
			}
			return 0, errors.New("the books don't balance")
		})}})
		run, err := flow.Start(r.Ctx, keyed.Client, "run", 0)
		require.NoError(t, err)
		rig.Failure(r, run, durable.ErrFailed)
		require.ErrorIs(t, keyed.Retry(r.Ctx, "run"), durable.ErrConflict)
		assert.ErrorContains(t, r.Client().Retry(r.Ctx, "run"), "has its key")
	})
}

func TestARetryRecordsOnceThatItKeptWhatFollowed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (_ int, failed error) {
			for i := range 50 {
				failed = errors.Join(failed, e.try(ctx, "send", fmt.Sprint(i), 1-i))
			}
			return 0, failed
		})
		d.retry()
		rig.Result(r, d.run)
		assert.Less(t, len(r.Describe("run").Steps), 55)
	})
}

func TestARetryKeepsTheSignalsThatARecordedStepWasGiven(t *testing.T) {
	for _, newWay := range []bool{false, true} {
		t.Run(fmt.Sprint("on a new way: ", newWay), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(ctx durable.Context, _ int) (int, error) {
					failed := e.try(ctx, "audit", "audit", 1)
					if failed == nil && newWay {
						e.do(ctx, "thank")
					}
					batch, _ := countPings(ctx, 0)
					_, err := durable.GoStep(ctx, "flush", e.Step(fmt.Sprint("flush ", batch))).Wait(ctx)
					return batch, errors.Join(failed, err)
				}
				d := failUnder(r, code, 1)
				d.worker.Stop(r.Ctx)
				d.retry()
				send(r, "run", 2)
				d.deploy(code)
				if newWay {
					assert.Contains(t, rig.Stall(r, d.run, durable.ErrMismatch).Message, "may get other signals")
					return
				}
				assert.Equal(t, 1, rig.Result(r, d.run))
				assert.Equal(t, map[string]int{"audit": 2, "flush 1": 1}, e.All())
				assert.True(t, r.Describe("run").Signals[1].Unread)
			})
		})
	}
}

func TestASendIsNotTakenForOneOfAnotherValue(t *testing.T) {
	t.Run("after a retry", func(t *testing.T) {
		rig.Each(t, func(t *testing.T, r *rig.Rig) {
			var e effects
			rig.Start(r, child, "order", 0)
			d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
				if err := e.try(ctx, "pay", "pay", 1); err != nil {
					return 0, errors.Join(err, ping.SendFrom(ctx, "order", -1))
				}
				return 0, ping.SendFrom(ctx, "order", 1)
			})
			d.retry()
			assert.Contains(t, rig.Stall(r, d.run, durable.ErrMismatch).Message, "another value")
			require.NoError(t, r.Client().Accept(r.Ctx, "run"))
			rig.Result(r, d.run)
			assert.Len(t, r.Describe("order").Signals, 1)
		})
	})
	t.Run("after a deploy that removes it", func(t *testing.T) {
		rig.Each(t, func(t *testing.T, r *rig.Rig) {
			var e effects
			rig.Start(r, child, "order", 0)
			rest := func(ctx durable.Context, _ int) (int, error) {
				e.do(ctx, "pack")
				_, _ = receivePing(ctx, 0)
				return 0, ping.SendFrom(ctx, "order", 2)
			}
			d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) { _ = ping.SendFrom(ctx, "order", 1); return rest(ctx, 0) })
			d.wakeUnder(rest)
			assert.Contains(t, rig.Stall(r, d.run, durable.ErrMismatch).Message, "another value")
		})
	})
}

func TestAMapsItemsAreCountedFromTheFirstThoughAnEarlierFailureComesAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			failed := e.try(ctx, "audit", "audit", 2)
			_, err := durable.Map(ctx, "each", upTo(3), 1, func(ctx durable.Context, i int) (int, error) {
				return e.do(ctx, "pack"), e.try(ctx, "ship", fmt.Sprint(i), 1)
			})
			return 0, errors.Join(failed, err)
		})
		d.retry()
		rig.Failure(r, d.run, errDeclined)
		assert.Equal(t, map[string]int{"audit": 2, "pack": 3, "0": 2, "1": 2, "2": 2}, e.All())
	})
}
