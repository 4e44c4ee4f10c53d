package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/internal/seconds"
)

// Time is an instant, read from ISO 8601 or from seconds since 1970 (a number or a string). A time with no zone is
// UTC, as everywhere on the platform. Tag it omitzero when it is optional.
type Time struct{ time.Time }

// Larger counts of seconds are far more likely to be milliseconds than the year 5138.
const maxEpochSeconds = 1e11

var timeLayouts = []string{
	"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04",
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Time) UnmarshalJSON(raw []byte) error {
	text := scalarText(raw)
	if text == "" {
		*t = Time{}
		return nil
	}
	if epoch, err := strconv.ParseFloat(text, 64); err == nil {
		if !(epoch >= 0 && epoch < maxEpochSeconds) {
			return errors.New("is out of range for seconds since 1970")
		}
		t.Time = time.UnixMicro(int64(math.Round(epoch * 1e6))).UTC()
		return nil
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	text = strings.TrimSuffix(strings.ReplaceAll(text, " ", ""), "UTC")
	for _, layout := range timeLayouts {
		if parsed, err := time.Parse(layout, text); err == nil && parsed.Unix() >= 0 && parsed.Unix() < maxEpochSeconds {
			t.Time = parsed.UTC().Truncate(time.Microsecond) // as precise as a database's clock
			return nil
		}
	}
	return errors.New("must be a date and time such as 2027-01-31T09:00:00Z, or seconds since 1970")
}

// JSONSchema implements [Schemer].
func (Time) JSONSchema() string { return `{"type":["string","number"],"format":"date-time"}` }

// Seconds is a length of time, read from a number of seconds or from text such as "90" or "10m".
type Seconds float64

// MaxSeconds is the longest time accepted: ten years.
const MaxSeconds = 10 * 366 * 24 * 60 * 60

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Seconds) UnmarshalJSON(raw []byte) error {
	return s.UnmarshalText([]byte(scalarText(raw)))
}

// UnmarshalText implements [encoding.TextUnmarshaler], for settings.
func (s *Seconds) UnmarshalText(raw []byte) error {
	text := strings.TrimSpace(string(raw))
	count, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	if err != nil {
		duration, err := seconds.Parse(text)
		if err != nil {
			return errors.New(`must be a number of seconds, or a duration such as "10m"`)
		}
		count = duration.Seconds()
	}
	if !(count >= 0 && count <= MaxSeconds) {
		return fmt.Errorf("must be between 0 and %d seconds", MaxSeconds)
	}
	*s = Seconds(count)
	return nil
}

// JSONSchema implements [Schemer].
func (Seconds) JSONSchema() string { return `{"type":["number","string"],"minimum":0}` }

// scalarText is the trimmed content of a JSON string, nothing for null, and the JSON itself otherwise.
func scalarText(raw []byte) string {
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return strings.TrimSpace(text)
}
