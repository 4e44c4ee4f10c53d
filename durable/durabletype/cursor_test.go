package durabletype_test

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func TestACursorKeepsItsFormatAndOtherTextIsRefused(t *testing.T) {
	t.Parallel()
	type cursor struct {
		durabletype.ListPosition
		UID string `json:"u"`
	}
	encoded := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	last := cursor{durabletype.ListPosition{Ended: true, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}, "a"}
	text := encoded(`{"e":true,"t":"2026-01-02T03:04:05Z","u":"a"}`)
	assert.Equal(t, text, durabletype.FormatCursor(last))

	for text, want := range map[string]cursor{text: last, "": {}} {
		parsed, err := durabletype.ParseCursor[cursor](text)
		require.NoError(t, err)
		assert.Equal(t, want, parsed)
	}
	for _, bad := range []string{"!", encoded("["), encoded("{}"), encoded(`{"t":"1969-01-01T00:00:00Z"}`)} {
		_, err := durabletype.ParseCursor[cursor](bad)
		assert.ErrorIs(t, err, durabletype.ErrInvalid, bad)
	}
}
