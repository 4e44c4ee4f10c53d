package conformance

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// leapDays has no tick while a test runs.
var leapDays = durable.Schedule{Name: "leap", Cron: "0 0 29 2 *"}

func newYear(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }

func minutesOf(ticks []time.Time) (minutes []int) {
	for _, tick := range ticks {
		minutes = append(minutes, int(tick.Sub(newYear(2000)).Minutes()))
	}
	return minutes
}

func TestAPausedScheduleDropsItsTicksAndABackfillMakesUpForThem(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, handlers(flow.Handle(echo)), func(t *testing.T, env *durabletest.Env) {
		c, schedule := env.Client, durable.Schedule{Name: "s", Cron: "@every 10m", Overlap: durable.OverlapAllow, CatchUp: durable.CatchUpAll}
		env.Advance(3 * time.Minute)
		require.NoError(t, flow.Schedule(env.Ctx, c, schedule, 0))
		env.Advance(11 * time.Minute)
		require.NoError(t, c.PauseSchedule(env.Ctx, "s"))
		env.Advance(11 * time.Minute)
		require.NoError(t, flow.Schedule(env.Ctx, c, schedule, 0))
		env.Advance(11 * time.Minute)
		require.NoError(t, c.ResumeSchedule(env.Ctx, "s"))
		env.Advance(11 * time.Minute)
		assert.Equal(t, []int{13, 43}, minutesOf(ticksOf(t, c, "s")))

		require.NoError(t, c.BackfillSchedule(env.Ctx, "s", newYear(2000).Add(13*time.Minute), newYear(2001)))
		env.Advance(time.Minute)
		assert.Equal(t, []int{13, 23, 33, 43}, minutesOf(ticksOf(t, c, "s")))
	})
}

func TestABackfillTakesTurnsWithItsSchedulesOwnTicks(t *testing.T) {
	t.Parallel()
	slow := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, 40*time.Second) })
	durabletest.Run(t, handlers(slow), func(t *testing.T, env *durabletest.Env) {
		require.NoError(t, flow.Schedule(env.Ctx, env.Client, durable.Schedule{Name: "s", Cron: "* * * * *"}, 0))
		env.Advance(time.Second)
		require.NoError(t, env.Client.BackfillSchedule(env.Ctx, "s", newYear(2000).Add(-3*time.Minute), newYear(2000).Add(-time.Minute)))
		env.Advance(5*time.Minute + 50*time.Second)
		assert.Equal(t, []int{-3, -2, -1, 1, 3, 4, 5}, minutesOf(ticksOf(t, env.Client, "s")), "only the tick that met a tick's run is dropped")
		page, err := env.Client.List(env.Ctx, durable.Filter{})
		require.NoError(t, err)
		slices.SortFunc(page.Runs, func(a, b durable.Summary) int { return a.CreatedAt.Compare(b.CreatedAt) })
		for i, run := range page.Runs[1:] {
			assert.False(t, run.CreatedAt.Before(page.Runs[i].UpdatedAt), "%s overlaps", run.UID)
		}
	})
}

func TestABackfillIsNotStarvedByTicksThatAreAlwaysDue(t *testing.T) {
	t.Parallel()
	slow := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, 70*time.Second) })
	durabletest.Run(t, handlers(slow), func(t *testing.T, env *durabletest.Env) {
		require.NoError(t, flow.Schedule(env.Ctx, env.Client, durable.Schedule{Name: "s", Cron: "* * * * *", Overlap: durable.OverlapWait, CatchUp: durable.CatchUpAll}, 0))
		env.Advance(61 * time.Second)
		require.NoError(t, env.Client.BackfillSchedule(env.Ctx, "s", newYear(2000).Add(-3*time.Minute), newYear(2000).Add(-time.Minute)))
		env.Advance(3*70*time.Second + 30*time.Second)
		assert.Equal(t, []int{-3, -2, 1, 2}, minutesOf(ticksOf(t, env.Client, "s")), "they alternate")
	})
}

func TestAPauseOutlastsANewDefinitionAndSaysWhoAndWhy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		c := r.Client()
		require.NoError(t, flow.Schedule(r.Ctx, c, leapDays, 0))
		for range 2 {
			require.NoError(t, c.PauseSchedule(r.Ctx, " leap\n", durable.By("ana"), durable.Because("moving")))
		}
		for _, name := range []string{"leap", "witness"} {
			require.NoError(t, flow.Schedule(r.Ctx, c, durable.Schedule{Name: name, Cron: "* * * * * *"}, 0))
		}
		r.Worker(flow.Handle(echo))
		r.Eventually("a later schedule has ticked", func() bool { return len(ticksOf(t, c, "witness")) > 0 })
		assert.Empty(t, ticksOf(t, c, "leap"))
		paused := scheduleOf(r, "leap")
		assert.True(t, paused.Paused)
		require.Len(t, paused.Interventions, 1)
		noted := paused.Interventions[0]
		assert.Equal(t, []string{"pause", "ana", "moving"}, []string{string(noted.Action), noted.By, noted.Reason})
		assert.NotZero(t, noted.At)

		require.NoError(t, c.ResumeSchedule(r.Ctx, "leap"))
		r.Eventually("it ticks", func() bool { return len(ticksOf(t, c, "leap")) > 0 })
	})
}

func TestATriggerIsSafeToRepeatAndObeysTheOverlapPolicy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing))
		caller := r.Node(durable.Config{})
		require.NoError(t, flow.Schedule(r.Ctx, caller.Client, leapDays, 0))
		var lost atomic.Bool
		caller.After(func(batches []*store.Batch) error {
			if rig.Writes(batches) && lost.CompareAndSwap(false, true) {
				return rig.ErrCut
			}
			return nil
		})
		for _, existed := range []bool{false, true} {
			run, err := caller.TriggerSchedule(r.Ctx, "leap", "first", durable.By("ana"))
			require.NoError(t, err)
			assert.Equal(t, existed, run.Existed)
		}
		assert.True(t, lost.Load())
		assert.Len(t, scheduleOf(r, "leap").Interventions, 1)
		assert.Equal(t, "ana", r.Describe("first").StartedBy)

		_, err := caller.TriggerSchedule(r.Ctx, "leap", "second")
		require.ErrorIs(t, err, durable.ErrConflict)
		extra, err := caller.TriggerSchedule(r.Ctx, "leap", "", durable.Overlapping())
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(extra.UID, "leap@"))
		send(r, "first", 1)
		r.Until("first", durable.Completed)
		_, err = caller.TriggerSchedule(r.Ctx, "leap", "second")
		require.NoError(t, err, "an overlapping run holds nothing up")

		rig.Start(r, child, "taken", 0)
		_, err = caller.TriggerSchedule(r.Ctx, "leap", "taken")
		assert.ErrorIs(t, err, durable.ErrUIDTaken)
	})
}

func TestABackfillOutlastsACrashAndEndsWithAPause(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		c := r.Client()
		backfill := func(to int, options ...durable.Option) error {
			return c.BackfillSchedule(r.Ctx, "leap", newYear(2000), newYear(to), options...)
		}
		require.NoError(t, flow.Schedule(r.Ctx, c, leapDays, 0))
		worker := r.Worker(flow.Handle(receivePing))
		require.NoError(t, backfill(2020))
		r.Until("leap@2000-02-29T00:00:00Z", durable.Waiting)
		require.NoError(t, backfill(2020))
		require.ErrorIs(t, backfill(2024), durable.ErrConflict)

		worker.Crash()
		require.NoError(t, flow.Schedule(r.Ctx, r.Worker(flow.Handle(receivePing)).Client, leapDays, 0))
		send(r, "leap@2000-02-29T00:00:00Z", 1)
		r.Until("leap@2004-02-29T00:00:00Z", durable.Waiting)
		assert.Equal(t, 2008, scheduleOf(r, "leap").Backfill.Next.Year())
		require.NoError(t, c.PauseSchedule(r.Ctx, "leap"))
		assert.Nil(t, scheduleOf(r, "leap").Backfill)

		require.NoError(t, backfill(2020, durable.Overlapping()))
		r.Eventually("it is done", func() bool { return scheduleOf(r, "leap").Backfill == nil })
		assert.Len(t, ticksOf(t, c, "leap"), 5)
		assert.True(t, scheduleOf(r, "leap").Paused)
	})
}

func TestALongBackfillTakesSeveralTransactions(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		c := r.Client()
		require.NoError(t, flow.Schedule(r.Ctx, c, durable.Schedule{Name: "s", Cron: "* * * 1 1 *", Overlap: durable.OverlapAllow}, 0))
		require.NoError(t, c.PauseSchedule(r.Ctx, "s"))
		require.NoError(t, c.BackfillSchedule(r.Ctx, "s", newYear(2000), newYear(2000).Add(249*time.Second)))
		r.Node(handlers(child.Handle(echo)), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				assert.LessOrEqual(t, len(batches[len(batches)-1].Inserts), 100)
				return nil
			})
		}))
		r.Eventually("it is done", func() bool { return scheduleOf(r, "s").Backfill == nil })
		assert.Len(t, ticksOf(t, c, "s"), 250)
	})
}

func TestCallsOnAScheduleRefuseBadInput(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		c := r.Client()
		require.NoError(t, flow.Schedule(r.Ctx, c, durable.Schedule{Name: "s", Cron: "@hourly"}, 0))
		trigger := func(name, uid string, options ...durable.Option) error {
			_, err := c.TriggerSchedule(r.Ctx, name, uid, options...)
			return err
		}
		backfill := func(from, to time.Time) error { return c.BackfillSchedule(r.Ctx, "s", from, to) }
		for _, err := range []error{
			c.PauseSchedule(r.Ctx, "none"), c.ResumeSchedule(r.Ctx, "none"), trigger("none", ""), c.BackfillSchedule(r.Ctx, "none", newYear(2000), newYear(2001)),
		} {
			assert.ErrorIs(t, err, durable.ErrNotFound)
		}
		for what, err := range map[string]error{
			"no name":            c.PauseSchedule(r.Ctx, " "),
			"a long reason":      c.PauseSchedule(r.Ctx, "s", durable.Because(strings.Repeat("x", 5000))),
			"a trigger's option": c.PauseSchedule(r.Ctx, "s", durable.Overlapping()),
			"a start's option":   trigger("s", "", durable.Delay(time.Hour)),
			"a bad uid":          trigger("s", "a\x00b"),
			"no start":           backfill(time.Time{}, newYear(2000)),
			"backwards":          backfill(newYear(2001), newYear(2000)),
			"the future":         backfill(newYear(3000), newYear(30000)),
			"between two ticks":  backfill(newYear(2000).Add(time.Millisecond), newYear(2000).Add(time.Minute)),
			"one tick too many":  backfill(newYear(2000), newYear(2000).Add(10_000*time.Hour)),
		} {
			assert.ErrorIs(t, err, durable.ErrInvalid, what)
		}
		assert.Empty(t, scheduleOf(r, "s").Interventions)
		assert.NoError(t, backfill(newYear(2000), newYear(2000).Add(9_999*time.Hour)))
	})
}
