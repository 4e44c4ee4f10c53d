package wire

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Time is a bound of a [Filter].
type Time struct{ time.Time }

// At returns t as a bound.
func At(t time.Time) Time { return Time{t} }

func (t Time) String() string { return t.UTC().Format(time.RFC3339Nano) }

var (
	// In a query string, the + of a zone that was not escaped arrives as a space.
	dateAndTime    = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:[\d.]+)? ?(?:(Z|UTC)|([-+ ])(\d\d):?(\d\d)?)$`)
	spaceAfterUnit = regexp.MustCompile(`([HM]) `)
	capitalM       = regexp.MustCompile(`^\s*\d+M\b`)
	age            = regexp.MustCompile(`^(?:(\d{1,5}) ?D)? ?(\d.*[HMS])?$`)
)

// UnmarshalText reads a time with its zone, a date, which starts at midnight UTC, or an age such as 90m or 7d.
func (t *Time) UnmarshalText(written []byte) error {
	if capitalM.Match(written) {
		return fmt.Errorf("%q could be minutes or months; write minutes with a small m, and months as days", written)
	}
	text := strings.ToUpper(strings.TrimSpace(string(written)))
	parsed, err := time.Parse(time.DateOnly, text)
	if part := dateAndTime.FindStringSubmatch(text); part != nil {
		zone := "Z"
		if part[4] == "" {
			zone = strings.Replace(part[5], " ", "+", 1) + part[6] + ":" + cmp.Or(part[7], "00")
		}
		parsed, err = time.Parse(time.RFC3339, part[1]+"T"+part[2]+cmp.Or(part[3], ":00")+zone)
	} else if part := age.FindStringSubmatch(strings.TrimSuffix(text, " AGO")); part != nil && part[0] != "" {
		var rest time.Duration
		days, _ := strconv.Atoi(part[1])
		rest, err = time.ParseDuration(cmp.Or(strings.ToLower(spaceAfterUnit.ReplaceAllString(part[2], "$1")), "0"))
		parsed = time.Now().UTC().AddDate(0, 0, -days).Add(-rest)
	}
	if year := parsed.UTC().Year(); err != nil || year < 1000 || year > 9999 {
		return fmt.Errorf("%q is not a time with its zone, such as 2027-01-04T14:00Z, a date, or an age, such as 90m or 7d", written)
	}
	t.Time = parsed
	return nil
}
