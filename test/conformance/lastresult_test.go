package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// addsToLast adds its input to the last result, or to 100 if there is none, and fails if its input is negative.
var addsToLast = flow.Handle(func(ctx durable.Context, n int) (int, error) {
	last, found, err := flow.LastResult(ctx)
	if n < 0 {
		return 0, errDeclined
	} else if !found {
		last = 100
	}
	return last + n, err
})

func TestARunHasTheLastResultOfItsUID(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(addsToLast)
		again := func(n int) *durable.Run[int] { return rig.Start(r, flow, "run", n, durable.StartAgain()) }
		assert.Equal(t, 101, rig.Result(r, again(1)))
		assert.Equal(t, 103, rig.Result(r, again(2)))
		_ = rig.Failure(r, again(-1), errDeclined)
		_ = rig.Failure(r, again(-1), errDeclined)
		assert.Equal(t, 107, rig.Result(r, again(4)))
		assert.Equal(t, 107, rig.Result(r, fork(r, "run", "", "fork")))
	})
}

func TestAScheduledRunHasTheLastResultOfItsSchedule(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(addsToLast)
		schedule := func(cron string, n int) {
			require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "count", Cron: cron}, n))
		}
		trigger := func(uid string, n int) *durable.Run[int] {
			schedule("@yearly", n)
			_, err := r.Client().TriggerSchedule(r.Ctx, "count", uid)
			require.NoError(t, err)
			return flow.Run(r.Client(), uid)
		}
		assert.Equal(t, 101, rig.Result(r, trigger("first", 1)))
		_ = rig.Failure(r, trigger("second", -1), errDeclined)
		assert.Equal(t, 103, rig.Result(r, trigger("third", 2)))

		schedule("@every 1s", 10)
		ticks := durable.Filter{UIDPrefix: "count@", Statuses: []durable.Status{durable.Completed}}
		r.Eventually("two ticks have completed", func() bool { return len(list(r, ticks)) >= 2 })
		var results []int
		for _, run := range list(r, ticks) {
			results = append(results, rig.Result(r, flow.Run(r.Client(), run.UID)))
		}
		assert.Subset(t, results, []int{113, 123})
	})
}

func TestALastResultThatIsDeletedIsNotTakenForNone(t *testing.T) {
	r := postgres(t)
	worker := r.Worker(addsToLast)
	rig.Result(r, rig.Start(r, flow, "run", 1))
	worker.Stop(r.Ctx)
	run := rig.Start(r, flow, "run", 2, durable.StartAgain())
	execute(r, "DELETE FROM durable.run WHERE status = 'completed'")
	r.Worker(addsToLast)
	_ = rig.Failure(r, run, durable.ErrNotFound)
}
