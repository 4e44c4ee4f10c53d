package noticetext

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/engine/store"
)

func FuzzANoticeDecodesToTopicsThatSurviveARoundTrip(f *testing.F) {
	f.Add("short")
	f.Add(Encode(AnyOrigin, []store.Notice{{Kind: 1, ID: store.ID{1}}, {}}))
	f.Fuzz(func(t *testing.T, payload string) {
		topics := Decode(payload)
		require.Equal(t, topics, Decode(Encode(AnyOrigin, topics)))
	})
}

func TestAFullNoticeFitsPostgreSQLsLimit(t *testing.T) {
	topics := make([]store.Notice, MaxNotices)
	notice := Encode(AnyOrigin, topics)
	require.Less(t, len(notice), 8000)
	require.Equal(t, topics, Decode(notice))
}
