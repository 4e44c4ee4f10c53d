package conformance

import (
	"context"
	"fmt"
	"slices"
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

var tenantJob = durable.Workflow[string, int]{Name: "Job"}

func limited(queue durable.Queue, all ...durable.Handler) durable.Config {
	return durable.Config{Workflows: all, Queues: map[string]durable.Queue{"default": queue}}
}

// waitsAtGate returns a workflow that counts itself, in all and by its input, while it waits at a gate.
func waitsAtGate(inside *gauge, gate *rig.Gate) durable.Handler {
	return tenantJob.Handle(func(ctx durable.Context, tenant string) (int, error) {
		return 0, durable.Do(ctx, "work", func(ctx context.Context) error {
			defer inside.enter("all")()
			defer inside.enter(tenant)()
			defer time.Sleep(2 * time.Millisecond) // Gives a run too many the time to show.
			return gate.Pass(ctx)
		})
	})
}

func TestConcurrencyLimitsHoldAcrossWorkers(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		inside, gate := newGauge(), rig.NewGate()
		config := limited(durable.Queue{Slots: 3, Limits: durable.Limits{Concurrency: 5, PerKey: 2}}, waitsAtGate(inside, gate))
		workers := []*rig.Node{r.Node(config), r.Node(config), r.Node(config)}
		var runs []*durable.Run[int]
		for i := range 60 {
			tenant := fmt.Sprint("tenant ", i/15)
			run, err := tenantJob.Start(r.Ctx, workers[i%3].Client, "", tenant, durable.Key(tenant))
			require.NoError(t, err)
			runs = append(runs, run)
		}
		for range 5 {
			rig.Await(r, gate.Entered)
		}
		gate.Open()
		for _, run := range runs {
			rig.Result(r, run)
		}
		assert.Equal(t, 5, inside.highest("all"))
		assert.Equal(t, 2, inside.highest("tenant 0"))
		assert.Equal(t, 2, max(inside.highest("tenant 1"), inside.highest("tenant 2"), inside.highest("tenant 3")))
	})
}

func TestAWaitingRunHoldsNoPlace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(limited(durable.Queue{Slots: 1, Limits: durable.Limits{Concurrency: 1, PerKey: 1}}, flow.Handle(func(ctx durable.Context, depth int) (int, error) {
			if depth == 0 {
				return receivePing(ctx, 0)
			}
			return flow.Call(ctx, fmt.Sprint(depth-1), depth-1, durable.Key("one"))
		})))
		run := rig.Start(r, flow, "3", 3, durable.Key("one"))
		r.Until("0", durable.Waiting)
		send(r, "0", 7)
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestADeadWorkersPlacesAreFreed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		config := limited(durable.Queue{Limits: durable.Limits{Concurrency: 1}}, waitsAtGate(newGauge(), gate))
		worker := r.Node(config)
		first, second := rig.Start(r, tenantJob, "", ""), rig.Start(r, tenantJob, "", "")
		rig.Await(r, gate.Entered)
		worker.Crash()
		gate.Open()
		r.Node(config)
		rig.Result(r, first)
		rig.Result(r, second)
	})
}

func TestLimitsCanBeAddedToABacklogAndLiftedFromIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		inside, gate := newGauge(), rig.NewGate()
		for range 10 {
			rig.Start(r, tenantJob, "", "")
		}
		worker := r.Node(limited(durable.Queue{Limits: durable.Limits{Concurrency: 2}}, waitsAtGate(inside, gate)))
		r.Eventually("two run and the rest are held", func() bool {
			queued, err := worker.Store.List(r.Ctx, store.ListQuery{Filter: durabletype.Filter{Statuses: []durable.Status{durable.Queued}, Limit: 10}})
			require.NoError(t, err)
			return len(gate.Entered) == 2 && !slices.ContainsFunc(queued, func(run store.Run) bool { return !run.NeedsAdmission })
		})
		assert.Equal(t, 2, inside.highest("all"))
		worker.Crash()
		lifted := newGauge()
		r.Worker(waitsAtGate(lifted, gate))
		r.Eventually("all run", func() bool { return lifted.highest("all") == 10 })
	})
}

func TestARateLimitHoldsAcrossWorkersAndSparesRunsThatWake(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const rate, period = 5, 300 * time.Millisecond
		config := limited(durable.Queue{Limits: durable.Limits{Rate: rate, Period: period}}, flow.Handle(receivePing))
		var mu sync.Mutex
		var claims []time.Time
		for range 3 {
			r.Node(config).After(func(batches []*store.Batch) error {
				mu.Lock()
				defer mu.Unlock()
				for _, save := range batches[len(batches)-1].Saves {
					if save.Status == durable.Running && save.Epoch == 1 {
						claims = append(claims, save.UpdatedAt)
					}
				}
				return nil
			})
		}
		for i := range 4 * rate {
			rig.Start(r, flow, fmt.Sprint(i), 0)
		}
		r.Eventually("all have begun", func() bool {
			return len(list(r, durable.Filter{Statuses: []durable.Status{durable.Waiting}})) == 4*rate
		})
		mu.Lock()
		begun := slices.SortedFunc(slices.Values(claims), time.Time.Compare)
		mu.Unlock()
		require.Len(t, begun, 4*rate)
		for i := rate; i < len(begun); i++ {
			assert.GreaterOrEqual(t, begun[i].Sub(begun[i-rate]), period)
		}

		config.Queues = map[string]durable.Queue{"default": {Limits: durable.Limits{Rate: 1, Period: time.Hour}}}
		r.Node(config)
		for i := range 4 * rate {
			send(r, fmt.Sprint(i), i)
			assert.Equal(t, i, rig.Result(r, flow.Run(r.Client(), fmt.Sprint(i))))
		}
	})
}

func TestRunsBeginByPriorityAndThenByAge(t *testing.T) {
	t.Parallel()
	for name, queue := range map[string]durable.Queue{"one slot": {Slots: 1}, "limited": {Slots: 1, Limits: durable.Limits{PerKey: 1}}} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				order, gate := make(chan int, 6), rig.NewGate()
				// With no limits it must be River that fetches the first run, and so knows that the slot is taken.
				// With limits the caller must begin after the worker, and so know of them.
				if name == "one slot" {
					rig.Start(r, tenantJob, "first", "")
				}
				r.Node(limited(queue, waitsAtGate(newGauge(), gate), flow.Handle(func(_ durable.Context, n int) (int, error) { order <- n; return n, nil })))
				rig.Start(r, tenantJob, "first", "")
				rig.Await(r, gate.Entered)
				for i, priority := range []durable.Priority{durable.Low, durable.Normal, durable.Urgent, durable.Normal, durable.High, durable.Urgent} {
					rig.Start(r, flow, "", i, durable.Prioritize(priority))
				}
				gate.Open()
				for _, want := range []int{2, 5, 4, 1, 3, 0} {
					assert.Equal(t, want, rig.Await(r, order))
				}
			})
		})
	}
}

func TestADelayedRunWaitsItsTimeAndCanBeCancelledBefore(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		late := durable.Workflow[int, time.Duration]{Name: "Late"}
		r.Worker(late.Handle(func(ctx durable.Context, _ int) (time.Duration, error) { return ctx.Now().Sub(ctx.StartedAt()), nil }))
		distant := rig.Start(r, late, "distant", 0, durable.Delay(time.Hour))
		assert.GreaterOrEqual(t, rig.Result(r, rig.Start(r, late, "", 0, durable.Delay(200*time.Millisecond))), 200*time.Millisecond)
		send(r, "distant", 0)
		queued := r.Describe("distant")
		assert.Equal(t, durable.Queued, queued.Status)
		assert.Equal(t, time.Hour, queued.WakeAt.Sub(queued.CreatedAt))
		require.NoError(t, r.Client().Cancel(r.Ctx, "distant", ""))
		rig.Failure(r, distant, durable.ErrCancelled)
	})
}

// cloneRun copies a run, with changes. g numbers the copies from 1.
func cloneRun(r *rig.Rig, uid string, copies int, changes string) {
	execute(r, fmt.Sprintf(`INSERT INTO durable.run SELECT copy.* FROM durable.run AS model, generate_series(1, $2::integer) AS g,
		json_populate_record(model, json_build_object('id', lpad(to_hex(g), 32, '0'), 'uid', model.uid || g %s)) AS copy
		WHERE model.uid = $1`, changes), uid, copies)
}

func TestABacklogOnOneKeyHoldsUpNoOtherKeyOrQueue(t *testing.T) {
	r := postgres(t)
	size, inside, gate := backlog(10_000, 100_000), newGauge(), rig.NewGate()
	config := limited(durable.Queue{Limits: durable.Limits{Concurrency: 4, PerKey: 2}}, waitsAtGate(inside, gate), flow.Handle(echo))
	config.Queues["other"] = durable.Queue{}
	r.Node(config)
	r.Node(config)
	for i := range 3 {
		rig.Start(r, tenantJob, fmt.Sprint("heavy", i, "-"), "heavy", durable.Key("heavy"))
	}
	r.Eventually("the key is at its limit", func() bool { return len(gate.Entered) == 2 && count(r, "durable.run WHERE held") == 1 })
	cloneRun(r, list(r, durable.Filter{Statuses: []durable.Status{durable.Queued}})[0].UID, size, "")

	var slowest time.Duration
	others := func() {
		for _, option := range []durable.Option{durable.Key("a"), durable.Key("zebra"), durable.Key(""), durable.OnQueue("other")} {
			began := time.Now()
			assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 1, option)))
			slowest = max(slowest, time.Since(began))
		}
	}
	others()
	gate.Open()
	r.Eventually("the backlog is moving", func() bool { return len(gate.Entered) > 20 })
	others()
	t.Logf("behind %d runs, the slowest other run took %s from start to result", size, slowest)
	assert.Greater(t, count(r, "durable.run WHERE held"), size/2, "the others waited for the backlog")
	assert.Equal(t, 2, inside.highest("heavy"))
}

func TestAKeyIsReachedBehindHundredsThatAreAtTheirLimit(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const keys = 300
		gate := rig.NewGate()
		r.Node(limited(durable.Queue{Slots: keys + 1, Limits: durable.Limits{PerKey: 1}}, waitsAtGate(newGauge(), gate), flow.Handle(echo)))
		var starts sync.WaitGroup
		for i := range 2 * keys {
			starts.Go(func() { rig.Start(r, tenantJob, "", "", durable.Key(fmt.Sprint(i%keys))) })
		}
		starts.Wait()
		r.Eventually("each key runs", func() bool { return len(gate.Entered) == keys })
		assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 1, durable.Key("zebra"))))
	})
}
