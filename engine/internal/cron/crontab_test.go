package cron

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writtenField is a field's text, and the values that it was written to mean. No parser is involved.
type writtenField struct {
	text   string
	values map[int]bool
}

func writeField(random *rand.Rand, low, high int, names string) writtenField {
	between := func(from, to int) int { return from + random.IntN(to-from+1) }
	spell := func(n int, mayName bool) string {
		if names := strings.Fields(names); mayName && len(names) > 0 && random.IntN(2) == 0 {
			return names[n-low]
		}
		return fmt.Sprintf("%0*d", between(1, 2), n)
	}
	values := map[int]bool{}
	items := make([]string, max(1, between(-1, 3)))
	for i := range items {
		from, step := between(low, high), 1
		to := between(from, high)
		switch form := random.IntN(6); form {
		case 0, 1:
			items[i], from, to = "*", low, high
		case 2:
			items[i], to = spell(from, true), from
		case 3:
			// An open range of weekdays goes from a day of the week to Saturday.
			if to = high; high == 7 {
				from, to = from%7, 6
			}
			step = between(1, high)
			items[i] = spell(from, true) + "/" + strconv.Itoa(step)
		default:
			// As names, 0-7 would be one day.
			items[i] = spell(from, true) + "-" + spell(to, from != 0 || to != 7)
			if from == 7 && high == 7 {
				items[i] = "7-7"
			}
		}
		if strings.ContainsAny(items[i], "*-") && random.IntN(2) == 0 {
			step = between(1, high+1)
			items[i] += "/" + strconv.Itoa(step)
		}
		for n := from; n <= to; n += step {
			values[n] = true
		}
	}
	return writtenField{strings.Join(items, ","), values}
}

func TestTicksAreThoseOfCrontab(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		second, minute, hour := writeField(random, 0, 59, ""), writeField(random, 0, 59, ""), writeField(random, 0, 23, "")
		date := writeField(random, 1, 31, "")
		month := writeField(random, 1, 12, "jan FEB Mar apr may jun jul aug sep oct nov dec")
		weekday := writeField(random, 0, 7, "sun MON Tue wed thu fri sat SUN")
		if seed%2 == 0 {
			second = writtenField{values: map[int]bool{0: true}}
		}
		expression := strings.Join([]string{second.text, minute.text, hour.text, date.text, month.text, weekday.text}, " ")

		onDay := func(day time.Time) bool {
			byDate, byWeekday := date.values[day.Day()], weekday.values[int(day.Weekday())] || day.Weekday() == time.Sunday && weekday.values[7]
			if date.text[0] == '*' || weekday.text[0] == '*' {
				return month.values[int(day.Month())] && byDate && byWeekday
			}
			return month.values[int(day.Month())] && (byDate || byWeekday)
		}
		after := func(from time.Time) time.Time {
			for day := from.Truncate(24 * time.Hour); day.Year() < from.Year()+50; day = day.AddDate(0, 0, 1) {
				for m, due := 0, onDay(day); due && m < 24*60; m++ {
					for s := 0; s < 60 && hour.values[m/60] && minute.values[m%60]; s++ {
						if at := day.Add(time.Duration(60*m+s) * time.Second); second.values[s] && at.After(from) {
							return at
						}
					}
				}
			}
			return time.Time{}
		}

		k, err := Parse(expression, "UTC")
		require.NoError(t, err, "seed %d", seed)
		for range 8 {
			from := time.Date(2026, 1, 1+random.IntN(80*365), 0, 0, random.IntN(86_400), 0, time.UTC)
			want := after(from)
			require.Equal(t, want, k.After(from), "seed %d: %q after %s", seed, expression, from)
			if !want.IsZero() {
				require.Equal(t, after(want), k.After(want), "seed %d: %q after %s", seed, expression, want)
			}
		}
	}
}

func TestDaysAreReadAsCrontabReadsThem(t *testing.T) {
	t.Parallel()
	for expression, want := range map[string]string{
		"0 0 */2 * 1":     "2026-01-05", // The first Monday with an odd date.
		"0 0 1-31/2 * 1":  "2026-01-03", // A Monday or an odd date.
		"0 0 * * 0-7":     "2026-01-02",
		"0 0 * * 1-7/3":   "2026-01-04",
		"0 0 29 2 */7":    "2032-02-29",
		"0 * 29 2 */7":    "2032-02-29",
		"0 0 ? * sat-sun": "2026-01-03",
	} {
		k, err := Parse(expression, "UTC")
		require.NoError(t, err, expression)
		assert.Equal(t, want, k.After(cronTime(t, "2026-01-01T12:00:00Z")).Format(time.DateOnly), expression)
	}
}

// A stored schedule may have any of these.
func TestSpellingsThatCrontabLacksStillOpen(t *testing.T) {
	t.Parallel()
	for loose, plain := range map[string]string{
		"0 9 ? * ?": "0 9 * * *", "1,,2, 9 * * ,1,": "1,2 9 * * 1", "+5 9 * * +1": "5 9 * * 1", "*-5 9 * * *-7": "* 9 * * *",
		"0 9 * * 7-3": "0 9 * * 0-3", "0 9 * * 7/2": "0 9 * * 0,2,4,6", "0 9 * * 1/2": "0 9 * * 1,3,5", "0 9 * * sun-sun": "0 9 * * 0",
	} {
		got, err := Parse(loose, "UTC")
		require.NoError(t, err, loose)
		want, err := Parse(plain, "UTC")
		require.NoError(t, err)
		assert.Equal(t, want.schedule, got.schedule, loose)
	}
}
