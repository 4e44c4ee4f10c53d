package growth

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAFetchReadsNoBacklogOfAWorkflowThatTheWorkerLacks(t *testing.T) {
	small, large := atBothSizes(t, 1000, func(r *rig.Rig, backlog int) int {
		config := durable.Config{Heartbeat: time.Minute / 4, Workflows: []durable.Handler{flow.Handle(double)}, Queues: map[string]durable.Queue{"default": {Slots: 1}}}
		worker := r.Node(config)
		worker.Mute(true) // Or it would claim each run from its notice, with no fetch.
		fetchTen := func() {
			var runs []*durable.Run[int]
			for range 10 {
				runs = append(runs, rig.Start(r, flow, "", 1))
			}
			for _, run := range runs {
				rig.Result(r, run)
			}
		}
		fetchTen() // The plans are made on an empty table.
		exec(r, `INSERT INTO @.river_job (args, kind, queue, priority, max_attempts, scheduled_at)
			SELECT jsonb_build_object('run', gen_random_uuid()), $1, 'default', 3, 1, now() - interval '1 hour' FROM generate_series(1, $2::int)`,
			store.Route("Other", ""), backlog)
		fetchTen()
		return rowsTouched(r, "river_job", worker, r.Observer())
	})
	assert.Less(t, large, small+1000)
}

func TestRunsOfSeveralWorkflowsAreFetchedInOneOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var runs []*durable.Run[int]
		for place, workflow := range []durable.Workflow[int, int]{flow, child, child, flow, child, flow} {
			priority := map[int]durable.Priority{1: durable.Low, 5: durable.Urgent}[place]
			runs = append(runs, rig.Start(r, workflow, "", place, durable.Prioritize(priority)))
		}
		var mu sync.Mutex
		var order []int
		note := func(_ durable.Context, place int) (int, error) {
			mu.Lock()
			defer mu.Unlock()
			order = append(order, place)
			return 0, nil
		}
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(note), child.Handle(note)}, Queues: map[string]durable.Queue{"default": {Slots: 1}}})
		for _, run := range runs {
			rig.Result(r, run)
		}
		assert.Equal(t, []int{5, 0, 2, 3, 4, 1}, order)
	})
}

func TestAFetchTakesLaterJobsInPlaceOfThoseThatAnotherHolds(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	held := rig.Start(r, flow, "held", 1)
	later := rig.Start(r, flow, "later", 2)
	other, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer func() { _ = other.Rollback(r.Ctx) }()
	_, err = other.Exec(r.Ctx, "SELECT FROM "+r.Schema+".river_job ORDER BY id LIMIT 1 FOR UPDATE")
	require.NoError(t, err)
	r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(double)}, Queues: map[string]durable.Queue{"default": {Slots: 1}}})
	assert.Equal(t, 4, rig.Result(r, later))
	require.NoError(t, other.Rollback(r.Ctx))
	assert.Equal(t, 2, rig.Result(r, held))
}

func TestAnIdleWorkerCostsLittleMoreForEachWorkflowAndQueue(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]durable.Limits{"no limits": {}, "limits": {Concurrency: 5}} {
		t.Run(name, func(t *testing.T) {
			small, large := atBothSizes(t, 20, func(r *rig.Rig, queues int) traffic {
				config := durable.Config{Heartbeat: time.Second, Queues: map[string]durable.Queue{}}
				var last durable.Workflow[int, int]
				for i := range queues {
					last = durable.Workflow[int, int]{Name: fmt.Sprint("Flow", i), Queue: fmt.Sprint("queue", i)}
					config.Workflows, config.Queues[last.Queue] = append(config.Workflows, last.Handle(double)), durable.Queue{Limits: limits}
				}
				meter, option := metered(r)
				r.Node(config, option)
				time.Sleep(time.Second)
				idle := meter.whileIdle()

				// No notice tells of this run.
				quiet := durable.Workflow[int, int]{Name: last.Name, Queue: "elsewhere"}
				run := rig.Start(r, quiet, "", 2)
				exec(r, "UPDATE @.run SET queue = $1", last.Queue)
				exec(r, "UPDATE @.river_job SET queue = $1", last.Queue)
				require.Equal(r.T, 4, rig.Result(r, run))
				return idle
			})
			assert.Less(t, large.roundTrips, 2*small.roundTrips+20)
			assert.Less(t, large.sent, 10*small.sent, "a heartbeat lists them all, but nothing lists each pair")
		})
	}
}
