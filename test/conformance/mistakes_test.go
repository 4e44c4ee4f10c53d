package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

type money struct{ cents int }

func TestAResultThatWouldComeBackEmptyIsRefusedBeforeItsStepRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			price, err := durable.Step(ctx, "price", func(context.Context) (money, error) { return money{1999 * tally.Add("price")}, nil })
			return price.cents, err
		}))
		assert.Contains(t, rig.Failure(r, rig.Start(r, flow, "run", 0), durable.ErrBadValue).Message, "money")
		assert.Zero(t, tally.Get("price"))

		priced := durable.Workflow[money, int]{Name: "Priced"}
		_, err := priced.Start(r.Ctx, r.Client(), "", money{1})
		assert.ErrorIs(t, err, durable.ErrBadValue)
		assert.ErrorIs(t, durable.Signal[money]{Name: "price"}.Send(r.Ctx, r.Client(), "run", money{1}), durable.ErrBadValue)
		_, err = durable.NewInMemory(r.Ctx, handlers(priced.Handle(func(durable.Context, money) (int, error) { return 0, nil })))
		assert.ErrorContains(t, err, `workflow "Priced"`)
	})
}

func TestAStepInsideARetriedStepFailsItOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(outer durable.Context, way int) (int, error) {
			step := func(context.Context) (int, error) {
				tally.Add(fmt.Sprint(way))
				_, err := durable.Step(outer, "inner", give(1))
				if way == 1 {
					err = fmt.Errorf("paying: %v", err)
				}
				return 0, err
			}
			forever := durable.Retry(durable.RetryPolicy{Delay: time.Millisecond})
			if way == 2 {
				return durable.GoStep(outer, "outer", step, forever).Wait(outer)
			}
			return durable.Step(outer, "outer", step, forever)
		}))
		for way := range 3 {
			rig.Failure(r, rig.Start(r, flow, "", way), durable.ErrMisuse)
		}
		assert.Equal(t, map[string]int{"0": 1, "1": 1, "2": 1}, tally.All())
	})
}

func TestStepKeyOfAWrongContextFailsTheStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return durable.Step(ctx, "pay", func(context.Context) (int, error) { return len(durable.StepKey(context.Background())), nil })
		}))
		assert.Contains(t, rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrPanic).Message, "StepKey was given a context")
	})
}

func TestContinuingAsAnotherWorkflowStallsTheRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		trial, paid := durable.Workflow[int, int]{Name: "Trial"}, durable.Workflow[int, int]{Name: "Paid"}
		r.Worker(trial.Handle(func(_ durable.Context, n int) (int, error) { tally.Add("trial"); return 0, paid.ContinueAsNew(n) }))
		assert.Contains(t, rig.Stall(r, rig.Start(r, trial, "", 0), durable.ErrMisuse).Message, "Trial returned Paid.ContinueAsNew")
		assert.Equal(t, 1, tally.Get("trial"))
	})
}

func TestASignalOfAWrongNameOrTypeIsRefusedToItsSender(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		text := durable.Signal[string]{Name: "ping"}
		worker := r.Worker(flow.Handle(receivePing, ping), child.Handle(receivePing))
		declared, undeclared := rig.Start(r, flow, "declared", 0, durable.Delay(100*time.Millisecond)), rig.Start(r, child, "undeclared", 0)
		r.Until("undeclared", durable.Waiting)

		err := durable.Signal[int]{Name: "pnig"}.Send(r.Ctx, worker.Client, "declared", 1)
		assert.ErrorIs(t, err, durable.ErrInvalid)
		assert.ErrorContains(t, err, `no signal "pnig"; its Handle declares only ["ping"]`)
		for _, run := range []*durable.Run[int]{declared, undeclared} {
			assert.ErrorIs(t, text.Send(r.Ctx, r.Client(), run.UID, "text"), durable.ErrInvalid, run.UID)
			assert.Empty(t, r.Describe(run.UID).Signals)
			require.NoError(t, durable.Signal[json.RawMessage]{Name: "ping"}.Send(r.Ctx, r.Client(), run.UID, json.RawMessage("7")), "another type that fits")
			assert.Equal(t, 7, rig.Result(r, run))
		}
	})
}

func TestDuringADeployASignalIsTakenIfEitherVersionDeclaresIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		pong := durable.Signal[int]{Name: "pong"}
		old := deploy(r, "v1", flow.Handle(receivePing, ping))
		rig.Start(r, flow, "run", 0)
		require.ErrorIs(t, pong.Send(r.Ctx, old.Client, "run", 1), durable.ErrInvalid)
		deploy(r, "v2", flow.Handle(receivePing, ping, pong))
		assert.NoError(t, pong.Send(r.Ctx, old.Client, "run", 1))
	})
}

// The analyzer reports a loop over a map. This is what becomes of one that names its steps, and of the replacement that it gives.
func TestPayingEachEntryOfAMapAcrossARestartPaysNoneTwice(t *testing.T) {
	for name, sorted := range map[string]bool{"sorted": true, "in the map's order": false} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				worker := func(order ...string) *rig.Node {
					if sorted {
						slices.Sort(order)
					}
					return r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
						for i, who := range order {
							if i == 2 {
								_, _ = receivePing(ctx, 0)
							}
							_ = e.try(ctx, map[bool]string{true: "pay", false: "pay " + who}[sorted], who, 0, durable.AtMostOnce())
						}
						return 0, nil
					}))
				}
				first, run := worker("ann", "bob", "cy", "di"), rig.Start(r, flow, "run", 0)
				r.Until("run", durable.Waiting)
				first.Stop(r.Ctx)
				worker("cy", "ann", "di", "bob")
				send(r, "run", 0)
				if sorted {
					rig.Result(r, run)
					assert.Equal(t, map[string]int{"ann": 1, "bob": 1, "cy": 1, "di": 1}, e.All())
				} else {
					_ = rig.Stall(r, run, durable.ErrMismatch)
					assert.Equal(t, map[string]int{"ann": 1, "bob": 1}, e.All())
				}
			})
		})
	}
}
