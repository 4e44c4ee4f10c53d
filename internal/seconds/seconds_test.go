package seconds_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/internal/seconds"
)

func TestParseReadsSecondsAndDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, " 0.5\n": 500 * time.Millisecond, "0": 0,
		"90S": 90 * time.Second, "1h 30 m": 90 * time.Minute,
	} {
		got, err := seconds.Parse(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "soon", "-1", "-1s", "1,5", "1 5", "NaN", "1e3", "99999999999999999999"} {
		_, err := seconds.Parse(text)
		assert.ErrorContains(t, err, "is not a number of seconds", text)
	}
}
