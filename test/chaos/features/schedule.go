package features

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// paused is when the pause had been accepted, and resuming is the moment before the first try at lifting it.
	paused   kind = "paused"
	resuming kind = "resuming"
	// followed is the last result that a run was given.
	followed kind = "followed"

	scheduleRole = "tick"
	// leastPause has a tick in it.
	leastPause = 1500 * time.Millisecond
)

// backfilled holds ticks from before any schedule was stored.
var backfilled = []time.Time{time.Unix(1e9, 0), time.Unix(1e9+1, 0), time.Unix(1e9+2, 0)}

// ticker is a visitor that notes its last result, and returns its role.
var ticker = durable.Workflow[time.Duration, string]{Name: "Ticker", Queue: Queue}

func tick(ctx durable.Context, stay time.Duration) (string, error) {
	last, _, err := ticker.LastResult(ctx)
	if err = record(ctx, followed, describe(last, err)); err == nil {
		_, err = visit(ctx, stay)
	}
	return roleOf(ctx.UID()), err
}

// tickRole returns the role of a tick's run. These sort as their times do.
func tickRole(at time.Time) string { return scheduleRole + "@" + at.UTC().Format(time.RFC3339) }

func playSchedule(ctx context.Context, c *caller) {
	name := c.uid(scheduleRole)
	c.insist(ctx, "storing the schedule", func(ctx context.Context) error {
		return ticker.Schedule(ctx, c.Client, durable.Schedule{Name: name, Cron: "* * * * * *", Overlap: durable.OverlapWait}, shortStay)
	})
	_ = workload.Idle(ctx, time.Second)
	// A pause that went unanswered may land later, and end the backfill or undo the resume. Those are then repeated.
	mayPauseAgain := c.insist(ctx, "pausing", func(ctx context.Context) error { return c.Client.PauseSchedule(ctx, name) })
	c.note(paused, "", "")
	pauseEnds := time.Now().Add(leastPause)
	request := func(what string, call, hasWorked func(context.Context) error) {
		accepted := false
		c.insist(ctx, what, func(ctx context.Context) error {
			if !accepted || mayPauseAgain {
				if err := call(ctx); err != nil {
					return err
				}
				accepted = true
			}
			return hasWorked(ctx)
		})
	}

	c.insist(ctx, "triggering", func(ctx context.Context) error {
		_, err := c.Client.TriggerSchedule(ctx, name, c.uid("triggered"))
		return notYetIf(err, durable.ErrConflict) // The run of a tick is open.
	})
	last := backfilled[len(backfilled)-1]
	request("backfilling", func(ctx context.Context) error {
		return c.Client.BackfillSchedule(ctx, name, backfilled[0], last)
	}, func(ctx context.Context) error {
		return notYetIf(c.Client.Wait(ctx, c.uid(tickRole(last))), durable.ErrNotFound)
	})

	_ = workload.Idle(ctx, time.Until(pauseEnds))
	c.note(resuming, "", "")
	present := c.uid(tickRole(time.Now()))
	request("resuming", func(ctx context.Context) error { return c.Client.ResumeSchedule(ctx, name) }, func(ctx context.Context) error {
		all, err := c.Client.Schedules(ctx)
		if err == nil && !slices.ContainsFunc(all, func(s durable.ScheduleInfo) bool {
			return s.Name == name && strings.HasPrefix(s.LastUID, name) && s.LastUID > present
		}) {
			return errNotYet
		}
		return err
	})
	c.insist(ctx, "deleting the schedule", func(ctx context.Context) error { return c.Client.Unschedule(ctx, name) }, durable.ErrNotFound)
}

func notYetIf(err, passing error) error {
	if errors.Is(err, passing) {
		return errNotYet
	}
	return err
}

func checkSchedule(c *checker) {
	c.expectInside(1)
	runs := c.roles(entered)
	c.expect(wrongVisits, sorted(runs), slices.Compact(sorted(runs))...)
	asked := []string{"triggered"}
	for _, at := range backfilled {
		asked = append(asked, tickRole(at))
	}
	c.expect(wrongVisits, slices.DeleteFunc(slices.Clone(runs), func(role string) bool { return !slices.Contains(asked, role) }), asked...)
	previous := ""
	for _, f := range c.all(followed) {
		due := ""
		if !slices.Contains(asked[1:], f.Role) { // A backfill's runs neither have one nor give one.
			due, previous = previous, f.Role
		}
		c.expect(wrongLastResult, []string{f.Role, f.Value}, f.Role, due)
	}
	for _, role := range runs {
		if role > tickRole(c.when(paused)) && role <= tickRole(c.when(resuming)) {
			c.violate(tickInPause, "%s, in a pause from %s to %s", role, c.when(paused), c.when(resuming))
		}
	}
}
