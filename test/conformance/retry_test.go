package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// try is a step that counts its calls under a label, and is declined the first so many times.
func (e *effects) try(ctx durable.Context, name, label string, failures int, options ...durable.Option) error {
	return durable.Do(ctx, name, func(context.Context) error {
		if e.Add(label) <= failures {
			return errDeclined
		}
		return nil
	}, options...)
}

// failUnder starts a run, and returns once it has failed.
func failUnder(r *rig.Rig, code body, pings ...int) *deployment {
	r.T.Helper()
	d := &deployment{Rig: r, run: rig.Start(r, flow, "run", 0)}
	for _, n := range pings {
		send(r, "run", n)
	}
	d.deploy(code)
	r.Until("run", durable.Failed)
	return d
}

func (d *deployment) retry(options ...durable.Option) {
	d.T.Helper()
	require.NoError(d.T, d.Client().Retry(d.Ctx, "run", options...))
}

func TestARetryLeavesAHandledFailureOfTheSameNameAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "pay", []string{"ann", "bob"}, 2, func(ctx durable.Context, who string) (int, error) {
				err := e.try(ctx, "wire", "wire "+who, 1)
				if err != nil && who == "ann" {
					err = e.try(ctx, "cheque", "cheque "+who, 0)
				}
				return 0, err
			})
			return 0, err
		})
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"wire ann": 1, "cheque ann": 1, "wire bob": 2}, e.All())
	})
}

func TestARetryPublishesAnewBetweenABranchsFailureAndALaterOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "each", upTo(1), 1, func(ctx durable.Context, _ int) (int, error) { return 0, e.try(ctx, "pack", "pack", 1) })
			outcome := durable.State[bool]{Name: "packed"}.Set(ctx, err == nil)
			return 0, errors.Join(err, outcome, e.try(ctx, "mail", "mail", 1))
		})
		d.retry()
		rig.Result(r, d.run)
		packed, _, err := durable.State[bool]{Name: "packed"}.Get(r.Ctx, r.Client(), "run")
		require.NoError(t, err)
		assert.True(t, packed)
	})
}

func TestAStepThatARetryCameToBeforeASecondFailureStaysBeforeIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			err := e.try(ctx, "pay", "pay", 1)
			if err == nil {
				err = e.try(ctx, "ship", "ship", 0)
			}
			return 0, errors.Join(err, e.try(ctx, "mail", "mail", 1))
		})
		d.retry()
		rig.Result(r, d.run)
		rig.Result(r, fork(r, "run", "mail", "fork"))
		assert.Equal(t, map[string]int{"pay": 2, "ship": 1, "mail": 3}, e.All())
	})
}

func TestAStepThatARetryCameToBeforeABranchStaysBeforeIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			err := e.try(ctx, "pay", "pay", 1)
			if err == nil {
				err = e.try(ctx, "ship", "ship", 0)
			}
			_, mailed := durable.GoStep(ctx, "mail", e.Step("mail")).Wait(ctx)
			return 0, errors.Join(err, mailed)
		})
		d.retry()
		rig.Result(r, d.run)
		rig.Result(r, fork(r, "run", "mail", "fork"))
		assert.Equal(t, map[string]int{"pay": 2, "ship": 1, "mail": 2}, e.All())
	})
}

func TestAChildThatOneRetryHasReadAgainIsNothingToTheNext(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		log := durable.Stream[int]{Name: "log"}
		r.Worker(
			child.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, e.try(ctx, "work", "work", 1) }),
			flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				side := durable.Go(ctx, "side", func(ctx durable.Context) (int, error) {
					if _, err := child.Call(ctx, "child", 0); err != nil {
						return 0, err
					}
					return 0, log.Append(ctx, 1)
				})
				mailed := e.try(ctx, "mail", "mail", 2)
				_, err := side.Wait(ctx)
				return 0, errors.Join(mailed, err)
			}))
		run := rig.Start(r, flow, "run", 0)
		for _, uid := range []string{"child", "run", "run"} {
			rig.Failure(r, run, errDeclined)
			require.NoError(t, r.Client().Retry(r.Ctx, uid))
			require.NoError(t, r.Client().Wait(r.Ctx, uid))
		}
		rig.Result(r, run)
		items := 0
		for _, err := range log.Read(r.Ctx, r.Client(), "run", 0) {
			require.NoError(t, err)
			items++
		}
		assert.Equal(t, 1, items)
	})
}

func TestOneRetryRepeatsEveryFailureOfTheEnding(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			var errs []error
			for i := range 5 {
				errs = append(errs, e.try(ctx, "send", fmt.Sprint(i), []int{1, 1, 0, 1, 0}[i]))
			}
			_ = e.try(ctx, "optional", "optional", 1)
			_, err := durable.Map(ctx, "each", upTo(6), 2, func(ctx durable.Context, i int) (int, error) {
				if err := e.try(ctx, "pack", fmt.Sprint("pack ", i), i%2); err != nil {
					return 0, fmt.Errorf("item %d: %w", i, err)
				}
				return 0, e.try(ctx, "ship", fmt.Sprint("ship ", i), 0)
			})
			return 0, errors.Join(append(errs, err)...)
		})
		d.retry()
		rig.Result(r, d.run)
		want := map[string]int{"0": 2, "1": 2, "2": 1, "3": 2, "4": 1, "optional": 1}
		for i := range 6 {
			want[fmt.Sprint("pack ", i)], want[fmt.Sprint("ship ", i)] = 1+i%2, 1
		}
		assert.Equal(t, want, e.All())
	})
}

func TestARetryDoesNotGuessAtAFailureThatTheRunMayHaveHandled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Go(ctx, "ann", func(ctx durable.Context) (int, error) { return 0, e.try(ctx, "wire", "wire", 1) }).Wait(ctx)
			if err != nil {
				e.do(ctx, "cheque")
			}
			return 0, errors.New("the books don't balance")
		})
		err := r.Client().Retry(r.Ctx, "run")
		require.ErrorIs(t, err, durable.ErrConflict)
		assert.ErrorContains(t, err, `"wire"`)
	})
}

func TestARetryRepeatsTheOnlyFailureIfTheEndingQuotesIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "pay", "pay", 1); err != nil {
				e.do(ctx, "report")
				return 0, fmt.Errorf("paying: %v", err)
			}
			return e.do(ctx, "ship"), nil
		})
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"pay": 2, "report": 1, "ship": 1}, e.All())
	})
}

func TestWhatFollowedAFailureIsDoneAnewButForItsSteps(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		stage, log := durable.State[string]{Name: "stage"}, durable.Stream[string]{Name: "log"}
		paid := rig.NewGate()
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			beside := durable.Go(ctx, "beside", func(ctx durable.Context) (int, error) {
				_ = durable.Do(ctx, "later", paid.Pass)
				return 0, log.Append(ctx, "independent")
			})
			failed := e.try(ctx, "pay", "pay", 2)
			paid.Open()
			_, _ = beside.Wait(ctx)
			if failed != nil {
				e.do(ctx, "report")
				_, _ = ping.Receive(ctx, 0)
				_ = stage.Set(ctx, "done")
				e.do(ctx, "release")
				return 0, failed
			}
			_ = stage.Set(ctx, "shipping")
			_ = stage.Set(ctx, "done")
			e.do(ctx, "release")
			first, _ := durable.Go(ctx, "address", func(ctx durable.Context) (int, error) { return ping.Receive(ctx, 0) }).Wait(ctx)
			second, err := ping.Receive(ctx, 0)
			return 10*first + second, err
		}, 1, 2)
		d.retry()
		rig.Failure(r, d.run, errDeclined)
		d.retry()
		assert.Equal(t, 12, rig.Result(r, d.run), "the signal is offered again, in its order")
		assert.Equal(t, map[string]int{"pay": 3, "report": 1, "release": 1}, e.All())
		last, _, err := stage.Get(r.Ctx, r.Client(), "run")
		require.NoError(t, err)
		assert.Equal(t, "done", last)
		items := 0
		for range log.Read(r.Ctx, r.Client(), "run", 0) {
			items++
		}
		assert.Equal(t, 1, items, "what only came later in time is not repeated")
	})
}

func TestARetryStallsRatherThanGiveAStepAnothersRecord(t *testing.T) {
	orders := []string{"a", "b"}
	forEach := func(e *effects, ship func(durable.Context, string)) body {
		return func(ctx durable.Context, _ int) (_ int, failed error) {
			for i, order := range orders {
				if err := e.try(ctx, "charge", "charge "+order, 1-i); err != nil {
					failed = err
				} else {
					ship(ctx, order)
				}
			}
			return 0, failed
		}
	}
	for name, code := range map[string]func(*effects) body{
		"a loop's next step": func(e *effects) body {
			return forEach(e, func(ctx durable.Context, order string) { _ = e.try(ctx, "ship", "ship "+order, 0) })
		},
		"a loop's branch": func(e *effects) body {
			return forEach(e, func(ctx durable.Context, order string) {
				_, _ = durable.GoStep(ctx, "ship", e.Step("ship "+order)).Wait(ctx)
			})
		},
		"a Map over those that passed": func(e *effects) body {
			return func(ctx durable.Context, _ int) (int, error) {
				failed, paid := e.try(ctx, "charge a", "charge a", 1), orders
				if failed != nil {
					paid = orders[1:]
				}
				_, err := durable.Map(ctx, "ship", paid, 2, func(ctx durable.Context, order string) (int, error) { return 0, e.try(ctx, "ship", "ship "+order, 0) })
				return 0, errors.Join(failed, err)
			}
		},
		"a step for the first to pass": func(e *effects) body {
			return func(ctx durable.Context, _ int) (_ int, failed error) {
				booked := false
				for i, who := range orders {
					if err := e.try(ctx, "check "+who, "check "+who, 1-i); err != nil {
						failed = err
					} else if !booked {
						booked = e.try(ctx, "book", "book "+who, 0) == nil
					}
				}
				return 0, failed
			}
		},
		"a fallback of the same name": func(e *effects) body {
			return func(ctx durable.Context, _ int) (int, error) {
				err := e.try(ctx, "pay", "card", 1)
				if err != nil {
					_ = e.try(ctx, "pay", "voucher", 0)
				}
				return 0, errors.Join(err, e.try(ctx, "pay", "postage", 0))
			}
		},
		"a repeated name on both ways": func(e *effects) body {
			return func(ctx durable.Context, _ int) (int, error) {
				_ = e.try(ctx, "notify", "begun", 0)
				if err := e.try(ctx, "pay", "pay", 1); err != nil {
					return 0, errors.Join(err, e.try(ctx, "notify", "failed", 0))
				}
				return 0, e.try(ctx, "notify", "paid", 0)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				d := failUnder(r, code(&e))
				before := e.All()
				d.retry()
				assert.Contains(t, rig.Stall(r, d.run, durable.ErrMismatch).Message, "after the retry")
				assert.Equal(t, before, e.All())
			})
		})
	}
}

func TestARetryWhoseRealAnswerAddsATurnStallsBeforeThatIsDone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (_ int, failed error) {
			for _, order := range []string{"a", "b"} {
				charge := give(1)
				if order == "a" {
					charge = failsOnce(&e.Tally, "charge a")
				}
				if paid, err := durable.Step(ctx, "charge", charge); paid == 1 {
					_ = e.try(ctx, "ship", "ship "+order, 0)
				} else {
					failed = errors.Join(failed, err)
				}
			}
			return 0, failed
		})
		d.retry()
		_ = rig.Stall(r, d.run, durable.ErrMismatch)
		assert.Equal(t, 1, e.Get("ship b"))
	})
}

func TestAcceptingARetrysDoubtHasItsRecordsAnswerInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (_ int, failed error) {
			for i := range 3 {
				failed = errors.Join(failed, e.try(ctx, "charge", fmt.Sprint("charge ", i), i%2))
				_ = e.try(ctx, "log", fmt.Sprint("log ", i), 0)
			}
			return 0, failed
		})
		d.retry()
		_ = rig.Stall(r, d.run, durable.ErrMismatch)
		require.NoError(t, r.Client().Accept(r.Ctx, "run"))
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"charge 0": 1, "charge 1": 2, "charge 2": 1, "log 0": 1, "log 1": 1, "log 2": 1}, e.All())
	})
}

func TestAFailureThatComesAgainReplaysItsCompensations(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "pay", "pay", 2); err != nil {
				return e.do(ctx, "undo") + e.do(ctx, "undo"), err
			}
			return e.do(ctx, "ship"), nil
		})
		d.retry()
		rig.Failure(r, d.run, errDeclined)
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"pay": 3, "undo": 2, "ship": 1}, e.All())
	})
}

func TestARetryUnderChangedCodeStillNoticesARenameBesideTheFailure(t *testing.T) {
	for renamed, names := range map[string][2]string{"step": {"tell", "send mail"}, "branch": {"inform", "mail"}} {
		t.Run(renamed, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				failed := rig.NewGate()
				code := func(branch, mail string) body {
					return func(ctx durable.Context, _ int) (int, error) {
						pay := durable.Go(ctx, "pay", func(ctx durable.Context) (int, error) { defer failed.Open(); return 0, e.try(ctx, "pay", "pay", 1) })
						_, err := durable.All(ctx, pay, durable.Go(ctx, branch, func(ctx durable.Context) (int, error) {
							return 0, durable.Do(ctx, mail, func(ctx context.Context) error { e.Add("mail"); return failed.Pass(ctx) })
						}))
						return 0, err
					}
				}
				d := failUnder(r, code("tell", "mail"))
				d.deploy(code(names[0], names[1]))
				d.retry()
				_ = rig.Stall(r, d.run, durable.ErrMismatch)
				d.deploy(code("tell", "mail"))
				rig.Result(r, d.run)
				assert.Equal(t, map[string]int{"pay": 2, "mail": 1}, e.All())
			})
		})
	}
}

func TestARetryGoesOnUnderCodeThatReplacesTheFailedStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		code := func(pay string, failures int) body {
			return func(ctx durable.Context, _ int) (int, error) {
				e.do(ctx, "quote")
				_, err := durable.Go(ctx, "payment", func(ctx durable.Context) (int, error) { return 0, e.try(ctx, pay, pay, failures) }).Wait(ctx)
				if err != nil {
					return e.do(ctx, "report"), err
				}
				return e.do(ctx, "ship"), nil
			}
		}
		d := failUnder(r, code("wire", 1))
		d.deploy(code("card", 0))
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"quote": 1, "wire": 1, "card": 1, "report": 1, "ship": 1}, e.All())
	})
}

func TestAParentWithNoRoomForAChildsResultFailsWithItsOwnError(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, err := child.Call(ctx, "child", 1)
			if err != nil {
				return e.do(ctx, "compensate"), nil
			}
			return n, nil
		}))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		require.NoError(t, worker.Runner().Do(r.Ctx, 0, transition.WithRun(store.Ref{UID: "run"}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			r.InboxBytes = durabletype.MaxHistoryBytes
			t.Touch(r)
			return nil, nil
		})))
		r.Worker(child.Handle(double))
		failure := rig.Failure(r, run, durable.ErrTooLarge)
		assert.Contains(t, failure.Message, `"child", which is completed`)
		assert.Contains(t, failure.Message, fmt.Sprint(durabletype.MaxHistoryBytes))
		assert.Empty(t, e.All())
	})
}

func TestRedoDoesNotCountTheFailuresThatAnEarlierRetryLeftBehind(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "pay", "pay", 1); err != nil {
				_, _ = durable.Go(ctx, "sorry", func(ctx durable.Context) (int, error) {
					return 0, errors.Join(e.try(ctx, "mail", "apology", 1), e.try(ctx, "page", "page", 1))
				}).Wait(ctx)
				return 0, err
			}
			return 0, e.try(ctx, "mail", "receipt", 1)
		})
		d.retry()
		rig.Failure(r, d.run, errDeclined)
		err := r.Client().Retry(r.Ctx, "run", durable.Redo("page"))
		assert.ErrorIs(t, err, durable.ErrInvalid)
		assert.ErrorContains(t, err, `"/sorry/page#0"`)
		d.retry(durable.Redo("mail"))
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"pay": 2, "apology": 1, "page": 1, "receipt": 2}, e.All())
	})
}
