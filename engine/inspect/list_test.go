package inspect

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func FuzzACursorIsRefusedOrSurvivesARoundTrip(f *testing.F) {
	f.Add("!")
	f.Add(durabletype.FormatCursor(cursor{ListPosition: durabletype.ListPosition{Ended: true, Time: store.Never}, ID: store.NewID()}))
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := durabletype.ParseCursor[cursor](text)
		if err != nil || text == "" {
			require.Zero(t, parsed)
			return
		}
		again, err := durabletype.ParseCursor[cursor](durabletype.FormatCursor(parsed))
		require.NoError(t, err)
		require.True(t, parsed.Time.Equal(again.Time) && parsed.ID == again.ID && parsed.Ended == again.Ended)
	})
}
