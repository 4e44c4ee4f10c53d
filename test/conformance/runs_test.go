package conformance

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestStartingAUIDTwiceAnswersTheRunThatExists(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		worker := r.Node(oneSlot(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			_, err := durable.Step(ctx, "step", tally.Step("step"))
			return n, err
		})))
		var starters sync.WaitGroup
		var winner atomic.Int64
		for n := range 20 {
			starters.Go(func() {
				run, err := flow.Start(r.Ctx, []*durable.Client{worker.Client, r.Client()}[n%2], "run", n, durable.By(fmt.Sprint("caller ", n)))
				if assert.NoError(t, err) && !run.Existed {
					tally.Add("created")
					winner.Store(int64(n))
				}
			})
		}
		starters.Wait()
		assert.EqualValues(t, winner.Load(), rig.Result(r, flow.Run(r.Client(), "run")))
		assert.Equal(t, map[string]int{"created": 1, "step": 1}, tally.All())
		assert.Equal(t, fmt.Sprint("caller ", winner.Load()), r.Describe("run").StartedBy)

		_, err := child.Start(r.Ctx, r.Client(), "run", 0)
		assert.ErrorIs(t, err, durable.ErrUIDTaken)
		assert.Equal(t, 5, rig.Result(r, rig.Start(r, flow, "", 5)), "the losers gave their slot back")
	})
}

func TestBadArgumentsAreRefusedByNameAndStoreNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		start := func(uid string, options ...durable.Option) error {
			_, err := flow.Start(r.Ctx, r.Client(), uid, 0, options...)
			return err
		}
		_, wrongType := flow.Handle(double).Start(r.Ctx, r.Client(), "run", json.RawMessage(`"text"`))
		_, badCursor := r.Client().List(r.Ctx, durable.Filter{Cursor: "!"})
		_, badStatus := r.Client().List(r.Ctx, durable.Filter{Statuses: []durable.Status{"done"}})
		_, nulUID := r.Client().Describe(r.Ctx, "a\x00b")
		for cause, err := range map[string]error{
			"uid is 256 bytes":  start(strings.Repeat("x", 256)),
			"control character": start("two\nlines"),
			"not UTF-8":         start("\xff"),
			`queue "bad queue"`: start("run", durable.OnQueue("Bad Queue")),
			"priority 9":        start("run", durable.Prioritize(9)),
			"negative":          start("run", durable.Timeout(-1)),
			`label "k"`:         start("run", durable.Labels(map[string]string{"k": "\xff"})),
			"AtMostOnce":        start("run", durable.AtMostOnce()),
			"arguments":         wrongType,
			"cursor":            badCursor,
			`status "done"`:     badStatus,
			`"a\x00b"`:          nulUID,
			"no signal":         flow.Handle(double, ping).Send(r.Ctx, r.Client(), "run", "pong", json.RawMessage(`1`)),
		} {
			assert.ErrorIs(t, err, durable.ErrInvalid, cause)
			assert.ErrorContains(t, err, cause)
		}
		page, err := r.Client().List(r.Ctx, durable.Filter{})
		require.NoError(t, err)
		assert.Empty(t, page.Runs)
	})
}

func TestABadConfigIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	handlers := []durable.Handler{flow.Handle(double)}
	for cause, config := range map[string]durable.Config{
		"three times Heartbeat": {Heartbeat: 10 * time.Second, DeadAfter: 15 * time.Second},
		"twice":                 {Workflows: append(handlers, handlers...)},
		"no function":           {Workflows: []durable.Handler{flow.Handle(nil)}},
		"no Workflows":          {Queues: map[string]durable.Queue{"default": {}}},
		"slots":                 {Workflows: handlers, Queues: map[string]durable.Queue{"default": {Slots: -1}}},
		"Rate and Period":       {Workflows: handlers, Queues: map[string]durable.Queue{"default": {Limits: durable.Limits{Rate: 1}}}},
		"Connections":           {Connections: 1},
	} {
		_, err := durable.NewInMemory(t.Context(), config)
		assert.ErrorContains(t, err, cause)
	}
}

func TestListGivesOpenRunsOldestFirstThenEndedOnesLatestFirst(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing))
		for _, uid := range []string{"a%1", "a%2", "a-3", "b-4", "b-5"} {
			rig.Start(r, flow, uid, 0)
			r.Until(uid, durable.Waiting)
		}
		rig.Start(r, child, "c-6", 0, durable.OnQueue("other"))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "b-4", 0))
		r.Until("b-4", durable.Completed)
		require.NoError(t, r.Client().Cancel(r.Ctx, "a%1", ""))
		r.Until("a%1", durable.Cancelled)

		list := func(filter durable.Filter) (uids string) {
			for {
				page, err := r.Client().List(r.Ctx, filter)
				require.NoError(t, err)
				for _, run := range page.Runs {
					uids += run.UID + " "
				}
				if filter.Cursor = page.Next; page.Next == "" {
					return strings.TrimSpace(uids)
				}
				require.Len(t, page.Runs, filter.Limit)
			}
		}
		for limit := range 8 {
			assert.Equal(t, "a%2 a-3 b-5 c-6 a%1 b-4", list(durable.Filter{Limit: limit}))
		}
		assert.Equal(t, "c-6 b-4", list(durable.Filter{Statuses: []durable.Status{durable.Completed, durable.Queued}, Limit: 1}))
		assert.Equal(t, "c-6", list(durable.Filter{Workflow: "Child"}))
		assert.Equal(t, "c-6", list(durable.Filter{Queue: "other"}))
		assert.Equal(t, "b-4", list(durable.Filter{UID: "b-4"}))
		assert.Equal(t, "a%2 a%1", list(durable.Filter{UIDPrefix: "a%"}))
	})
}

func TestDescribePagesThroughALongHistory(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			results, err := durable.Map(ctx, "all", make([]int, n), n, func(ctx durable.Context, _ int) (int, error) {
				return durable.Step(ctx, "step", tally.Step("step"))
			})
			return len(results), err
		}))
		rig.Result(r, rig.Start(r, flow, "run", 1200, durable.Labels(map[string]string{"k": "v"})))
		run := r.Describe("run")
		assert.JSONEq(t, "1200", string(run.Input))
		assert.JSONEq(t, "1200", string(run.Result))
		assert.Equal(t, map[string]string{"k": "v"}, run.Labels)
		assert.Len(t, run.Steps, 1000)
		earlier, err := r.Client().Timeline(r.Ctx, "run", run.Earlier)
		require.NoError(t, err)
		assert.Len(t, earlier.Steps, 200)
		assert.Zero(t, earlier.Earlier)
	})
}

func TestEachQueueHasItsOwnSlotsAndAWorkerPollsOnlyItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		handlers := []durable.Handler{child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "long", gate.Pass)
		})}
		worker := r.Node(durable.Config{Workflows: handlers, Queues: map[string]durable.Queue{"default": {Slots: 2}, "quick": {Slots: 1}}})
		var runs []*durable.Run[int]
		for _, queue := range []string{"default", "default", "default", "default", "elsewhere"} {
			run, err := flow.Start(r.Ctx, worker.Client, "", 0, durable.OnQueue(queue))
			require.NoError(t, err)
			runs = append(runs, run)
		}
		rig.Await(r, gate.Entered)
		rig.Await(r, gate.Entered)
		assert.Equal(t, 2, rig.Result(r, rig.Start(r, child, "", 1, durable.OnQueue("quick"))))
		assert.Empty(t, gate.Entered)

		operations, err := worker.Operations(r.Ctx)
		require.NoError(t, err)
		var queues []string
		for _, queue := range operations.Queues {
			queues = append(queues, fmt.Sprint(queue.Name, " backlog ", queue.Backlog, " pollers ", queue.Pollers, " ", queue.OldestWait > 0))
		}
		assert.Equal(t, []string{"default backlog 2 pollers 1 true", "elsewhere backlog 1 pollers 0 true", "quick backlog 0 pollers 1 false"}, queues)
		assert.Len(t, operations.Recent, 6)

		// The full worker must not sit on jobs that another could take.
		r.Node(durable.Config{Workflows: handlers, Queues: map[string]durable.Queue{"default": {}, "elsewhere": {}}})
		for range 3 {
			rig.Await(r, gate.Entered)
		}
		gate.Open()
		for _, run := range runs {
			rig.Result(r, run)
		}
	})
}

func TestTwoBadRunsAmongAHundredShowWhyAndHarmNoOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var runs []*durable.Run[int]
		rig.Start(r, durable.Workflow[int, int]{Name: "Unknown"}, "unknown", 0)
		undecodable := rig.Start(r, durable.Workflow[string, int]{Name: "Flow"}, "undecodable", "text")
		for n := range 98 {
			runs = append(runs, rig.Start(r, flow, "", n))
		}
		r.Node(oneSlot(flow.Handle(double)))
		for n, run := range runs {
			assert.Equal(t, 2*n, rig.Result(r, run))
		}
		assert.Contains(t, rig.Stall(r, undecodable, durable.ErrBadValue).Message, "input")
		unknown := r.Describe("unknown")
		assert.Equal(t, durable.Queued, unknown.Status)
		assert.True(t, unknown.Unserved)
	})
}

func TestARunThatOutgrowsItsHistoryFailsClearly(t *testing.T) {
	t.Parallel()
	r := rig.Memory(t)
	r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		for {
			_, _ = ping.Receive(ctx, durable.Forever)
		}
	}))
	// Writing so many records one by one would take this test too long.
	run := rig.Start(r, flow, "run", 0)
	r.Until("run", durable.Waiting)
	node := r.Node(durable.Config{})
	lock := &store.Lock{Ref: store.Ref{UID: "run"}}
	tx := node.Store.Begin()
	require.NoError(t, tx.Exchange(r.Ctx, &store.Batch{Locks: []*store.Lock{lock}}, false))
	save := &store.Save{Row: *lock.Row}
	save.Epoch += 2
	last := &store.Record{Seq: durabletype.MaxRecords - 1, Key: durabletype.Key{Kind: durabletype.KindMark, Name: "patch:filler"}, Phase: store.PhaseDone}
	require.NoError(t, tx.Exchange(r.Ctx, &store.Batch{
		Appends: []*store.Append{{Run: save.ID, Epoch: lock.Row.Epoch, Record: last}}, Saves: []*store.Save{save},
	}, true))

	require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0))
	assert.Contains(t, rig.Failure(r, run, durable.ErrTooLarge).Message, "ContinueAsNew")
}

// It counts goroutines, so it runs alone.
func TestTenThousandSleepersHoldNoSlotAndCostAStopNothing(t *testing.T) {
	for name, newRig := range map[string]func(*testing.T) *rig.Rig{"memory": rig.Memory, "postgres": rig.Postgres} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			const sleepers = 10_000
			goroutines := runtime.NumGoroutine()
			worker := r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				return 0, durable.Sleep(ctx, time.Hour)
			}))
			var starters errgroup.Group
			starters.SetLimit(50)
			for range sleepers {
				starters.Go(func() error { _, err := flow.Start(r.Ctx, worker.Client, "", 0); return err })
			}
			require.NoError(t, starters.Wait())
			r.Eventually("all are asleep", func() bool {
				page, err := worker.List(r.Ctx, durable.Filter{Statuses: []durable.Status{durable.Queued, durable.Running}, Limit: 1})
				return err == nil && len(page.Runs) == 0
			})
			r.Eventually("goroutines are bounded", func() bool { return runtime.NumGoroutine()-goroutines < sleepers/8 })
			assert.Equal(t, 2, rig.Result(r, rig.Start(r, child, "", 1)))

			writesNothing := func(batches []*store.Batch) error {
				assert.False(t, rig.Writes(batches), "a stop has nothing to write for a waiting run")
				return nil
			}
			// A hook that follows commits could still be called for the child's ending, which others see first.
			worker.Before(writesNothing)
			worker.During(writesNothing)
			began := time.Now()
			worker.Stop(r.Ctx)
			t.Log("stopped in", time.Since(began))
			r.Eventually("the parked executions have unwound", func() bool { return runtime.NumGoroutine()-goroutines < 50 })
		})
	}
}
