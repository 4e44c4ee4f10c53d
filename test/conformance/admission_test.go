package conformance

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestARunIsAdmittedBehindHundredsOfKeysThatItsWorkerCannotServe(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Node(declaring(durable.Limits{PerKey: 1}))
		var starts sync.WaitGroup
		for i := range 300 {
			starts.Go(func() {
				_, err := tenantJob.Start(r.Ctx, worker.Client, "", "", durable.Key(fmt.Sprint(i)))
				assert.NoError(t, err)
			})
		}
		starts.Wait()
		assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 1, durable.Key("zebra"))))
	})
}

// Runs of two workflows are started, cancelled and finished at random, and a plain list says which must begin.
func TestTheBestRunThatTheLimitsAllowIsAlwaysTheNextToBegin(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const concurrency, perKey = 4, 2
		type job struct {
			id       int
			key      string
			priority durable.Priority
		}
		began := make(chan int, 1000)
		work := func(ctx durable.Context, id int) (int, error) {
			return id, durable.Do(ctx, "work", func(ctx context.Context) error { began <- id; <-ctx.Done(); return nil })
		}
		workflows := []durable.Workflow[int, int]{flow, child}
		worker := r.Node(limited(durable.Queue{Limits: durable.Limits{Concurrency: concurrency, PerKey: perKey}}, flow.Handle(work), child.Handle(work)))

		var queued, running []job
		admit := func() {
			slices.SortStableFunc(queued, func(a, b job) int { return cmp.Compare(b.priority, a.priority) })
			next := slices.IndexFunc(queued, func(j job) bool {
				others := slices.DeleteFunc(slices.Clone(running), func(other job) bool { return other.key != j.key })
				return j.key == "" || len(others) < perKey
			})
			if next >= 0 && len(running) < concurrency {
				require.Equal(t, queued[next].id, rig.Await(r, began))
				running = append(running, queued[next])
				queued = slices.Delete(queued, next, next+1)
			}
		}
		random := rand.New(rand.NewPCG(1, 2))
		cancelOne := func(jobs []job) []job {
			i := random.IntN(len(jobs))
			require.NoError(t, worker.Cancel(r.Ctx, fmt.Sprint(jobs[i].id), ""))
			r.Until(fmt.Sprint(jobs[i].id), durable.Cancelled)
			return slices.Delete(jobs, i, i+1)
		}
		for id := 0; id < 200 || len(running) > 0; id++ {
			switch choice := random.IntN(10); {
			case id < 200 && (choice < 7 || len(running) == 0):
				j := job{id, []string{"a", "a", "a", "a", "b", "b", "c", ""}[random.IntN(8)], durable.Priority(random.IntN(2))}
				_, err := workflows[random.IntN(2)].Start(r.Ctx, worker.Client, fmt.Sprint(id), id, durable.Key(j.key), durable.Prioritize(j.priority))
				require.NoError(t, err)
				queued = append(queued, j)
			case choice%3 == 0 && len(queued) > 0:
				queued = cancelOne(queued)
			default:
				running = cancelOne(running)
			}
			admit()
		}
		assert.Empty(t, queued)
	})
}

func TestAnAdmissionGivesItsSlotsBackOnceTheLimitsAreLifted(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(declaring(durable.Limits{Concurrency: 1})).Stop(r.Ctx)
		config := declaring(durable.Limits{})
		config.Heartbeat, config.DeadAfter = time.Hour, 3*time.Hour
		worker := r.Node(config)
		var admissions atomic.Int32
		lifted := make(chan struct{})
		worker.Before(func(batches []*store.Batch) error {
			if len(batches[0].QueueLocks) > 0 && admissions.Add(1) == 1 {
				_, err := worker.Store.SetLimits(r.Ctx, "default", durabletype.Limits{}, []durabletype.Executor{{ID: worker.ID}})
				assert.NoError(t, err)
				close(lifted)
			}
			return nil
		})
		_, err := child.Start(r.Ctx, worker.Client, "", 0) // This calls for an admission.
		require.NoError(t, err)
		rig.Await(r, lifted)
		assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 1)))
		assert.LessOrEqual(t, int(admissions.Load()), 2, "it went on trying to lock a queue that has no limits")
	})
}
