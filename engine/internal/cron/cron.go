// Package cron finds the ticks of a cron expression in a time zone.
package cron

import (
	"regexp"
	"strings"
	"time"
	_ "time/tzdata"

	"github.com/robfig/cron/v3"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Ticks is a cron expression in a time zone.
type Ticks struct {
	schedule cron.Schedule
	Zone     *time.Location
	// byWallClock is set when the expression names certain hours, which a clock change can skip or repeat.
	byWallClock bool
}

// Parse reads an expression, as it applies in a time zone.
func Parse(expression, timeZone string) (Ticks, error) {
	zone, err := loadZone(timeZone)
	if err != nil {
		return Ticks{}, err
	}
	if strings.Contains(expression, "=") {
		return Ticks{}, durabletype.ErrInvalid.Withf("give the time zone of %q apart from the expression", expression)
	}
	fields := strings.Fields(strings.ToLower(expression))
	last := len(fields) - 1
	hasDays := len(fields) >= 5
	if hasDays {
		fields[last] = sundayAsZero(fields[last])
	}
	schedule, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return Ticks{}, durabletype.ErrInvalid.Withf("the cron expression %q: %v", expression, err)
	}
	spec, ok := schedule.(*cron.SpecSchedule)
	if !ok {
		// The parser silently rounds any other interval.
		if every, _ := time.ParseDuration(fields[1]); every != schedule.(cron.ConstantDelaySchedule).Delay {
			return Ticks{}, durabletype.ErrInvalid.Withf("the interval of %q must be whole seconds, and at least one", expression)
		}
	} else if min(spec.Second, spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow) == 0 {
		return Ticks{}, durabletype.ErrInvalid.Withf("the cron expression %q has an empty field", expression)
	} else if hasDays {
		markStars(spec, fields[last-2], fields[last])
	}
	const everyHour = 1<<24 - 1
	return Ticks{schedule: schedule, Zone: zone, byWallClock: ok && spec.Hour&everyHour != everyHour}, nil
}

var zoneWord = regexp.MustCompile(`[a-z]+`)

// loadZone also finds a zone whose name is typed in another letter case, if its words are capitalised as usual.
func loadZone(name string) (*time.Location, error) {
	capitalised := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string { return strings.ToUpper(word[:1]) + word[1:] })
	for _, spelling := range []string{name, capitalised, strings.ToUpper(name)} {
		// Local would differ from one worker to the next.
		if zone, err := time.LoadLocation(spelling); err == nil && spelling != "Local" {
			return zone, nil
		}
	}
	return nil, durabletype.ErrInvalid.Withf("the time zone %q is not a name like Europe/Paris", name)
}

// After returns the first tick after a time, or the zero time if there is none. A time of day that a
// clock change repeats ticks once, and one that it skips ticks when the clock jumps.
func (k Ticks) After(t time.Time) time.Time {
	if !k.byWallClock {
		return k.next(t.In(k.Zone)).UTC()
	}
	for wall := k.next(inZone(t.In(k.Zone), time.UTC)); !wall.IsZero(); wall = k.next(wall) {
		if tick := k.firstShowing(wall); tick.After(t) {
			return tick.UTC()
		}
	}
	return time.Time{}
}

// From returns the first tick at or after a time. known is any tick: only that says where those of an interval fall.
func (k Ticks) From(t, known time.Time) time.Time {
	before := t.Add(-time.Nanosecond)
	if every, ok := k.schedule.(cron.ConstantDelaySchedule); ok {
		interval := int64(every.Delay / time.Second)
		sinceTick := ((before.Unix()-known.Unix())%interval + interval) % interval
		before = time.Unix(before.Unix()-sinceTick, 0)
	}
	return k.After(before)
}

// next looks further than the schedule's own five years: 29 February can take forty to fall on a given weekday.
func (k Ticks) next(t time.Time) time.Time {
	for years := 0; years <= 40; years += 4 {
		from := t
		if years > 0 {
			from = t.AddDate(years, 0, 0)
		}
		if tick := k.schedule.Next(from); !tick.IsZero() {
			return tick
		}
	}
	return time.Time{}
}

// firstShowing returns the first moment at which the zone's clocks show wall, or jump past it.
func (k Ticks) firstShowing(wall time.Time) time.Time {
	tick := inZone(wall, k.Zone)
	start, end := tick.ZoneBounds()
	switch inZone(tick, time.UTC).Compare(wall) {
	case -1:
		return end
	case 1:
		return start
	}
	// Of two moments that show the same, time.Date may pick either.
	_, offset := start.Add(-time.Second).Zone()
	if earlier := wall.Add(-time.Duration(offset) * time.Second); earlier.Before(start) {
		return earlier
	}
	return tick
}

// inZone returns the time that shows in zone what t shows in its own.
func inZone(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

// Latest returns the last tick from first up to now, without visiting all that lie between.
func (k Ticks) Latest(first, now time.Time) time.Time {
	if every, ok := k.schedule.(cron.ConstantDelaySchedule); ok {
		return first.Add(max(now.Sub(first), 0).Truncate(every.Delay))
	}
	tick := first
	for window := time.Second; now.Add(-window).After(first); window *= 2 {
		if recent := k.After(now.Add(-window)); !recent.IsZero() && !recent.After(now) {
			tick = recent
			break
		}
	}
	for next := k.After(tick); !next.IsZero() && !next.After(now); next = k.After(tick) {
		tick = next
	}
	return tick
}
