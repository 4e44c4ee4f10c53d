package payload

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func FuzzAStringComesBackExactlyOrIsRefused(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\xff", "\uFFFD", `\ufffd`, "<&>\u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		type value struct{ Nested map[string][]*string }
		want := value{map[string][]*string{text: {&text, nil}}}
		payload, err := Coder{}.Encode(want)
		if !utf8.ValidString(text) {
			require.ErrorIs(t, err, durabletype.ErrBadValue)
			return
		}
		require.NoError(t, err)
		require.NotContains(t, payload, "\x00")
		var got value
		require.NoError(t, Coder{}.Decode(payload, &got))
		require.Equal(t, want, got)
	})
}

func FuzzOneDecodingLeavesNothingBehindForTheNext(f *testing.F) {
	for _, seed := range []string{"1", "1 2", `{"a":`, `"text"`, "[] ", "", "{}{}", "[" + strings.Repeat(" ", 510) + "]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first any
		if err := Unmarshal(text, &first); json.Valid([]byte(text)) {
			require.NoError(t, err)
		}
		var second int
		require.NoError(t, Unmarshal("42", &second))
		require.Equal(t, 42, second)
	})
}
