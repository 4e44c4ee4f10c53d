package cron

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func cronTime(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

func TestTicksAcrossClockChanges(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, cron, zone, from string
		want                   []string
	}{
		{"a skipped time ticks at the jump", "30 2 * * *", "America/New_York", "2026-03-07T12:00:00Z",
			[]string{"2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"}},
		{"a time before the jump", "30 1 * * *", "America/New_York", "2026-03-07T12:00:00Z",
			[]string{"2026-03-08T01:30:00-05:00", "2026-03-09T01:30:00-04:00"}},
		{"a repeated time ticks once", "30 1 * * *", "America/New_York", "2026-10-31T12:00:00Z",
			[]string{"2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"}},
		{"a time after the repeat", "30 2 * * *", "America/New_York", "2026-10-31T12:00:00Z",
			[]string{"2026-11-01T02:30:00-05:00", "2026-11-02T02:30:00-05:00"}},
		{"from inside the repeat", "30 1 * * *", "America/New_York", "2026-11-01T01:15:00-05:00",
			[]string{"2026-11-02T01:30:00-05:00"}},
		{"east of Greenwich too, the first showing ticks", "30 2 * * *", "Europe/Paris", "2026-10-24T12:00:00Z",
			[]string{"2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"}},
		{"skipped times share one tick", "0,30 2,3 * * *", "Europe/Paris", "2026-03-28T12:00:00Z",
			[]string{"2026-03-29T03:00:00+02:00", "2026-03-29T03:30:00+02:00", "2026-03-30T02:00:00+02:00"}},
		{"a skipped midnight", "@daily", "America/Santiago", "2026-09-05T12:00:00Z",
			[]string{"2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"}},
		{"a jump of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00:00Z",
			[]string{"2026-10-04T02:30:00+11:00", "2026-10-05T02:15:00+11:00"}},
		{"hourly keeps its pace through the repeat", "@hourly", "America/New_York", "2026-11-01T00:30:00-04:00",
			[]string{"2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00", "2026-11-01T02:00:00-05:00"}},
		{"hourly keeps its pace through the jump", "@hourly", "America/New_York", "2026-03-08T00:30:00-05:00",
			[]string{"2026-03-08T01:00:00-05:00", "2026-03-08T03:00:00-04:00"}},
	} {
		k, err := Parse(c.cron, c.zone)
		require.NoError(t, err)
		tick := cronTime(t, c.from)
		for _, want := range c.want {
			tick = k.After(tick)
			assert.Equal(t, want, tick.In(k.Zone).Format(time.RFC3339), c.name)
		}
	}
}

func TestCronAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	for typed, clean := range map[[2]string][2]string{
		{" 0  9 * * MON-FRI\n", "america/new_york"}: {"0 9 * * 1-5", "America/New_York"},
		{"0 9 * * 7", "utc"}:                        {"0 9 * * 0", "UTC"},
		{"0 9 * * 5-7", "EUROPE/PARIS"}:             {"0 9 * * 0,5,6", "Europe/Paris"},
		{"7 7 7 7 1,Sat-Sun", "UTC"}:                {"7 7 7 7 0,1,6", "UTC"},
		{"@Daily", "UTC"}:                           {"0 0 0 * * *", "UTC"},
	} {
		got, err := Parse(typed[0], typed[1])
		require.NoError(t, err, typed)
		want, err := Parse(clean[0], clean[1])
		require.NoError(t, err)
		assert.Equal(t, want.schedule, got.schedule, typed)
		assert.Equal(t, clean[1], got.Zone.String())
	}
	for _, cron := range []string{"", "* * * *", "60 * * * *", ", * * * * *", "0 9 * * 8", "0 9 * * 17", "0 9 * * 8-7", "0 9 * * 1-7/0", "0 9 * * 1-7/x", "0 9 * * 5-1", "@every 0s", "@every -1m", "@every 1500ms", "TZ=UTC @daily"} {
		_, err := Parse(cron, "UTC")
		assert.ErrorIs(t, err, durabletype.ErrInvalid, cron)
	}
	for _, zone := range []string{"Local", "local", "Mars/Olympus", "../UTC", "+02:00"} {
		_, err := Parse("@daily", zone)
		assert.ErrorIs(t, err, durabletype.ErrInvalid, zone)
	}
}

func FuzzCron(f *testing.F) {
	zones := []string{"UTC", "America/New_York", "Europe/Paris", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Cairo", "Antarctica/Troll"}
	const epoch, day = 1_767_225_600, 86_400 // 2026-01-01
	for i, cron := range []string{"30 1 * * *", "*/20 2 * * 0-6", "@every 90s", "0 * 7 * *", "*/15 * * * * *", "0 0 30 2 *", "@weekly", "5 4 * * sat-7", "0 0 */2 * 0-7/3,7"} {
		for _, date := range []uint32{66, 87, 248, 276, 297, 304} { // Days on which some of the zones change.
			f.Add(cron, uint8(i+int(date)), date*day-day/2, uint32(day))
		}
	}
	f.Fuzz(func(t *testing.T, cron string, zone uint8, from, pause uint32) {
		k, err := Parse(cron, zones[int(zone)%len(zones)])
		if err != nil {
			require.ErrorIs(t, err, durabletype.ErrInvalid)
			return
		}
		start := time.Unix(epoch+int64(from%(20*365*day)), 0)
		first := k.After(start)
		if first.IsZero() {
			return
		}
		require.True(t, first.After(start))
		// Skipping to the latest tick must agree with walking there.
		now, last := first.Add(time.Duration(pause%(2*day))*time.Second), first
		for next := k.After(last); !next.IsZero() && !next.After(now); next = k.After(last) {
			if !next.After(last) {
				t.Fatalf("%s follows %s", next, last)
			}
			last = next
		}
		require.Equal(t, last, k.Latest(first, now))
	})
}
