package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var add = durable.Update[int, int]{Name: "add"}

// counter answers each add with its sum, refuses a negative one, and continues as new after every third. A ping ends it.
func counter(ctx durable.Context, sum int) (int, error) {
	for range 3 {
		var call durable.Call[int, int]
		winner, err := durable.Race(ctx, "next", add.Into(&call), ping.Into(nil))
		switch {
		case err != nil || winner == 1:
			return sum, err
		case call.Request < 0:
			err = call.Refuse(ctx, fmt.Errorf("%s: %w", call.By, errDeclined))
		default:
			sum += call.Request
			err = call.Reply(ctx, sum)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, flow.ContinueAsNew(sum)
}

func callAdd(r *rig.Rig, uid string, n int, options ...durable.Option) int {
	r.T.Helper()
	sum, err := add.Call(r.Ctx, r.Client(), uid, n, options...)
	require.NoError(r.T, err)
	return sum
}

// callInBackground returns once the run has the request.
func callInBackground(r *rig.Rig, uid string, n int, options ...durable.Option) <-chan error {
	before, answered := len(r.Describe(uid).Signals), make(chan error, 1)
	go func() { _, err := add.Call(r.Ctx, r.Client(), uid, n, options...); answered <- err }()
	r.Eventually("the request is stored", func() bool { return len(answered) > 0 || len(r.Describe(uid).Signals) != before })
	return answered
}

func TestAnUpdateGetsItsAnswerOrItsRefusalAndARepeatGetsTheSame(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(flow.Handle(counter)), rig.NoCache)
		run := rig.Start(r, flow, "run", 100)
		assert.Equal(t, []durable.Condition{{Kind: "signal", Name: "ping"}, {Kind: "update", Name: "add"}}, r.Until("run", durable.Waiting).Conditions)
		check := func() {
			for i, want := range []int{100, 101, 103, 106} {
				assert.Equal(t, want, callAdd(r, "run", i, durable.IdempotencyKey(fmt.Sprint(i))))
			}
			_, err := add.Call(r.Ctx, r.Client(), "run", -1, durable.IdempotencyKey("bad"), durable.By("ann"))
			assert.ErrorIs(t, err, durable.ErrRefused)
			assert.ErrorIs(t, err, errDeclined)
			assert.EqualError(t, err, "ann: declined")
		}
		check()
		check()
		send(r, "run", 0)
		assert.Equal(t, 106, rig.Result(r, run))
		check()
		_, err := add.Call(r.Ctx, r.Client(), "run", 1)
		assert.ErrorIs(t, err, durable.ErrEnded)
	})
}

func TestConcurrentUpdatesEachGetTheirOwnAnswerThroughLostAcknowledgementsAndACrash(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var commits atomic.Int64
		loseSome := rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if rig.Writes(batches) && commits.Add(1)%4 == 0 {
					return rig.ErrCut
				}
				return nil
			})
		})
		worker, caller := r.Node(handlers(flow.Handle(counter)), loseSome), r.Node(durable.Config{}, loseSome)
		const calls = 20
		sums := make(chan int, calls)
		for range calls {
			go func() {
				sum, err := add.Call(r.Ctx, caller.Client, "run", 1, flow.OrStart(0))
				assert.NoError(t, err)
				sums <- sum
			}()
		}
		got := []int{0, rig.Await(r, sums)}
		worker.Crash()
		r.Worker(flow.Handle(counter))
		for range calls - 1 {
			got = append(got, rig.Await(r, sums))
		}
		assert.ElementsMatch(t, upTo(calls+1), got)
	})
}

func TestARunsEndingAnswersTheUpdatesThatAreOpen(t *testing.T) {
	for ending, want := range map[string]string{
		"complete": "completed without answering", "fail": "declined", "continue": "continued as new", "terminate": "terminated",
	} {
		t.Run(ending, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
					_, _ = add.Receive(ctx, durable.Forever)
					_, _ = receivePing(ctx, 0)
					return 0, map[string]error{"fail": errDeclined, "continue": flow.ContinueAsNew(0)}[ending]
				}))
				rig.Start(r, flow, "run", 0)
				answered := callInBackground(r, "run", 1)
				if ending == "terminate" {
					require.NoError(t, r.Client().Terminate(r.Ctx, "run", ""))
				} else {
					send(r, "run", 0)
				}
				err := rig.Await(r, answered)
				assert.ErrorIs(t, err, durable.ErrEnded)
				assert.NotErrorIs(t, err, durable.ErrRefused)
				assert.ErrorContains(t, err, want)
			})
		})
	}
}

func TestAnUpdateOfAStalledRunSaysSoAndIsAnsweredAfterTheRepair(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		d := parkUnder(r, counter)
		d.deploy(func(durable.Context, int) (int, error) { panic("boom") })
		_, err := add.Call(r.Ctx, r.Client(), "run", 5, durable.IdempotencyKey("key"))
		require.ErrorIs(t, err, durable.ErrStalled)
		d.deploy(counter)
		assert.Equal(t, 5, callAdd(r, "run", 5, durable.IdempotencyKey("key")))
	})
}

func TestAnAnswerStandsThroughARetryAndInAFork(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, _ := add.Receive(ctx, durable.Forever)
			if err := e.try(ctx, "pay", "pay", 1); err != nil {
				return 0, errors.Join(err, call.Reply(ctx, -1))
			}
			err := call.Reply(ctx, call.Request)
			return e.do(ctx, "ship"), err
		}))
		run, key := rig.Start(r, flow, "run", 0), durable.IdempotencyKey("key")
		assert.Equal(t, -1, callAdd(r, "run", 7, key))
		rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Result(r, run)
		assert.Equal(t, -1, callAdd(r, "run", 7, key))

		rig.Result(r, fork(r, "run", "ship", "fork"))
		assert.Equal(t, 7, callAdd(r, "fork", 7, key), "the fork has the answer that its past gives")
	})
}

func TestMistakesWithUpdatesGetErrors(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		measure := durable.Update[int, float64]{Name: "measure"}
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Race(ctx, "lost", add.Into(nil))
			assert.ErrorIs(t, err, durable.ErrInvalid)
			assert.ErrorIs(t, durable.Call[int, int]{}.Reply(ctx, 0), durable.ErrMisuse)
			call, _ := measure.Receive(ctx, durable.Forever)
			assert.ErrorIs(t, call.Reply(ctx, math.NaN()), durable.ErrBadValue)
			assert.ErrorIs(t, call.Refuse(ctx, nil), durable.ErrMisuse)
			_, err = add.Receive(ctx, 0)
			return 0, err
		}, measure, add, ping)
		r.Worker(handler)
		run := rig.Start(r, flow, "run", 0)

		_, err := durable.Update[int, int]{Name: "ping"}.Call(r.Ctx, r.Client(), "run", 0)
		assert.ErrorContains(t, err, `has no update "ping"`)
		assert.ErrorContains(t, durable.Signal[int]{Name: "add"}.Send(r.Ctx, r.Client(), "run", 0), `has no signal "add"`)
		_, err = durable.Update[string, int]{Name: "add"}.Call(r.Ctx, r.Client(), "run", "one")
		assert.ErrorIs(t, err, durable.ErrInvalid)
		_, err = add.Call(r.Ctx, r.Client(), "nobody", 0)
		assert.ErrorIs(t, err, durable.ErrNotFound)
		_, err = handler.Call(r.Ctx, r.Client(), "run", " Measure\n", []byte("1"))
		assert.ErrorIs(t, err, durable.ErrBadValue)
		assert.Equal(t, `no "add" update came in time`, rig.Failure(r, run, durable.ErrTimeout).Message)
	})
}

func TestAnswersAreShedWithTheirKeys(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(counter))
	rig.Start(r, flow, "run", 0)
	round := func(n int) {
		for range 3 {
			callAdd(r, "run", 1)
		}
		r.Eventually("the run has continued", func() bool { return r.Describe("run").Round == n })
	}
	round(1)
	execute(r, "UPDATE durable.message SET at = at - interval '8 days'")
	round(2)
	assert.Equal(t, 3, count(r, "durable.post"))
}

func TestContinuingAsNewAnswersAnUpdateThatACutBranchTook(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var slow atomic.Bool
		replayed := make(chan struct{})
		r.Node(handlers(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round > 0 {
				return receivePing(ctx, 0)
			}
			_, _ = durable.Go(ctx, "outer", func(ctx durable.Context) (int, error) {
				durable.Go(ctx, "takes", func(ctx durable.Context) (int, error) {
					if slow.Load() {
						<-replayed // The replay cuts it before it has come to its receive.
					}
					_, _ = add.Receive(ctx, durable.Forever)
					return 0, durable.Sleep(ctx, time.Hour)
				})
				return receivePing(ctx, 0)
			}).Wait(ctx)
			if slow.Swap(true) {
				close(replayed)
			}
			_, _ = durable.Signal[int]{Name: "go"}.Receive(ctx, durable.Forever)
			return 0, flow.ContinueAsNew(1)
		})), rig.NoCache)
		rig.Start(r, flow, "run", 0)
		answered := callInBackground(r, "run", 1)
		r.Eventually("the update is taken", func() bool { return !r.Describe("run").WakeAt.IsZero() })
		send(r, "run", 0)
		r.Eventually("the branch is cut", func() bool { return slices.Contains(r.Describe("run").WaitingOn, "signal:go") })
		require.NoError(t, durable.Signal[int]{Name: "go"}.Send(r.Ctx, r.Client(), "run", 0))
		assert.ErrorContains(t, rig.Await(r, answered), "continued as new")
	})
}

func TestTheFirstOfTwoAnswersInOneCommitStands(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Start(r, flow, "run", 0)
		answered := callInBackground(r, "run", 1)
		runner := r.Observer().Runner()
		run, err := runner.Lookup(r.Ctx, nil, store.Lookup{Ref: store.Ref{UID: "run"}})
		require.NoError(t, err)
		inbox := &store.History{Run: run.ID}
		require.NoError(t, runner.Store.Begin().Exchange(r.Ctx, &store.Batch{Histories: []*store.History{inbox}}, true))
		token := inbox.Messages[0].Token
		answers := []store.Publication{store.ReplyTo(run.ID, token, `{"value":1}`), store.ReplyTo(run.ID, token, store.PlainValue(store.Reply{Failure: durable.ErrEnded}).Value)}
		require.NoError(t, runner.Store.Begin().Exchange(r.Ctx, &store.Batch{Publications: answers}, true))
		assert.NoError(t, rig.Await(r, answered))
	})
}

func TestWhenStoredIsCalledBeforeTheWaitAndOnlyForAStoredUpdate(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		_, err := add.Call(r.Ctx, r.Client(), "run", 1, durable.WhenStored(func() { t.Error("nothing is stored") }))
		require.ErrorIs(t, err, durable.ErrNotFound)

		// With no worker until then, the answer can only come later.
		assert.Equal(t, 101, callAdd(r, "run", 1, flow.OrStart(100), durable.WhenStored(func() {
			assert.Len(t, r.Describe("run").Signals, 1)
			r.Node(handlers(flow.Handle(counter)))
		})))
		assert.ErrorIs(t, ping.Send(r.Ctx, r.Client(), "run", 0, durable.WhenStored(func() {})), durable.ErrInvalid)
	})
}

func TestTheSecondOfTwoBranchesToAnswerStaysTheSecondOnReplay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var replays atomic.Int32
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			call, _ := add.Receive(ctx, durable.Forever)
			// Each execution lets the other branch get there first.
			first, answered := int(replays.Add(1))%2, make(chan struct{})
			errs, _ := durable.Map(ctx, "answer", upTo(2), 2, func(ctx durable.Context, i int) (bool, error) {
				if i == first {
					defer close(answered)
				} else {
					<-answered
				}
				return call.Reply(ctx, i) == nil, nil
			})
			return slices.Index(errs, true), awaitPing(ctx)
		})), rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		answer := callAdd(r, "run", 0)
		waitsFor(r, "run", "signal")
		send(r, "run", 0)
		assert.Equal(t, answer, rig.Result(r, run))
	})
}
