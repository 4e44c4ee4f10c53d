package conformance

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// ticksOf returns the ticks of a schedule's runs, in order.
func ticksOf(t *testing.T, client *durable.Client, name string) (ticks []time.Time) {
	page, err := client.List(t.Context(), durable.Filter{UIDPrefix: name + "@", Limit: 1000})
	require.NoError(t, err)
	for _, run := range page.Runs {
		tick, err := time.Parse(time.RFC3339, run.Labels["tick"])
		require.NoError(t, err)
		ticks = append(ticks, tick)
	}
	slices.SortFunc(ticks, time.Time.Compare)
	return ticks
}

func scheduleOf(r *rig.Rig, name string) durable.ScheduleInfo {
	all, err := r.Client().Schedules(r.Ctx)
	require.NoError(r.T, err)
	return all[slices.IndexFunc(all, func(s durable.ScheduleInfo) bool { return s.Name == name })]
}

// rewind leaves the schedules as if no worker had run for a while, and returns the first tick that they owe.
func rewind(r *rig.Rig, pause time.Duration) map[string]time.Time {
	stored := r.Node(durable.Config{}).Store
	all, err := stored.Schedules(r.Ctx)
	require.NoError(r.T, err)
	owed := map[string]time.Time{}
	for i, s := range all {
		owed[s.Name] = s.Next.Add(-pause)
		all[i].Next, all[i].DueAt = owed[s.Name], owed[s.Name]
	}
	require.NoError(r.T, stored.Begin().Exchange(r.Ctx, &store.Batch{ScheduleSaves: all}, true))
	return owed
}

func TestWorkersThatRestartAtRandomFireEachTickOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		schedule := durable.Schedule{Name: "beat", Cron: "* * * * * *", Overlap: durable.OverlapAllow, CatchUp: durable.CatchUpAll}
		var tally rig.Tally
		boot := func() *rig.Node {
			worker := r.Worker(flow.Handle(echo))
			worker.After(func(batches []*store.Batch) error {
				for _, insert := range batches[len(batches)-1].Inserts {
					tally.Add(insert.UID)
				}
				return nil
			})
			require.NoError(t, flow.Schedule(r.Ctx, worker.Client, schedule, 0))
			return worker
		}
		workers, random := []*rig.Node{boot(), boot(), boot()}, rand.New(rand.NewPCG(1, 2))
		for len(ticksOf(t, r.Client(), "beat")) < 4 {
			time.Sleep(time.Duration(random.Int64N(int64(600 * time.Millisecond))))
			if i := random.IntN(3); random.IntN(2) == 0 {
				workers[i].Crash()
				workers[i] = boot()
			} else {
				workers[i].Stop(r.Ctx)
				workers[i] = boot()
			}
		}
		require.NoError(t, r.Client().Unschedule(r.Ctx, "beat"))
		ticks := ticksOf(t, r.Client(), "beat")
		for i, tick := range ticks {
			assert.Equal(t, ticks[0].Add(time.Duration(i)*time.Second), tick)
			r.Until("beat@"+tick.Format(time.RFC3339), durable.Completed)
		}
		for uid, tries := range tally.All() {
			assert.Equal(t, 1, tries, uid)
		}
	})
}

func TestAfterALongPauseTheCatchUpPolicyIsObeyed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, s := range []durable.Schedule{
			{Name: "default"},
			{Name: "none", CatchUp: durable.CatchUpNone},
			{Name: "all", CatchUp: durable.CatchUpAll, Overlap: durable.OverlapAllow},
		} {
			s.Cron = "@every 1h"
			require.NoError(t, flow.Schedule(r.Ctx, r.Client(), s, 0))
		}
		owed := rewind(r, 120*time.Hour+30*time.Minute)
		// A start-up that stores the same schedule again forgives no tick.
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "default", Cron: " @every  1h"}, 0))
		r.Worker(flow.Handle(echo))
		r.Worker(flow.Handle(echo))
		for name, first := range owed {
			r.Eventually(name+" has caught up", func() bool { return scheduleOf(r, name).Next.Equal(first.Add(120 * time.Hour)) })
		}
		r.Eventually("the runs have ended", func() bool {
			return len(list(r, durable.Filter{Statuses: []durable.Status{durable.Queued, durable.Running}})) == 0
		})
		assert.Equal(t, []time.Time{owed["default"].Add(119 * time.Hour)}, ticksOf(t, r.Client(), "default"))
		assert.Empty(t, ticksOf(t, r.Client(), "none"))
		assert.Len(t, ticksOf(t, r.Client(), "all"), 120)
	})
}

func TestOverlapPolicies(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing))
		names := []string{"skip", "wait", "allow"}
		for _, name := range names {
			s := durable.Schedule{Name: name, Cron: "* * * * * *", Overlap: durable.Overlap(name)}
			if name == "wait" {
				s.CatchUp = durable.CatchUpAll
			}
			require.NoError(t, flow.Schedule(r.Ctx, r.Client(), s, 0))
		}
		ticks := func(name string) []time.Time { return ticksOf(t, r.Client(), name) }
		r.Eventually("three ticks have passed", func() bool { return len(ticks("allow")) >= 3 })
		for _, name := range names[:2] {
			require.Len(t, ticks(name), 1)
			send(r, scheduleOf(r, name).LastUID, 0)
		}
		r.Eventually("both go on", func() bool { return len(ticks("skip")) == 2 && len(ticks("wait")) == 2 })
		assert.Greater(t, ticks("skip")[1].Sub(ticks("skip")[0]), time.Second)
		assert.Equal(t, time.Second, ticks("wait")[1].Sub(ticks("wait")[0]))
	})
}

func TestEachPairOfPoliciesUnderRunsThatOutlastTheirTick(t *testing.T) {
	t.Parallel()
	slow := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Sleep(ctx, 140*time.Second) }))
	for policies, want := range map[string][]int{
		"skip latest": {1, 4, 7}, "skip none": {1, 4, 7},
		"allow latest": {1, 2, 3, 4, 5, 6, 7}, "allow none": {1, 2, 3, 4, 5, 6, 7}, "allow all": {1, 2, 3, 4, 5, 6, 7},
		"wait latest": {1, 3, 5}, "wait none": {1, 3, 5}, "wait all": {1, 2, 3},
	} {
		durabletest.Run(t, slow, func(t *testing.T, env *durabletest.Env) {
			overlap, catchUp, _ := strings.Cut(policies, " ")
			s := durable.Schedule{Name: "s", Cron: "* * * * *", Overlap: durable.Overlap(overlap), CatchUp: durable.CatchUp(catchUp)}
			require.NoError(t, flow.Schedule(env.Ctx, env.Client, s, 0))
			env.Advance(7*time.Minute + time.Second)
			var minutes []int
			for _, tick := range ticksOf(t, env.Client, "s") {
				minutes = append(minutes, tick.Minute())
			}
			assert.Equal(t, want, minutes, policies)
		})
	}
}

func TestDailySchedulesFireOnceOnBothClockChangeDays(t *testing.T) {
	t.Parallel()
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	durabletest.Run(t, handlers(flow.Handle(echo)), func(t *testing.T, env *durabletest.Env) {
		for _, eve := range []time.Time{time.Date(2026, 3, 6, 12, 0, 0, 0, newYork), time.Date(2026, 10, 30, 12, 0, 0, 0, newYork)} {
			env.Advance(time.Until(eve))
			for name, cron := range map[string]string{"early": "30 1 * * *", "late": "30 2 * * *"} {
				require.NoError(t, flow.Schedule(env.Ctx, env.Client, durable.Schedule{Name: name, Cron: cron, TimeZone: "America/New_York"}, 0))
			}
			env.Advance(72 * time.Hour)
			require.NoError(t, cmp.Or(env.Client.Unschedule(env.Ctx, "early"), env.Client.Unschedule(env.Ctx, "late")))
		}
		for name, want := range map[string]string{
			"early": "Mar 7 01:30 EST, Mar 8 01:30 EST, Mar 9 01:30 EDT, Oct 31 01:30 EDT, Nov 1 01:30 EDT, Nov 2 01:30 EST",
			"late":  "Mar 7 02:30 EST, Mar 8 03:00 EDT, Mar 9 02:30 EDT, Oct 31 02:30 EDT, Nov 1 02:30 EST, Nov 2 02:30 EST",
		} {
			var shown []string
			for _, tick := range ticksOf(t, env.Client, name) {
				shown = append(shown, tick.In(newYork).Format("Jan 2 15:04 MST"))
			}
			assert.Equal(t, want, strings.Join(shown, ", "))
		}
	})
}

func TestAScheduleIsStoredUpdatedAndDeleted(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(echo))
		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "s", Cron: "@yearly", TimeZone: "asia/tokyo "}, 1))
		stored := scheduleOf(r, "s")
		assert.Equal(t, durable.Schedule{Name: "s", Cron: "@yearly", TimeZone: "Asia/Tokyo", Overlap: durable.OverlapSkip, CatchUp: durable.CatchUpLatest}, stored.Schedule)
		assert.Equal(t, "Dec 31 15:00", stored.Next.Format("Jan 2 15:04"))

		require.NoError(t, flow.Schedule(r.Ctx, r.Client(), durable.Schedule{Name: "s", Cron: "@every 1s"}, 2,
			durable.Key("tenant"), durable.Prioritize(durable.High), durable.Labels(map[string]string{"team": "a"})))
		r.Eventually("it has ticked", func() bool { return scheduleOf(r, "s").LastUID != "" })
		run := r.Until(scheduleOf(r, "s").LastUID, durable.Completed)
		assert.Equal(t, []any{"2", "tenant", durable.High, "a"}, []any{string(run.Result), run.Key, run.Priority, run.Labels["team"]})

		require.NoError(t, r.Client().Unschedule(r.Ctx, "s"))
		require.ErrorIs(t, r.Client().Unschedule(r.Ctx, "s"), durable.ErrNotFound)
		for _, bad := range []durable.Schedule{
			{Cron: "@daily"}, {Name: "s"}, {Name: "s", Cron: "0 0 30 2 *"}, {Name: "s", Cron: "@daily", TimeZone: "Nowhere"},
			{Name: "s", Cron: "@daily", Overlap: "often"}, {Name: "s", Cron: "@daily", CatchUp: durable.CatchUpAll},
			{Name: strings.Repeat("s", 250), Cron: "@daily"},
		} {
			assert.ErrorIs(t, flow.Schedule(r.Ctx, r.Client(), bad, 0), durable.ErrInvalid, bad)
		}
		all, err := r.Client().Schedules(r.Ctx)
		require.NoError(t, err)
		assert.Empty(t, all)
	})
}

func TestATickDoesNotUndoAnUpdateOfItsSchedule(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker, gate := r.Worker(flow.Handle(echo)), rig.NewGate()
		worker.Before(func(batches []*store.Batch) error {
			if slices.ContainsFunc(batches[0].Inserts, func(run *store.Insert) bool { return run.UID == "ahead" }) {
				return gate.Pass(r.Ctx)
			}
			return nil
		})
		require.NoError(t, flow.Schedule(r.Ctx, worker.Client, durable.Schedule{Name: "s", Cron: "@every 1s"}, 1))
		// While one write is in flight, the update and then a tick gather for the next transaction.
		var calls sync.WaitGroup
		calls.Go(func() {
			_, err := flow.Start(r.Ctx, worker.Client, "ahead", 0)
			assert.NoError(t, err)
		})
		rig.Await(r, gate.Entered)
		calls.Go(func() {
			assert.NoError(t, flow.Schedule(r.Ctx, worker.Client, durable.Schedule{Name: "s", Cron: "@every 1s"}, 2))
		})
		time.Sleep(1500 * time.Millisecond)
		gate.Open()
		calls.Wait()

		earlier := scheduleOf(r, "s").LastUID
		r.Eventually("it ticks again", func() bool { return scheduleOf(r, "s").LastUID != earlier })
		assert.Equal(t, "2", string(r.Describe(scheduleOf(r, "s").LastUID).Input))
	})
}
