package conformance

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// inPhase runs helper in a branch whose parent returns once main has.
func inPhase(ctx durable.Context, helper, main func(durable.Context)) {
	_, _ = durable.Go(ctx, "phase", func(ctx durable.Context) (int, error) {
		durable.Go(ctx, "helper", func(ctx durable.Context) (int, error) { helper(ctx); return 0, nil })
		main(ctx)
		return 0, nil
	}).Wait(ctx)
}

func TestABranchThatWasCutShortGetsNoFurtherOnReplay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			replay, listening := tally.Add("executions") > 1, make(chan struct{})
			inPhase(ctx, func(ctx durable.Context) {
				_, _ = durable.Step(ctx, "before", tally.Step("before"))
				close(listening)
				_, _ = receivePing(ctx, 0)
				_, _ = durable.Step(ctx, "after", tally.Step("after"))
			}, func(durable.Context) {
				if <-listening; replay {
					time.Sleep(100 * time.Millisecond) // A slow replay, with the signal there for the taking.
				}
			})
			n, err := receivePing(ctx, 0)
			assert.True(t, ctx.Patched("added later"), "the helper's records are not the body's")
			return n, err
		})}}, rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		assert.Equal(t, 7, rig.Result(r, run))
		assert.Equal(t, map[string]int{"executions": 2, "before": 1}, tally.All())
	})
}

func TestNewCodeThatWaitsForABranchThatWasCutShortRevivesIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		handler := func(waits bool) durable.Handler {
			return flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				n, _ := durable.Go(ctx, "phase", func(ctx durable.Context) (int, error) {
					if helper := durable.Go(ctx, "helper", func(ctx durable.Context) (int, error) { return receivePing(ctx, 0) }); waits {
						return helper.Wait(ctx)
					}
					return 0, nil
				}).Wait(ctx)
				if !waits {
					return receivePing(ctx, 0)
				}
				return n, nil
			})
		}
		v1 := deploy(r, "v1", handler(false))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		v1.Stop(r.Ctx)
		deploy(r, "v2", handler(true))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestAnAppendAfterABranchWasCutShortInItsOwnIsStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		log, committing := durable.Stream[int]{Name: "log"}, make(chan struct{})
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			inPhase(ctx, func(ctx durable.Context) { _ = log.Append(ctx, 1) }, func(durable.Context) { <-committing })
			return 0, log.Append(ctx, 2)
		}))
		cut, once := make(chan struct{}), sync.Once{}
		worker.After(func(batches []*store.Batch) error {
			for _, record := range rig.Records(batches) {
				if record.Kind == durabletype.KindCut {
					close(cut)
				} else {
					once.Do(func() { close(committing); rig.Await(r, cut) })
				}
			}
			return nil
		})
		rig.Result(r, rig.Start(r, flow, "run", 0))
		var items []int
		for item, err := range log.Read(r.Ctx, r.Client(), "run", 0) {
			require.NoError(t, err)
			items = append(items, item.Value)
		}
		assert.Equal(t, []int{1, 2}, items)
	})
}

func TestARecordOfTheOldRoundDoesNotLeakIntoTheNext(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		begun, startChild, continueAsNew := make(chan struct{}), make(chan struct{}), make(chan struct{})
		worker := r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, round int) (int, error) {
			future := durable.Go(ctx, "branch", func(ctx durable.Context) (int, error) {
				if round == 0 {
					close(begun)
					<-startChild
				}
				return child.Call(ctx, "", round)
			})
			if round == 0 {
				<-continueAsNew
				return 0, flow.ContinueAsNew(1)
			}
			return future.Wait(ctx)
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, begun)
		// Both arrive while another transaction is held up, so they share the next.
		var once sync.Once
		worker.Before(func(batches []*store.Batch) error {
			if len(batches[0].Locks) > 0 {
				once.Do(func() {
					for _, next := range []chan struct{}{startChild, continueAsNew} {
						close(next)
						time.Sleep(100 * time.Millisecond)
					}
				})
			}
			return nil
		})
		assert.ErrorIs(t, worker.Cancel(r.Ctx, "nobody", ""), durable.ErrNotFound)
		assert.Equal(t, 2, rig.Result(r, run))
	})
}

func TestATimeFarOffParksLikeAnyOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return durable.Race(ctx, "race", durable.At(time.Unix(1e13, 0)), durable.At(time.Unix(1<<62, 0)))
		}))
		rig.Start(r, flow, "run", 0)
		assert.Equal(t, 9999, r.Until("run", durable.Waiting).WakeAt.UTC().Year())
	})
}

// failsFirst is a step that succeeds from its second call on.
func failsFirst(tally *rig.Tally, name string) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		if tally.Add(name) == 1 {
			return 0, errDeclined
		}
		return 1, nil
	}
}

func TestARetryRedoesOnlyWhatEndedTheRunAndMissesNothingSince(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			kid, _ := child.Child(ctx, "kid", 0)
			if _, err := durable.GoStep(ctx, "primary", failsFirst(&tally, "primary")).Wait(ctx); err != nil {
				_, _ = durable.Step(ctx, "fallback", tally.Step("fallback"))
			}
			if _, err := durable.Step(ctx, "check", failsFirst(&tally, "check")); err != nil {
				_, _ = durable.Step(ctx, "apologise", tally.Step("apologise"), durable.AtMostOnce())
				return 0, err
			}
			_, _ = durable.Step(ctx, "pay", tally.Step("pay"), durable.AtMostOnce())
			return kid.Wait(ctx)
		}))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Failed)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "kid", 7))
		r.Until("kid", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.Equal(t, 7, rig.Result(r, run))
		assert.Equal(t, map[string]int{"primary": 1, "fallback": 1, "check": 2, "apologise": 1, "pay": 1}, tally.All())
	})
}

func TestAForkKeepsAnAtMostOnceStepThatStraddlesItsCut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate := rig.NewGate()
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			pay := durable.GoStep(ctx, "pay", func(ctx context.Context) (int, error) { return tally.Add("pay"), gate.Pass(ctx) }, durable.AtMostOnce())
			if ctx.UID() == "run" {
				<-gate.Entered
			}
			_, _ = durable.Step(ctx, "report", tally.Step("report"))
			gate.Open()
			return pay.Wait(ctx)
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		fork, err := r.Client().Fork(r.Ctx, "run", "report", "fork")
		require.NoError(t, err)
		assert.JSONEq(t, "1", string(rig.Result(r, fork)))
		assert.Equal(t, map[string]int{"pay": 1, "report": 2}, tally.All())
	})
}
