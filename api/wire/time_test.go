package wire_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func TestATimeIsReadAsPeopleWriteIt(t *testing.T) {
	t.Parallel()
	var read wire.Time
	for _, text := range []string{
		"2027-01-04T00:00:00Z", " 2027-01-04t00:00z\n", "2027-01-04", "2027-01-04 00:00 UTC", "2027-01-04T01:00:00+01:00", "2027-01-04T01:00:00 01:00",
		"2027-01-04 01:00:00.000+01", "2027-01-03 19:00:00 -0500",
	} {
		require.NoError(t, read.UnmarshalText([]byte(text)), text)
		assert.Equal(t, "2027-01-04T00:00:00Z", read.String(), text)
	}
	for text, age := range map[string]time.Duration{"90m": 90 * time.Minute, "7D": 7 * 24 * time.Hour, "1d 2h ago": 26 * time.Hour} {
		require.NoError(t, read.UnmarshalText([]byte(text)), text)
		assert.WithinDuration(t, time.Now().Add(-age), read.Time, time.Minute, text)
	}
	for _, text := range []string{"", "14:00", "2027-01-04T14:00:00", "04/01/2027", "2027", "-2h", "2027-02-30", "0001-01-01T00:00:00Z"} {
		assert.ErrorContains(t, read.UnmarshalText([]byte(text)), "with its zone", text)
	}
	for _, text := range []string{"6M", " 6M ago"} {
		assert.ErrorContains(t, read.UnmarshalText([]byte(text)), "minutes or months", text)
	}
}

func FuzzATimeThatIsReadComesBackFromItsText(f *testing.F) {
	for _, seed := range []string{"2027-01-04T01:00:00.5 01:00", "3d 4h", "9999-12-31T23:59-23"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var read, again wire.Time
		if read.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(read.String())))
			require.True(t, read.Equal(again.Time))
		}
	})
}
