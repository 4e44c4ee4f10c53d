// Package seconds reads a length of time as people write it in a setting or a URL.
package seconds

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Parse reads a number of seconds ("30", "0.5") or a duration with units ("90s", "1h 30m").
// It refuses a negative one.
func Parse(text string) (time.Duration, error) {
	// Spaces may stand beside a unit, but "1 5" is not 15.
	spelt := spaceByUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")
	if strings.Trim(spelt, "+0123456789.") == "" {
		spelt += "s"
	}
	duration, err := time.ParseDuration(spelt)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a number of seconds, such as 30, or a duration, such as 5m", text)
	}
	return duration, nil
}

var spaceByUnit = regexp.MustCompile(`\s*([a-z]+)\s*`)
