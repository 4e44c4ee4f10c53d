package sql

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/engine/store"
)

func FuzzANoticeDecodesToTopicsThatSurviveARoundTrip(f *testing.F) {
	f.Add("short")
	f.Add(encodeNotice(anyOrigin, []store.Notice{{Kind: 1, ID: store.ID{1}}, {}}))
	f.Fuzz(func(t *testing.T, payload string) {
		topics := decodeNotice(payload)
		require.Equal(t, topics, decodeNotice(encodeNotice(anyOrigin, topics)))
	})
}

func TestAFullNoticeFitsPostgreSQLsLimit(t *testing.T) {
	topics := make([]store.Notice, noticesPerPayload)
	notice := encodeNotice(anyOrigin, topics)
	require.Less(t, len(notice), 8000)
	require.Equal(t, topics, decodeNotice(notice))
}
