package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

type body = func(durable.Context, int) (int, error)

// effects makes steps that count their calls.
type effects struct{ rig.Tally }

func (e *effects) do(ctx durable.Context, name string, options ...durable.Option) int {
	n, _ := durable.Step(ctx, name, e.Step(name), options...)
	return n
}

// deployment is a parked run, and the one worker that there is at a time.
type deployment struct {
	*rig.Rig
	run    *durable.Run[int]
	worker *rig.Node
	builds int
}

// parkUnder starts a run, and returns once it waits for a ping.
func parkUnder(r *rig.Rig, first body) *deployment {
	d := &deployment{Rig: r, run: rig.Start(r, flow, "run", 0)}
	d.deploy(first)
	r.Eventually("the run waits for a ping", func() bool { return slices.Contains(r.Describe("run").WaitingOn, "signal:ping") })
	return d
}

func (d *deployment) deploy(code body) {
	if d.worker != nil {
		d.worker.Stop(d.Ctx)
	}
	d.builds++
	d.worker = d.Node(durable.Config{Version: fmt.Sprint("v", d.builds), Workflows: []durable.Handler{flow.Handle(code)}}, rig.NoCache)
}

// wakeUnder deploys code, and sends the ping.
func (d *deployment) wakeUnder(code body) { d.deploy(code); send(d.Rig, "run", 0) }

func (d *deployment) mismatch() string { return rig.Stall(d.Rig, d.run, durable.ErrMismatch).Message }

func (d *deployment) result() int { return rig.Result(d.Rig, d.run) }

// sleepsFor waits until the run is asleep for about so long.
func (d *deployment) sleepsFor(duration time.Duration) {
	d.Eventually("the run sleeps for "+duration.String(), func() bool {
		run := d.Describe("run")
		require.False(d.T, run.Status.Ended() || run.Stalled != nil, "%s %v", run.Status, run.Stalled)
		return time.Until(run.WakeAt) > duration*9/10
	})
}

const month = 30 * 24 * time.Hour

func TestDeletingASleepDoesNotShortenALaterOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		rest := func(ctx durable.Context, _ int) (int, error) {
			_, _ = receivePing(ctx, 0)
			_ = durable.Sleep(ctx, month)
			return e.do(ctx, "charge"), nil
		}
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Sleep(ctx, time.Millisecond)
			return rest(ctx, 0)
		})
		d.wakeUnder(rest)
		d.sleepsFor(month)
		assert.Zero(t, e.Get("charge"))
	})
}

func TestDeletingOneOfTwoSleepsThatLookAlikeStallsUntilTheCodeSaysWhich(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		code := func(first func(durable.Context)) body {
			return func(ctx durable.Context, _ int) (int, error) {
				first(ctx)
				_, _ = receivePing(ctx, 0)
				return 1, durable.Sleep(ctx, time.Millisecond)
			}
		}
		d := parkUnder(r, code(func(ctx durable.Context) { _ = durable.Sleep(ctx, time.Millisecond) }))
		d.wakeUnder(code(func(durable.Context) {}))
		assert.Contains(t, d.mismatch(), `ctx.Removed("sleep")`)
		d.deploy(code(func(ctx durable.Context) { ctx.Removed("sleep") }))
		assert.Equal(t, 1, d.result())
		sleeps := slices.DeleteFunc(r.Describe("run").Steps, func(s durable.StepInfo) bool { return s.Name != "sleep" })
		assert.Len(t, sleeps, 2, "the second had a record of its own")
	})
}

func TestASleepAddedAheadOfOneUnderWayDoesNotRestartIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		code := func(added bool) body {
			return func(ctx durable.Context, _ int) (int, error) {
				durable.Go(ctx, "wake", func(ctx durable.Context) (int, error) { _, _ = receivePing(ctx, 0); return e.do(ctx, "woken"), nil })
				if added {
					_ = durable.Sleep(ctx, time.Millisecond)
				}
				return 0, durable.Sleep(ctx, time.Hour)
			}
		}
		d := parkUnder(r, code(false))
		wakeAt := r.Describe("run").WakeAt
		d.wakeUnder(code(true))
		r.Eventually("the added sleep is over", func() bool {
			run := r.Describe("run")
			return e.Get("woken") == 1 && run.Status == durable.Waiting && time.Until(run.WakeAt) > time.Minute
		})
		assert.True(t, wakeAt.Equal(r.Describe("run").WakeAt))
	})
}

func TestAnAppendAddedAheadOfARecordedOneAppearsAndTheOldOneDoesNotTwice(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		log := durable.Stream[string]{Name: "log"}
		code := func(items ...string) body {
			return func(ctx durable.Context, _ int) (int, error) {
				for _, item := range items {
					_ = log.Append(ctx, item)
				}
				return receivePing(ctx, 0)
			}
		}
		d := parkUnder(r, code("old"))
		d.wakeUnder(code("new", "old"))
		d.result()
		values, _ := drain(t, log.Read(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, []string{"old", "new"}, values)
	})
}

func TestAPublishedValueOrAPastSleepThatHasChangedInPlaceIsNotDoneAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		log := durable.Stream[string]{Name: "log"}
		code := func(item string, pause time.Duration) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_, _ = log.Append(ctx, item), durable.Sleep(ctx, pause)
				return receivePing(ctx, 0)
			}
		}
		d := parkUnder(r, code("old", time.Millisecond))
		d.wakeUnder(code("reworded", month))
		d.result()
		values, _ := drain(t, log.Read(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, []string{"old"}, values)
	})
}

func TestALoopThatGainsOrLosesATurnOnCoveredGroundStalls(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		from := func(first int) body {
			return func(ctx durable.Context, _ int) (sum int, _ error) {
				for i := first; i < 3; i++ {
					n, _ := durable.Step(ctx, "turn", func(context.Context) (int, error) { e.Add("turn"); return i, nil })
					sum += n
				}
				_, _ = receivePing(ctx, 0)
				return sum + 100*e.do(ctx, "after"), nil
			}
		}
		d := parkUnder(r, from(0))
		d.wakeUnder(from(1))
		assert.Contains(t, d.mismatch(), `fewer of step "turn"`)
		d.deploy(from(-1))
		r.Eventually("the third build has stalled", func() bool { s := r.Describe("run").Stalled; return s != nil && s.Version == "v3" })
		assert.Contains(t, d.mismatch(), `more of step "turn"`)
		d.deploy(from(0))
		assert.Equal(t, 103, d.result())
		assert.Equal(t, map[string]int{"turn": 3, "after": 1}, e.All())
	})
}

func TestARacesWinnerIsStillItsOwnTimerWhenAnotherIsRemoved(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		racing := func(cases ...durable.Case) body {
			return func(ctx durable.Context, _ int) (int, error) {
				winner, _ := durable.Race(ctx, "deadline", cases...)
				_, err := receivePing(ctx, 0)
				return winner, err
			}
		}
		soon, late := durable.After(time.Millisecond), durable.After(month)
		d := parkUnder(r, racing(soon, late))
		d.wakeUnder(racing(late))
		assert.Contains(t, d.mismatch(), "no longer waits for")
		d.deploy(racing(late, soon))
		assert.Equal(t, 1, d.result())
	})
}

func TestTheSameBuildStallsBeforeItTakesAnotherWay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		var saleIsOver atomic.Bool
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if saleIsOver.Load() {
				e.do(ctx, "charge-full")
			} else {
				e.do(ctx, "charge-sale")
			}
			return receivePing(ctx, 0)
		})
		saleIsOver.Store(true)
		send(r, "run", 0)
		message := d.mismatch()
		for _, part := range []string{"the same build", `recorded:    step "charge-sale"`, `reached:     step "charge-full", at conformance/edits_test.go:`} {
			assert.Contains(t, message, part)
		}
		saleIsOver.Store(false)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		d.result()
		assert.Equal(t, map[string]int{"charge-sale": 1}, e.All())
	})
}

func TestTheSameBuildStallsAtAStepThatItHadPassedOver(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		var extra atomic.Bool
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if extra.Load() {
				e.do(ctx, "extra")
			}
			e.do(ctx, "charge")
			return receivePing(ctx, 0)
		})
		extra.Store(true)
		send(r, "run", 0)
		assert.Contains(t, d.mismatch(), `step "extra"`)
		assert.Equal(t, map[string]int{"charge": 1}, e.All())
	})
}

func TestARenamedOrMovedStepStallsAndTheLineInItsMessageSettlesIt(t *testing.T) {
	type edit func(ctx durable.Context, step func(context.Context) (int, error), options ...durable.Option) (int, error)
	plain := func(name string) edit {
		return func(ctx durable.Context, step func(context.Context) (int, error), options ...durable.Option) (int, error) {
			return durable.Step(ctx, name, step, options...)
		}
	}
	inBranch := func(ctx durable.Context, step func(context.Context) (int, error), options ...durable.Option) (int, error) {
		return durable.Go(ctx, "notify", func(ctx durable.Context) (int, error) { return plain("send-mail")(ctx, step, options...) }).Wait(ctx)
	}
	inGoStep := func(ctx durable.Context, step func(context.Context) (int, error), options ...durable.Option) (int, error) {
		return durable.GoStep(ctx, "send-mail", step, options...).Wait(ctx)
	}
	for name, c := range map[string]struct {
		before, after edit
		line          string
		was           durable.Option
	}{
		"renamed":       {plain("send-mail"), plain("send_mail"), `durable.Was("send-mail")`, durable.Was("send-mail")},
		"into Go":       {plain("send-mail"), inBranch, `durable.Was("send-mail")`, durable.Was("send-mail")},
		"into GoStep":   {plain("send-mail"), inGoStep, `durable.Was("send-mail")`, durable.Was("send-mail")},
		"out of GoStep": {inGoStep, plain("send-mail"), `durable.Was("send-mail")`, durable.Was("send-mail")},
		"out of Go":     {inBranch, plain("send-mail"), `durable.Was("send-mail", "notify")`, durable.Was("send-mail", "notify")},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(edit edit, options ...durable.Option) body {
					return func(ctx durable.Context, _ int) (int, error) {
						n, _ := edit(ctx, e.Step("mail"), append(options, durable.AtMostOnce())...)
						_, err := receivePing(ctx, 0)
						return n, err
					}
				}
				d := parkUnder(r, code(c.before))
				d.wakeUnder(code(c.after))
				message := d.mismatch()
				assert.Contains(t, message, c.line)
				assert.Contains(t, message, "conformance/edits_test.go:")
				assert.Equal(t, name != "renamed", strings.Contains(message, "in branch"), message)
				d.deploy(code(c.after, c.was))
				assert.Equal(t, 1, d.result())
				assert.Equal(t, 1, e.Get("mail"))
			})
		})
	}
}

func TestARenamedMapKeepsItsItemsRecordsWithWas(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		code := func(name string, limit int, options ...durable.Option) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_, _ = durable.Map(ctx, name, upTo(20), limit, func(ctx durable.Context, _ int) (int, error) { return e.do(ctx, "pay"), nil }, options...)
				return receivePing(ctx, 0)
			}
		}
		d := parkUnder(r, code("people", 5))
		d.wakeUnder(code("staff", 5))
		d.mismatch()
		d.deploy(code("staff", 2, durable.Was("people")))
		d.result()
		assert.Equal(t, 20, e.Get("pay"))
	})
}

func TestRemovingOneStepAndAddingAnotherNeedsALineOrAnOperatorsWord(t *testing.T) {
	for _, settle := range []string{"Added", "Removed", "Accept"} {
		t.Run(settle, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(first func(durable.Context)) body {
					return func(ctx durable.Context, _ int) (int, error) { first(ctx); return receivePing(ctx, 0) }
				}
				d := parkUnder(r, code(func(ctx durable.Context) { e.do(ctx, "fax") }))
				d.wakeUnder(code(func(ctx durable.Context) { e.do(ctx, "text") }))
				assert.Contains(t, d.mismatch(), "durable.Added()")
				assert.Zero(t, e.Get("text"))
				switch settle {
				case "Added":
					d.deploy(code(func(ctx durable.Context) { e.do(ctx, "text", durable.Added()) }))
				case "Removed":
					d.deploy(code(func(ctx durable.Context) { ctx.Removed("fax"); e.do(ctx, "text") }))
				default:
					assert.True(t, r.Describe("run").Stalled.Acceptable)
					require.NoError(t, r.Client().Accept(r.Ctx, "run", durable.By("operator")))
					assert.True(t, slices.ContainsFunc(r.Describe("run").Steps, func(s durable.StepInfo) bool {
						return s.Kind == "accepted" && strings.Contains(string(s.Result), "operator")
					}))
				}
				d.result()
				assert.Equal(t, map[string]int{"fax": 1, "text": 1}, e.All())
			})
		})
	}
}

func TestANewStepWhoseRealAnswerSteersPastARecordIsRehearsedAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		old := func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "charge-card"); return receivePing(ctx, 0) }
		d := parkUnder(r, old)
		d.wakeUnder(func(ctx durable.Context, _ int) (int, error) {
			if e.do(ctx, "has-wallet") == 0 {
				return old(ctx, 0)
			}
			e.do(ctx, "charge-wallet")
			return receivePing(ctx, 0)
		})
		assert.Contains(t, d.mismatch(), `"charge-wallet"`)
		d.deploy(old)
		d.result()
		assert.Equal(t, map[string]int{"charge-card": 1, "has-wallet": 1}, e.All())
	})
}

func TestARehearsalThatInventedAnswersLeadAstrayStallsAsUndecided(t *testing.T) {
	for want, astray := range map[string]func(*effects, durable.Context){
		"after an invented answer": func(e *effects, ctx durable.Context) { _ = 1 / e.do(ctx, "rate") },
		"1000 more new operations": func(e *effects, ctx durable.Context) {
			for e.do(ctx, "ready") == 0 {
				continue
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				old := func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "charge"); return receivePing(ctx, 0) }
				d := parkUnder(r, old)
				d.wakeUnder(func(ctx durable.Context, _ int) (int, error) { astray(&e, ctx); return old(ctx, 0) })
				message := d.mismatch()
				assert.Contains(t, message, "undecided")
				assert.Contains(t, message, want)
				assert.Len(t, e.All(), 1, "the rehearsal called no step")

				require.NoError(t, r.Client().Accept(r.Ctx, "run"))
				d.result()
				assert.Equal(t, 1, e.Get("charge"))
			})
		})
	}
}

func TestARehearsalIsSilent(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := parkUnder(r, func(ctx durable.Context, _ int) (int, error) { e.do(ctx, "old"); return receivePing(ctx, 0) })
		d.worker.Stop(r.Ctx)
		log := &logBuffer{}
		r.Node(durable.Config{Version: "next", Logger: log.logger(), Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			e.do(ctx, "new")
			ctx.Logger().Info("after the new step")
			e.do(ctx, "old")
			return receivePing(ctx, 0)
		})}})
		send(r, "run", 0)
		d.result()
		assert.Equal(t, 1, log.count("after the new step"))
		assert.Equal(t, map[string]int{"old": 1, "new": 1}, e.All())
	})
}

func TestARenamedFieldStallsAndAnAddedOrRemovedOneDoesNot(t *testing.T) {
	type stored struct{ Cents, Tax int }
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		d := parkUnder(r, quoting(stored{Cents: 1999}, func(q stored) int { return q.Cents }))
		type renamed struct{ Amount, Tax int }
		d.wakeUnder(quoting(renamed{}, func(q renamed) int { return q.Amount }))
		message := d.mismatch()
		assert.Contains(t, message, "Cents")
		assert.Contains(t, message, "Amount")

		type grown struct{ Cents, Tax, Tip int }
		d.deploy(quoting(grown{}, func(q grown) int { return q.Cents }))
		assert.Equal(t, 1999, d.result())
	})
}

func quoting[T any](quote T, cents func(T) int) body {
	return func(ctx durable.Context, _ int) (int, error) {
		quote, _ := durable.Step(ctx, "quote", give(quote))
		_, err := receivePing(ctx, 0)
		return cents(quote), err
	}
}

func TestWasDoesNotShareALoopsRecordsAmongBranchesThatRunAtOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		charge := func(i int) func(durable.Context) (int, error) {
			return func(ctx durable.Context) (int, error) {
				return durable.Step(ctx, "charge", give(i), durable.Was("charge"))
			}
		}
		inTurn := func(call func(durable.Context, int) (int, error)) body {
			return func(ctx durable.Context, _ int) (digits int, _ error) {
				for i := range 4 {
					n, _ := call(ctx, i+1)
					digits = 10*digits + n
				}
				_, err := receivePing(ctx, 0)
				return digits, err
			}
		}
		d := parkUnder(r, inTurn(func(ctx durable.Context, i int) (int, error) { return charge(i)(ctx) }))
		d.wakeUnder(func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Map(ctx, "all", upTo(4), 4, func(ctx durable.Context, i int) (int, error) { return charge(i)(ctx) })
			return receivePing(ctx, 0)
		})
		assert.Contains(t, d.mismatch(), "which record is whose")

		d.deploy(inTurn(func(ctx durable.Context, _ int) (int, error) { return durable.Go(ctx, "one", charge(0)).Wait(ctx) }))
		assert.Equal(t, 1234, d.result(), "branches that take turns have an order")
	})
}

func TestWasLeavesAloneAnotherStepThatStillHasTheFormerName(t *testing.T) {
	for name, step := range map[string]func(durable.Context, string, int, ...durable.Option) int{
		"Step": func(ctx durable.Context, name string, n int, options ...durable.Option) int {
			n, _ = durable.Step(ctx, name, give(n), options...)
			return n
		},
		"GoStep": func(ctx durable.Context, name string, n int, options ...durable.Option) int {
			n, _ = durable.GoStep(ctx, name, give(n), options...).Wait(ctx)
			return n
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				code := func(ctx durable.Context, _ int) (int, error) {
					n := 10*step(ctx, "notify_start", 1, durable.Was("notify")) + step(ctx, "notify", 2)
					_, _ = receivePing(ctx, 0)
					_, err := receivePing(ctx, 0)
					return n, err
				}
				d := parkUnder(r, code)
				send(r, "run", 0)
				r.Until("run", durable.Waiting)
				d.wakeUnder(code)
				assert.Equal(t, 12, d.result())
			})
		})
	}
}

func TestPatchedIsFalseWhereverTheRunHasGoneBeyondIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		code := func(edited bool) body {
			patch := func(ctx durable.Context, name string) {
				if edited && ctx.Patched(name) {
					e.do(ctx, name)
				}
			}
			return func(ctx durable.Context, _ int) (int, error) {
				_, _ = durable.Go(ctx, "branch", func(ctx durable.Context) (int, error) {
					e.do(ctx, "work")
					patch(ctx, "at the end of a branch that was joined")
					return 0, nil
				}).Wait(ctx)
				e.do(ctx, "invoice")
				patch(ctx, "before where it is parked")
				_, err := receivePing(ctx, 0)
				patch(ctx, "ahead")
				return 0, err
			}
		}
		d := parkUnder(r, code(false))
		d.wakeUnder(code(true))
		d.result()
		assert.Equal(t, map[string]int{"work": 1, "invoice": 1, "ahead": 1}, e.All())
	})
}

func TestAStepThatSteersAddedToEachTurnOrItemTakesOnlyAFewRehearsals(t *testing.T) {
	const items = 200
	for _, shape := range []string{"loop", "map"} {
		t.Run(shape, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(edited bool) body {
					item := func(ctx durable.Context, i int) (int, error) {
						if edited {
							if large, _ := durable.Step(ctx, "check", give(i%3 == 0)); large {
								e.do(ctx, "audit")
							}
						}
						return e.do(ctx, "work"), nil
					}
					return func(ctx durable.Context, _ int) (int, error) {
						if shape == "map" {
							_, _ = durable.Map(ctx, "items", upTo(items), 1, item)
						}
						for i := 0; shape == "loop" && i < items; i++ {
							_, _ = item(ctx, i)
						}
						_, _ = receivePing(ctx, 0)
						return receivePing(ctx, 0)
					}
				}
				d := parkUnder(r, code(false))
				d.wakeUnder(code(true))
				r.Until("run", durable.Waiting)
				d.wakeUnder(code(true)) // Another build of the same code finds everything in its place.
				d.result()
				assert.Equal(t, map[string]int{"work": items, "audit": (items + 2) / 3}, e.All())
				assert.Less(t, len(slices.DeleteFunc(r.Describe("run").Steps, func(s durable.StepInfo) bool { return s.Kind != "verdict" })), 5)
			})
		})
	}
}
