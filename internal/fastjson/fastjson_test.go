package fastjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTextIsJudgedAndCompactedAsEncodingJSONDoes(f *testing.F) {
	for _, seed := range []string{
		``, ` {"a": 1, "a": [1.0, 1E+2, -0]} `, `"\ud800 \u0041 \/ <é\u2028"`, "\"\xff\u2028\"", `1 2`, `01`, "\"\t\"", `[1,]`, "\uFEFF1",
		strings.Repeat("[", 10000) + strings.Repeat("]", 10000), strings.Repeat("[", 10001) + strings.Repeat("]", 10001),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		require.Equal(t, json.Valid(text), Valid(text))
		var want bytes.Buffer
		got, err := AppendCompact(nil, text)
		if require.Equal(t, json.Compact(&want, text) == nil, err == nil); err == nil {
			require.Equal(t, want.String(), string(got))
		}
	})
}
