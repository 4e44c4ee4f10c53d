package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// These are edits to the very place at which a run stands.

// holdUnder starts a run, and returns once one of its steps has come to the gate.
func holdUnder(r *rig.Rig, gate *rig.Gate, first body) *deployment {
	d := &deployment{Rig: r, run: rig.Start(r, flow, "run", 0)}
	d.deploy(first)
	rig.Await(r, gate.Entered)
	return d
}

// handOver stops the worker without waiting for its steps.
func (d *deployment) handOver() {
	ctx, cancel := context.WithTimeout(d.Ctx, time.Millisecond)
	defer cancel()
	d.worker.Stop(ctx)
}

func TestRenamingAMapThatIsUnderWayDoesNotRepeatItsFinishedItems(t *testing.T) {
	for _, standsAt := range []string{"step", "receive"} {
		t.Run(standsAt, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				gate := rig.NewGate()
				code := func(name string, options ...durable.Option) body {
					return func(ctx durable.Context, _ int) (int, error) {
						_, err := durable.Map(ctx, name, upTo(3), 1, func(ctx durable.Context, item int) (int, error) {
							if standsAt == "receive" {
								_, _ = receivePing(ctx, 0)
							}
							return durable.Step(ctx, "pay", func(ctx context.Context) (int, error) {
								if standsAt == "step" && item == 2 && name == "people" {
									return 0, gate.Pass(ctx)
								}
								return e.Add(fmt.Sprint(item)), nil
							})
						}, options...)
						return 0, err
					}
				}
				var d *deployment
				if standsAt == "step" {
					d = holdUnder(r, gate, code("people"))
					d.handOver()
				} else {
					d = parkUnder(r, code("people"))
					send(r, "run", 0)
					send(r, "run", 0)
					r.Eventually("two are paid", func() bool { return e.Get("1") == 1 && r.Describe("run").Status == durable.Waiting })
				}
				d.wakeUnder(code("staff"))
				assert.Contains(t, d.mismatch(), `if "staff" is the Go or Map that was "people", give it the option durable.Was("people")`)
				d.deploy(code("staff", durable.Was("people")))
				d.result()
				assert.Equal(t, map[string]int{"0": 1, "1": 1, "2": 1}, e.All())
			})
		})
	}
}

func TestTheLineForARemovedMapNamesTheMap(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "people", upTo(2), 2, func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "pay"); return receivePing(ctx, 0) })
			return 0, err
		})
		d.wakeUnder(func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "close"), nil })
		assert.Contains(t, d.mismatch(), `ctx.Removed("people")`)
		d.deploy(func(ctx durable.Context, _ int) (int, error) { ctx.Removed("people"); return e.do(ctx, "close"), nil })
		assert.Equal(t, 1, d.result())
	})
}

func TestPatchedIsFalseAtAStepThatWasInFlight(t *testing.T) {
	for name, stop := range map[string]func(*deployment){"handed over": (*deployment).handOver, "crashed": func(d *deployment) { d.worker.Crash() }} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				gate := rig.NewGate()
				d := holdUnder(r, gate, func(ctx durable.Context, _ int) (int, error) {
					e.do(ctx, "quote")
					return 0, durable.Do(ctx, "pay", gate.Pass)
				})
				stop(d)
				d.worker = nil
				d.deploy(func(ctx durable.Context, _ int) (int, error) {
					if e.do(ctx, "quote"); ctx.Patched("provider") {
						e.do(ctx, "pay another way")
					} else {
						e.do(ctx, "pay")
					}
					if ctx.Patched("receipt") {
						e.do(ctx, "receipt")
					}
					return 0, nil
				})
				d.result()
				assert.Equal(t, map[string]int{"quote": 1, "pay": 1, "receipt": 1}, e.All())
			})
		})
	}
}

func TestAnAddedSetDoesNotOverwriteALaterOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		stage, owner := durable.State[string]{Name: "stage"}, durable.State[string]{Name: "owner"}
		code := func(edited bool) body {
			return func(ctx durable.Context, _ int) (int, error) {
				if _ = owner.Set(ctx, "nobody"); edited {
					_, _ = stage.Set(ctx, "starting"), owner.Set(ctx, "billing")
				}
				e.do(ctx, "work")
				_ = stage.Set(ctx, "done")
				return receivePing(ctx, 0)
			}
		}
		d := parkUnder(r, code(false))
		d.wakeUnder(code(true))
		d.result()
		for state, want := range map[durable.State[string]]string{stage: "done", owner: "billing"} {
			got, _, err := state.Get(r.Ctx, r.Client(), "run")
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	})
}

func TestAForkCutsAnEditedRunInTheOrderOfItsCode(t *testing.T) {
	for from, want := range map[string]map[string]int{
		"mail":   {"fax": 1, "charge": 1, "mail": 2},
		"charge": {"fax": 1, "charge": 2, "mail": 2},
	} {
		t.Run(from, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(first string) body {
					return func(ctx durable.Context, _ int) (int, error) {
						e.do(ctx, first)
						e.do(ctx, "mail")
						return receivePing(ctx, 0)
					}
				}
				d := parkUnder(r, code("fax"))
				d.wakeUnder(code("charge"))
				d.mismatch()
				require.NoError(t, r.Client().Accept(r.Ctx, "run"))
				d.result()
				fork, err := r.Client().Fork(r.Ctx, "run", from, "fork")
				require.NoError(t, err)
				send(r, "fork", 0)
				rig.Result(r, fork)
				assert.Equal(t, want, e.All())
			})
		})
	}
}

func TestAnAddedGuardIsUndecidedAndGoesOnOnceAccepted(t *testing.T) {
	for name, refusal := range map[string]error{"with an error": errors.New("not allowed"), "quietly": nil} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(guarded bool) body {
					return func(ctx durable.Context, _ int) (int, error) {
						if guarded && e.do(ctx, "allowed") == 0 {
							return 0, refusal
						}
						e.do(ctx, "work")
						return receivePing(ctx, 0)
					}
				}
				d := parkUnder(r, code(false))
				d.wakeUnder(code(true))
				assert.Contains(t, d.mismatch(), "undecided")
				require.NoError(t, r.Client().Accept(r.Ctx, "run"))
				d.result()
				assert.Equal(t, map[string]int{"allowed": 1, "work": 1}, e.All())
			})
		})
	}
}

func TestAStallSaysWhenACancelIsWhatTurnedTheCodeAway(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		rest := func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "book"); return receivePing(ctx, 0) }
		d := parkUnder(r, rest)
		d.deploy(func(ctx durable.Context, _ int) (int, error) {
			if _, err := durable.Step(ctx, "log", e.Step("log")); err != nil {
				return 0, err
			}
			return rest(ctx, 0)
		})
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		message := d.mismatch()
		assert.Contains(t, message, "the run is cancelled")
		assert.Contains(t, message, "without cleaning up")
	})
}
