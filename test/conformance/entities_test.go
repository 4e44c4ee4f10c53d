package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// runsOf returns a uid's runs, the first first.
func runsOf(r *rig.Rig, uid string) (runs []*durable.Description) {
	for ; uid != ""; uid = runs[0].Previous {
		runs = slices.Insert(runs, 0, r.Describe(uid))
	}
	return runs
}

func TestAUIDIsStartedAgainOnlyWhenAskedAndEarlierRunsStayReadable(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, n int) (int, error) {
			e.do(ctx, "greet "+ctx.UID())
			if _, err := receivePing(ctx, 0); err != nil {
				return 0, err
			}
			return n, e.try(ctx, "pay", "pay", 1)
		}))
		first := rig.Start(r, flow, "run", 1, durable.StartAgain())
		assert.True(t, rig.Start(r, flow, "run", 0, durable.StartAgain()).Existed, "it is open")
		send(r, "run", 0)
		rig.Failure(r, first, errDeclined)
		assert.True(t, rig.Start(r, flow, "run", 0).Existed)
		_, err := child.Start(r.Ctx, r.Client(), "run", 0, durable.StartAgain())
		assert.ErrorIs(t, err, durable.ErrUIDTaken)

		second := rig.Start(r, flow, "run", 2, durable.StartAgain())
		send(r, "run", 0)
		assert.Equal(t, 2, rig.Result(r, second))
		rig.Failure(r, first, errDeclined)
		runs := runsOf(r, "run")
		require.Len(t, runs, 2)
		assert.JSONEq(t, "1", string(runs[0].Input))
		assert.Len(t, list(r, durable.Filter{UIDPrefix: "run~"}), 1)

		_, err = flow.Start(r.Ctx, r.Client(), runs[0].UID, 0, durable.StartAgain())
		assert.ErrorIs(t, err, durable.ErrInvalid)
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), runs[0].UID, 0, flow.OrStart(0)), durable.ErrInvalid)
		assert.ErrorContains(t, r.Client().Retry(r.Ctx, runs[0].UID), "started again")
		assert.Equal(t, 1, rig.Result(r, fork(r, runs[0].UID, "pay", "fork")))
		assert.Equal(t, 2, e.Get("greet run"))
	})
}

func TestEveryMessageSentOrStartedIsReadOnceByOneRunAtATime(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		var commits atomic.Int64
		loseSome := rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if rig.Writes(batches) && commits.Add(1)%7 == 0 {
					return rig.ErrCut
				}
				return nil
			})
		})
		const senders, each = 3, 8
		open, read := newGauge(), make(chan int, 2*senders*each)
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, _ := receivePing(ctx, 0)
			return 0, durable.Do(ctx, "handle", func(ctx context.Context) error {
				defer open.enter("run")()
				if tally.Add(durable.StepKey(ctx)) == 1 {
					read <- n
				}
				return nil
			})
		})
		r.Node(handlers(handler), loseSome)
		r.Node(handlers(handler), loseSome)
		var all sync.WaitGroup
		sendAll := func() {
			for sender := range senders {
				client := r.Node(durable.Config{}, loseSome).Client
				all.Go(func() {
					for i := range each {
						n := sender*each + i
						assert.NoError(t, ping.Send(r.Ctx, client, "run", n, flow.OrStart(0), durable.IdempotencyKey(fmt.Sprint(n))))
					}
				})
			}
			all.Wait()
		}
		sendAll()
		var got [senders][]int
		for range senders * each {
			n := rig.Await(r, read)
			got[n/each] = append(got[n/each], n%each)
		}
		assert.Equal(t, [senders][]int{upTo(each), upTo(each), upTo(each)}, got)
		r.Until("run", durable.Completed)
		sendAll()
		assert.Len(t, runsOf(r, "run"), senders*each, "a key holds across the uid's runs")
		assert.Equal(t, 1, open.highest("run"))
	})
}

func TestAnUpdateThatARunLeavesUnreadIsAnsweredByTheNext(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			if n == 0 {
				return receivePing(ctx, 0)
			}
			call, err := add.Receive(ctx, durable.Forever)
			if n != 9 || ctx.Labels()["plan"] != "pro" {
				err = errors.New("the message's start is lost")
			}
			return 0, errors.Join(err, call.Reply(ctx, 1))
		}))
		rig.Start(r, flow, "run", 0)
		plain := callInBackground(r, "run", 1)
		starting := callInBackground(r, "run", 2, flow.OrStart(9, durable.Labels(map[string]string{"plan": "pro"})))
		require.NoError(t, r.Client().Terminate(r.Ctx, "run", ""))
		assert.ErrorIs(t, rig.Await(r, plain), durable.ErrEnded)
		assert.NoError(t, rig.Await(r, starting))
		r.Until("run", durable.Completed)
		runs := runsOf(r, "run")
		assert.True(t, runs[0].Signals[0].Unread && runs[0].Signals[0].Update)
		assert.Equal(t, []int{1, 1}, []int{len(runs[0].Signals), len(runs[1].Signals)})
	})
}

func TestARunThatReadsOnlyALaterMessagePassesOnTheOneThatStartedIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		first := durable.Signal[int]{Name: "first"}
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, err := add.Receive(ctx, durable.Forever)
			return 0, errors.Join(err, call.Reply(ctx, 1))
		}))
		require.NoError(t, first.Send(r.Ctx, r.Client(), "run", 7, flow.OrStart(0)))
		callAdd(r, "run", 1, flow.OrStart(0))
		r.Eventually("the first run has ended", func() bool { return runsOf(r, "run")[0].Status.Ended() })
		choresAreDone(r)
		runs := runsOf(r, "run")
		require.Len(t, runs, 2)
		require.Len(t, runs[1].Signals, 1)
		assert.Equal(t, first.Name, runs[1].Signals[0].Name)
	})
}

func TestARunThatReadsNoneOfWhatStartedItIsNotStartedForEver(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(durable.Context, int) (int, error) { return 0, nil }))
		for want := 1; want <= 2; want++ {
			_, err := add.Call(r.Ctx, r.Client(), "run", 0, flow.OrStart(0))
			assert.ErrorIs(t, err, durable.ErrEnded)
			runs := runsOf(r, "run")
			require.Len(t, runs, want)
			assert.Len(t, runs[want-1].Signals, 1, "a request that was reported unanswered is not passed on")
		}
	})
}

func TestCancellingARunReachesItsChildrenThoughItsUIDIsStartedAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		workflows := []durable.Handler{child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) { return child.Call(ctx, "", 0) })}
		worker := r.Worker(workflows...)
		rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		worker.Stop(r.Ctx)
		uid := list(r, durable.Filter{ParentUID: "run"})[0].UID
		require.NoError(t, r.Client().Terminate(r.Ctx, "run", ""))
		rig.Start(r, flow, "run", 0, durable.StartAgain())
		r.Worker(workflows...)
		r.Until(uid, durable.Cancelled)
	})
}

func TestSendOrStartCountsOnlyIfTheCallersTransactionCommits(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(receivePing))
	for n, commit := range []bool{false, true, false, true} {
		tx, err := r.Pool.Begin(r.Ctx)
		require.NoError(t, err)
		require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "run", n, flow.OrStart(0)))
		if !commit {
			require.NoError(t, tx.Rollback(r.Ctx))
			continue
		}
		require.NoError(t, tx.Commit(r.Ctx))
		assert.Equal(t, n, rig.Result(r, flow.Run(r.Client(), "run")))
	}
	assert.Len(t, runsOf(r, "run"), 2)
}

func TestASendOrStartThatIsRefusedStartsNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing, ping))
		rig.Start(r, child, "other", 0)
		client := r.Client()
		assert.ErrorIs(t, ping.Send(r.Ctx, client, "other", 0, flow.OrStart(0)), durable.ErrUIDTaken)
		for what, err := range map[string]error{
			"no signal":     durable.Signal[int]{Name: "pong"}.Send(r.Ctx, client, "run", 0, flow.OrStart(0)),
			"is Once":       durable.Signal[int]{Name: "ping", Once: true}.Send(r.Ctx, client, "run", 0, flow.OrStart(0)),
			"doesn't apply": ping.Send(r.Ctx, client, "run", 0, flow.OrStart(0, durable.AtMostOnce())),
			"at most 218":   ping.Send(r.Ctx, client, strings.Repeat("x", 219), 0, flow.OrStart(0)),
			"uid":           ping.Send(r.Ctx, client, "", 0, flow.OrStart(0)),
		} {
			assert.ErrorIs(t, err, durable.ErrInvalid, what)
			assert.ErrorContains(t, err, what)
		}
		assert.Len(t, list(r, durable.Filter{}), 1)
	})
}

func TestDebounceAndBatchGatherEverySignal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		gather func(durable.Context) ([]int, error)
		want   []string
	}{
		"debounce": {
			func(ctx durable.Context) ([]int, error) { return ping.Debounce(ctx, 5*time.Second, 11*time.Second) },
			[]string{"[0 3 6 9] at 11", "[12] at 20", "[40] at 45"},
		},
		"batch": {
			func(ctx durable.Context) ([]int, error) { return ping.Batch(ctx, 3, 10*time.Second) },
			[]string{"[0 3 6] at 6", "[9 12] at 20", "[40] at 50"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			var began time.Time
			config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				values, err := c.gather(ctx)
				return 0, errors.Join(err, durable.Do(ctx, "handle", func(context.Context) error {
					got = append(got, fmt.Sprint(values, " at ", time.Since(began).Seconds()))
					time.Sleep(4 * time.Second) // The next signal comes too late for this run.
					return nil
				}))
			}))
			durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
				began = time.Now()
				for _, at := range []int{0, 3, 6, 9, 12, 40} {
					env.Advance(time.Duration(at)*time.Second - time.Since(began))
					require.NoError(t, ping.Send(env.Ctx, env.Client, "run", at, flow.OrStart(0)))
				}
				env.Advance(time.Hour)
				assert.Len(t, got, 3)
			})
			assert.Equal(t, c.want, got)
		})
	}
}

func TestADebounceOrABatchThatMakesNoSenseIsRefused(t *testing.T) {
	t.Parallel()
	_, debounce := ping.Debounce(durable.Context{}, time.Minute, time.Second)
	_, batch := ping.Batch(durable.Context{}, 0, time.Second)
	assert.ErrorIs(t, debounce, durable.ErrInvalid)
	assert.ErrorIs(t, batch, durable.ErrInvalid)
}

func TestMessagesThatAFailedRunNeverCameToPassToTheNext(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "load", "load", 2); err != nil {
				return 0, err
			}
			return countPings(ctx, 0)
		}))
		for range 2 {
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(0)))
			r.Until("run", durable.Failed)
		}
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(0)))
		assert.Equal(t, 3, rig.Result(r, flow.Run(r.Client(), "run")))
	})
}

func TestARunPassesItsLockOnOnlyOnceTheStepThatItCutShortHasReturned(t *testing.T) {
	t.Parallel()
	lock, inside := durable.Lock{Name: "lock"}, newGauge()
	config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Race(ctx, "in time", durable.After(time.Minute), durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
			return 0, lock.Hold(ctx, "key", durable.Forever, func(ctx durable.Context) error {
				return durable.Do(ctx, "work", func(ctx context.Context) error {
					defer inside.enter("key")()
					<-ctx.Done()
					time.Sleep(time.Second)
					return nil
				})
			})
		}))
	}))
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		for range 2 {
			_, err := flow.Start(env.Ctx, env.Client, "", 0)
			require.NoError(t, err)
			env.Advance(30 * time.Second)
		}
		env.Advance(time.Hour)
		assert.Equal(t, 1, inside.highest("key"))
	})
}

func TestATerminateWhoseAcknowledgementIsLostSparesTheNextRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			_, err := durable.Signal[int]{Name: "go"}.Receive(ctx, durable.Forever)
			return n, err
		}))
		rig.Start(r, flow, "run", 0)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(1)))
		var lost atomic.Bool
		operator := r.Node(durable.Config{})
		operator.After(func(batches []*store.Batch) error {
			if !rig.Saves(batches, durable.Cancelled) || lost.Swap(true) {
				return nil
			}
			r.Eventually("the next run has started", func() bool { return r.Describe("run").Previous != "" })
			return rig.ErrCut
		})
		require.NoError(t, operator.Terminate(r.Ctx, "run", ""))
		assert.Nil(t, r.Describe("run").Cancel)
	})
}

// choresAreDone waits until all that follows the endings so far has happened.
func choresAreDone(r *rig.Rig) {
	r.Eventually("no chore is left", func() bool {
		runs, err := r.Observer().Runner().Store.WithChores(r.Ctx, 1)
		return err == nil && len(runs) == 0
	})
}

func TestAnAnsweredUpdateThatARetryLeavesUnreadIsNotPassedOn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			var err error
			if n == 0 {
				if err = e.try(ctx, "load", "load", 1); err == nil {
					return durable.Signal[int]{Name: "go"}.Receive(ctx, durable.Forever)
				}
			}
			call, _ := add.Receive(ctx, durable.Forever)
			return 0, errors.Join(err, call.Reply(ctx, n))
		}))
		run, key := rig.Start(r, flow, "run", 0), durable.IdempotencyKey("key")
		assert.Equal(t, 0, callAdd(r, "run", 7, key, flow.OrStart(1)))
		rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		require.NoError(t, durable.Signal[int]{Name: "go"}.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(1)))
		rig.Result(r, run)
		choresAreDone(r)
		assert.Equal(t, 0, callAdd(r, "run", 7, key, flow.OrStart(1)))
		assert.Len(t, runsOf(r, "run"), 1)
	})
}

func TestARetriedRunPassesOnWhatItLeavesUnread(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for n := 1; n <= 2; n++ {
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", n, flow.OrStart(n)))
		}
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "load", "load", 2); err != nil {
				return 0, err
			}
			return receivePing(ctx, 0)
		}))
		r.Eventually("a second run has failed", func() bool { return e.Get("load") == 2 && r.Describe("run").Status == durable.Failed })
		choresAreDone(r)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		r.Until("run", durable.Completed)
		choresAreDone(r)
		assert.Equal(t, 2, rig.Result(r, flow.Run(r.Client(), "run")))
	})
}

func TestACallerHearsAtOnceThatItsRunWasReplacedWithoutAnswering(t *testing.T) {
	t.Parallel()
	config := handlers(flow.Handle(func(ctx durable.Context, n int) (int, error) {
		if n == 0 {
			return 0, durable.Sleep(ctx, time.Minute)
		}
		return receivePing(ctx, 0)
	}))
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		for i := range 20 {
			uid, began := fmt.Sprint(i), time.Now()
			_, err := flow.Start(env.Ctx, env.Client, uid, 0)
			require.NoError(t, errors.Join(err, ping.Send(env.Ctx, env.Client, uid, 0, flow.OrStart(1))))
			_, err = add.Call(env.Ctx, env.Client, uid, 0)
			assert.ErrorIs(t, err, durable.ErrEnded)
			require.Less(t, time.Since(began), time.Minute+100*time.Millisecond)
		}
	})
}

func TestALockIsKeptForABranchThatWasStartedUnderIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(holdsForPing, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			var work *durable.Future[int]
			_ = underLock(ctx, func(ctx durable.Context) error {
				work = durable.Go(ctx, "work", func(ctx durable.Context) (int, error) { _ = awaitPing(ctx); return e.do(ctx, "write"), nil })
				return nil
			})
			return work.Wait(ctx)
		}))
		rig.Start(r, flow, "run", 0)
		waitsFor(r, "run", "signal")
		startHolder(r, "other", 1, "lock")
		send(r, "run", 0)
		waitsFor(r, "other", "signal")
		assert.Equal(t, 1, e.Get("write"))
	})
}

func TestALockedChildHoldsUpNoOtherRestart(t *testing.T) {
	r := postgres(t)
	entity := durable.Workflow[int, int]{Name: "Entity"}
	config := handlers(child.Handle(receivePing), entity.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		_, _ = child.Child(ctx, "child", 0, durable.OnParentEnd(durable.CancelChild))
		return receivePing(ctx, 0)
	}))
	config.DeadAfter = 24 * time.Hour // So the chore that waits for the child is not given up.
	r.Node(config)
	rig.Start(r, flow, "run", 0)
	r.Until("child", durable.Waiting)
	tx, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(context.Background()) }()
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "child", 1))
	send(r, "run", 0)
	r.Until("run", durable.Completed)
	two, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	for n := range 2 {
		require.NoError(t, ping.SendTx(r.Ctx, r.Client(), two, "ann", n, entity.OrStart(0)))
	}
	require.NoError(t, two.Commit(r.Ctx))
	r.Eventually("ann is started again", func() bool { return r.Describe("ann").Previous != "" })
}

func TestMessagesOfARunThatPassedItsDeadlineBeforeItBeganPassToTheNext(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(countPings))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(0, durable.Delay(time.Hour), durable.Timeout(time.Millisecond))))
		r.Until("run", durable.Cancelled)
		require.NoError(t, r.Observer().Runner().Do(r.Ctx, 0, func(t *transition.Txn) (transition.Stage, error) {
			return transition.WithRun(store.Ref{UID: "run"}, func(t *transition.Txn, run *transition.Run) (transition.Stage, error) {
				return messages.StartNext(run.ID)(t) // The worker may not have got to its chore yet.
			})(t)
		}))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0, flow.OrStart(0)))
		assert.Equal(t, 2, rig.Result(r, flow.Run(r.Client(), "run")))
	})
}

func TestATriggerDoesNotStandForAnotherSchedulesRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, name := range []string{"a", "b"} {
			require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: name, Cron: "@yearly"}, 0))
		}
		_, err := r.Client().TriggerSchedule(r.Ctx, "a", "manual")
		require.NoError(t, err)
		_, err = r.Client().TriggerSchedule(r.Ctx, "b", "manual")
		assert.ErrorIs(t, err, durable.ErrUIDTaken)
	})
}

func TestARepeatedDecisionDoesNotDecideTheNextRun(t *testing.T) {
	decision := durable.Signal[int]{Name: "decision", Once: true}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return decision.Receive(ctx, durable.Forever) }))
		decide := func(value int, key string) {
			require.NoError(t, decision.Send(r.Ctx, r.Client(), "run", value, durable.IdempotencyKey(key)))
		}
		first := rig.Start(r, flow, "run", 0)
		decide(1, "first")
		assert.Equal(t, 1, rig.Result(r, first))
		second := rig.Start(r, flow, "run", 0, durable.StartAgain())
		decide(1, "first")
		decide(2, "second")
		assert.Equal(t, 2, rig.Result(r, second))
	})
}
