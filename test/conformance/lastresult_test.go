package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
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

func TestALastResultOutlastsItsRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(addsToLast)
		again := func(n int) *durable.Run[int] { return rig.Start(r, flow, "run", n, durable.StartAgain()) }
		rig.Result(r, again(1))
		_ = rig.Failure(r, again(-1), errDeclined)
		require.NoError(t, r.Client().Delete(r.Ctx, r.Describe("run").Previous))
		assert.Equal(t, 103, rig.Result(r, again(2)))
		assert.Equal(t, 103, rig.Result(r, fork(r, "run", "", "fork")))

		for _, step := range []struct{ input, result int }{{1, 101}, {-1, 0}, {2, 103}} {
			require.NoError(t, flow.Schedule(r.Ctx, r.Client(), leapDays, step.input))
			_, err := r.Client().TriggerSchedule(r.Ctx, leapDays.Name, "triggered")
			require.NoError(t, err)
			result, _ := flow.Run(r.Client(), "triggered").Result(r.Ctx)
			assert.Equal(t, step.result, result)
			require.NoError(t, r.Client().Delete(r.Ctx, "triggered"))
		}
	})
}

func TestAScheduleKeepsItsLastResultForLongerThanItsRuns(t *testing.T) {
	t.Parallel()
	config := handlers(addsToLast)
	config.Retention = time.Hour
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		require.NoError(t, flow.Schedule(env.Ctx, env.Client, durable.Schedule{Name: "count", Cron: "@yearly"}, 1))
		env.Advance(time.Until(newYear(2003)))
		result, err := flow.Run(env.Client, "count@2003-01-01T00:00:00Z").Result(env.Ctx)
		require.NoError(t, err)
		assert.Equal(t, 103, result)
		assert.Len(t, ticksOf(t, env.Client, "count"), 1)
	})
}

func TestALastResultThatIsDeletedAndHasNoCopyIsNotTakenForNone(t *testing.T) {
	// An input of 0 asks for nothing. Any other asks for the last result, and returns that many bytes.
	text := durable.Workflow[int, string]{Name: "Text"}
	handler := text.Handle(func(ctx durable.Context, size int) (_ string, err error) {
		if size > 0 {
			_, _, err = text.LastResult(ctx)
		}
		return strings.Repeat("x", size), err
	})
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for uid, size := range map[string]int{"unasked": 0, "large": 17 << 10} {
			worker := r.Worker(handler)
			rig.Result(r, rig.Start(r, text, uid, size))
			worker.Stop(r.Ctx)
			run := rig.Start(r, text, uid, 1, durable.StartAgain())
			require.NoError(t, r.Client().Delete(r.Ctx, r.Describe(uid).Previous))
			worker = r.Worker(handler)
			_ = rig.Failure(r, run, durable.ErrNotFound)
			worker.Stop(r.Ctx)
		}
	})
}

func TestTheLastResultOfAnotherWorkflowIsRefused(t *testing.T) {
	other := durable.Workflow[int, string]{Name: "Other"}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(addsToLast, other.Handle(func(ctx durable.Context, _ int) (string, error) {
			last, _, err := other.LastResult(ctx)
			return last, err
		}))
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), leapDays, 1))
		_, err := r.Client().TriggerSchedule(r.Ctx, leapDays.Name, "first")
		require.NoError(t, err)
		rig.Result(r, flow.Run(r.Client(), "first"))
		require.NoError(t, other.Schedule(r.Ctx, r.Client(), leapDays, 1))
		_, err = r.Client().TriggerSchedule(r.Ctx, leapDays.Name, "second")
		require.NoError(t, err)
		_ = rig.Failure(r, other.Run(r.Client(), "second"), durable.ErrConflict)
	})
}

func TestABackfillThatTakesAWaitingTickGivesNoLastResult(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			last, _, err := flow.LastResult(ctx)
			if ctx.UID() == "first" {
				last, err = receivePing(ctx, 0)
			}
			return last + 1, err
		}))
		schedule := durable.Schedule{Name: "count", Cron: leapDays.Cron, Overlap: durable.OverlapWait, CatchUp: durable.CatchUpAll}
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), schedule, 0))
		_, err := r.Client().TriggerSchedule(r.Ctx, "count", "first")
		require.NoError(t, err)
		schedule.Cron = "* * * * * *"
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), schedule, 0))
		waiting := scheduleOf(r, "count").Next
		r.Eventually("the tick has passed", func() bool { return r.Client().BackfillSchedule(r.Ctx, "count", waiting, waiting) == nil })
		send(r, "first", 100)

		next := "count@" + waiting.Add(time.Second).UTC().Format(time.RFC3339)
		r.Eventually("the next tick has its run", func() bool { return len(list(r, durable.Filter{UIDPrefix: next})) > 0 })
		assert.Equal(t, 102, rig.Result(r, flow.Run(r.Client(), next)))
	})
}

func TestAScheduleTakesNoResultFromAnotherRunUnderItsLastUID(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(addsToLast)
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), leapDays, 1))
		trigger := func(uid string) int {
			_, err := r.Client().TriggerSchedule(r.Ctx, leapDays.Name, uid)
			require.NoError(t, err)
			return rig.Result(r, flow.Run(r.Client(), uid))
		}
		trigger("deleted")
		require.NoError(t, r.Client().Delete(r.Ctx, "deleted"))
		rig.Result(r, rig.Start(r, flow, "deleted", 50))
		assert.Equal(t, 102, trigger("started again"))
		rig.Result(r, rig.Start(r, flow, "started again", 50, durable.StartAgain()))
		assert.Equal(t, 103, trigger("last"))
	})
}
