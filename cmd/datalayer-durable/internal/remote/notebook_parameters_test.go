package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func TestAParameterIsANumberIfPapermillTakesItForOne(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		".5": "0.5", "-.5e-3": "-0.5e-3", "1.": "1.0", "1.E3": "1.0E3", " +3\n": "3", "07": "7", "00": "0", "-00.10": "-0.10",
		"1_000": "1000", "+9007199254740993": "9007199254740993", "1e3": "1e3", "True": "true",
		"": `""`, ".": `"."`, "-": `"-"`, "e3": `"e3"`, ".e3": `".e3"`, "1_": `"1_"`, "1__0": `"1__0"`, "0x10": `"0x10"`,
		"1.2.3": `"1.2.3"`, "2024-01-02": `"2024-01-02"`, "1,5": `"1,5"`, "info": `"info"`,
	} {
		parameters, err := parametersOf([]string{"a=" + typed}, []string{"b=" + typed})
		require.NoError(t, err, typed)
		assert.Equal(t, `{"a":`+want+`,"b":`+quoted(typed)+`}`, string(parameters), typed)
	}
	for _, typed := range []string{"nan", "-inf", "Infinity"} {
		_, err := parametersOf([]string{"a=" + typed}, nil)
		require.ErrorIs(t, err, wire.ErrInvalid, typed)
		_, err = parametersOf(nil, []string{"a=" + typed})
		assert.NoError(t, err, typed)
	}
}
