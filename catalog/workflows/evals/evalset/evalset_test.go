package evalset

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePromptIsTakenFromTheInputs(t *testing.T) {
	t.Parallel()
	for inputs, want := range map[string]string{
		`"as it is"`: "as it is",
		`{"prompt":" ","query":"q","message":"m"}`: "q",
		`{"rows":[1]}`: `{"rows":[1]}`,
	} {
		assert.Equal(t, want, Case{Inputs: []byte(inputs)}.Prompt(""))
	}
	assert.Equal(t, "Be brief.\n\nInput:\nq", Case{Inputs: []byte(`"q"`)}.Prompt("Be brief.\n"))
}
