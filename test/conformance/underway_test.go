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

func TestASetStandsThoughABranchThatWasCutShortHadSetThatState(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		status, gate := durable.State[string]{Name: "status"}, rig.NewGate()
		code := func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
				durable.Go(ctx, "ticker", func(ctx durable.Context) (int, error) {
					for range 200 {
						_ = status.Set(ctx, "working")
					}
					gate.Open()
					return 0, durable.Sleep(ctx, month)
				})
				return 0, durable.Do(ctx, "work", gate.Pass)
			}).Wait(ctx)
			_, _ = receivePing(ctx, 0)
			return 0, status.Set(ctx, "done")
		}
		d := parkUnder(r, code)
		send(r, "run", 0)
		d.result()
		got, _, err := status.Get(r.Ctx, r.Client(), "run")
		require.NoError(t, err)
		assert.Equal(t, "done", got)
	})
}

// patchedPay is a step whose old way, which the first build has too, is held at a gate in that build.
func patchedPay(ctx durable.Context, e *effects, first *rig.Gate) {
	switch {
	case first != nil:
		_ = durable.Do(ctx, "pay", first.Pass)
	case ctx.Patched("provider"):
		e.do(ctx, "pay another way")
	default:
		e.do(ctx, "pay")
	}
}

func TestPatchedIsFalseWhereAWorkerDiedAfterAChildAndThoughTheRunHasStalledSince(t *testing.T) {
	for _, stalls := range []bool{false, true} {
		t.Run(fmt.Sprint("stalls ", stalls), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				gate := rig.NewGate()
				code := func(first *rig.Gate) body {
					return func(ctx durable.Context, depth int) (int, error) {
						if depth == 0 {
							_, _ = flow.Call(ctx, "", 1)
							patchedPay(ctx, &e, first)
						}
						return 0, nil
					}
				}
				d := holdUnder(r, gate, code(gate))
				d.worker.Crash()
				if d.worker = nil; stalls {
					d.deploy(func(durable.Context, int) (int, error) { panic("a bug") })
					_ = rig.Stall(r, d.run, durable.ErrPanic)
				}
				d.deploy(code(nil))
				d.result()
				assert.Equal(t, map[string]int{"pay": 1}, e.All())
			})
		})
	}
}

func TestPatchedIsTrueInTheItemsThatADeadWorkerHadNotBegun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		gate := rig.NewGate()
		code := func(first *rig.Gate) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_, err := durable.Map(ctx, "people", upTo(20), 2, func(ctx durable.Context, _ int) (int, error) { patchedPay(ctx, &e, first); return 0, nil })
				return 0, err
			}
		}
		d := holdUnder(r, gate, code(gate))
		d.worker.Crash()
		d.worker = nil
		d.deploy(code(nil))
		d.result()
		assert.Equal(t, map[string]int{"pay": 2, "pay another way": 18}, e.All())
	})
}

func TestAnAddedSetLeavesTheValueOfALaterStepAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		stage := durable.State[string]{Name: "stage"}
		ship := func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Do(ctx, "ship", func(ctx context.Context) error { return stage.SetInStep(ctx, "shipped") })
			return receivePing(ctx, 0)
		}
		d := parkUnder(r, ship)
		d.wakeUnder(func(ctx durable.Context, _ int) (int, error) { _ = stage.Set(ctx, "packing"); return ship(ctx, 0) })
		rig.Result(r, d.run)
		got, _, err := stage.Get(r.Ctx, r.Client(), "run")
		require.NoError(t, err)
		assert.Equal(t, "shipped", got)
	})
}
