package cron

import (
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"
)

// starBit is the parser's mark on a day field. If either field has it, a day must match both; otherwise, one.
const starBit = 1 << 63

// markStars marks the day fields that begin with a star, as crontab does. The parser would leave out */2.
func markStars(spec *cron.SpecSchedule, dates, weekdays string) {
	mark := func(bits uint64, field string) uint64 {
		if field[0] == '*' || field[0] == '?' {
			return bits | starBit
		}
		return bits &^ starBit
	}
	spec.Dom, spec.Dow = mark(spec.Dom, dates), mark(spec.Dow, weekdays)
}

// sundayAsZero rewrites a field of weekdays for the parser, which doesn't know that a week may end on Sunday.
// What it can't read it leaves for the parser to refuse.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		days, stepText, hasStep := strings.Cut(item, "/")
		fromText, toText, isRange := strings.Cut(days, "-")
		step, suffix := 1, item[len(days):]
		if hasStep {
			step, _ = strconv.Atoi(stepText)
		}
		switch from, to := weekday(fromText), weekday(toText); {
		case from == 7 && to == 7:
			items[i] = "0-0" + suffix
		case from == 7:
			items[i] = "0" + item[len(fromText):]
		case isRange && from >= 0 && step > 0 && (to == 7 || toText == "sun" && from > 0):
			if items[i] = fromText + "-6" + suffix; (7-from)%step == 0 {
				items[i] += ",0"
			}
		}
	}
	return strings.Join(items, ",")
}

// weekday returns the number of a day that is given by number or by name, or -1.
func weekday(text string) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, text)
}
