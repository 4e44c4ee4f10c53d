package engine

import (
	"strings"
	"time"
	_ "time/tzdata" // A static binary in an empty image has no zone files.

	"github.com/robfig/cron/v3"
)

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// ticks is a cron expression in a time zone.
type ticks struct {
	schedule cron.Schedule
	zone     *time.Location
	// byWallClock is set when the expression names certain hours, which a clock change can skip or repeat.
	byWallClock bool
}

func parseCron(expression, timeZone string) (ticks, error) {
	zone, err := time.LoadLocation(timeZone)
	if err != nil || timeZone == "Local" {
		return ticks{}, ErrInvalid.Withf("the time zone %q is not a name like Europe/Paris", timeZone)
	}
	if strings.Contains(expression, "=") {
		return ticks{}, ErrInvalid.Withf("give the time zone of %q apart from the expression", expression)
	}
	schedule, err := cronParser.Parse(strings.ToLower(expression))
	if err != nil {
		return ticks{}, ErrInvalid.Withf("the cron expression %q: %v", expression, err)
	}
	const everyHour = 1<<24 - 1
	spec, ok := schedule.(*cron.SpecSchedule)
	return ticks{schedule: schedule, zone: zone, byWallClock: ok && spec.Hour&everyHour != everyHour}, nil
}

// after returns the first tick after a time, or the zero time if there is none. A time of day that a
// clock change repeats ticks once, and one that it skips ticks when the clock jumps.
func (k ticks) after(t time.Time) time.Time {
	if !k.byWallClock {
		return k.schedule.Next(t.In(k.zone)).UTC()
	}
	for wall := k.schedule.Next(inZone(t.In(k.zone), time.UTC)); !wall.IsZero(); wall = k.schedule.Next(wall) {
		tick := inZone(wall, k.zone)
		if shown := inZone(tick, time.UTC); shown.Before(wall) {
			_, tick = tick.ZoneBounds()
		} else if shown.After(wall) {
			tick, _ = tick.ZoneBounds()
		}
		if tick.After(t) {
			return tick.UTC()
		}
	}
	return time.Time{}
}

// inZone returns the time that shows in zone what t shows in its own.
func inZone(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

// latest returns the last tick from first up to now, without visiting all that lie between.
func (k ticks) latest(first, now time.Time) time.Time {
	if every, ok := k.schedule.(cron.ConstantDelaySchedule); ok {
		return first.Add(max(now.Sub(first), 0).Truncate(every.Delay))
	}
	tick := first
	for window := time.Second; now.Add(-window).After(first); window *= 2 {
		if recent := k.after(now.Add(-window)); !recent.IsZero() && !recent.After(now) {
			tick = recent
			break
		}
	}
	for next := k.after(tick); !next.IsZero() && !next.After(now); next = k.after(tick) {
		tick = next
	}
	return tick
}
