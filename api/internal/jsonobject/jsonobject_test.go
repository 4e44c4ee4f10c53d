package jsonobject

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func FuzzABodyIsReadFaithfullyOrRefusedAsInvalid(f *testing.F) {
	for _, seed := range []string{``, `{}`, `{"A": [1, {"b": "\"]"}], "c": null}`, `{"a": 1, "A": 2}`, `{"a": 1} x`, "\uFEFF{\"a\": 1e400}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		fields, err := Parse(text, 200)
		if err != nil {
			require.ErrorIs(t, err, wire.ErrInvalid)
			return
		}
		for name, value := range fields {
			require.Equal(t, strings.ToLower(strings.TrimSpace(name)), name)
			require.True(t, json.Valid(value) && bytes.Contains(text, value), "%s", value)
		}
	})
}
