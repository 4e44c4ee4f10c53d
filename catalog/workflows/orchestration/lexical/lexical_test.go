package lexical

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type parsed struct {
	Type, Text, Tag, Language string
	Format                    any
	Children                  []parsed
	State                     *struct{ Evidence Evidence } `json:"$"`
}

// String is a compact outline: blocks as type(children), and text as text/format.
func (p parsed) String() string {
	switch p.Type {
	case "linebreak":
		return "\n"
	case "text":
		return strings.TrimSuffix(fmt.Sprintf("%s/%v", p.Text, p.Format), "/0")
	}
	var outline strings.Builder
	for _, child := range p.Children {
		outline.WriteString(child.String())
	}
	return p.Type + p.Tag + p.Language + "(" + outline.String() + ")"
}

func render(t *testing.T, body string) []parsed {
	t.Helper()
	evidence := Evidence{"exec", "art", "att", "agent"}
	encoded, err := Document("answer", "By agent", body, evidence)
	require.NoError(t, err)
	var state struct{ Root parsed }
	require.NoError(t, json.Unmarshal(encoded, &state))
	blocks := state.Root.Children
	require.Equal(t, "[headingh1(answer) paragraph(By agent/2)]", fmt.Sprint(blocks[:2]))
	for _, block := range blocks {
		require.Equal(t, evidence, block.State.Evidence)
	}
	return blocks[2:]
}

func TestBodiesBecomeBlocks(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		"## Rows\n\nThere are **42**,\nin `a_b*c`.": "[headingh2(Rows) paragraph(There are 42/1,\nin a_b*c/16.)]",
		"- one\n  1. ***two***\n- three":            "[listul(listitem(one)listitem(listol(listitem(two/3)))listitem(three))]",
		"```go\nx := 1\n```\n> said":                "[codego(x := 1) quote(said)]",
		"<b>[a](javascript:x)</b> snake_case_name":  "[paragraph(<b>a (javascript:x)</b> snake_case_name)]",
		` {"n":12345678901234567890}`:               "[codejson({\n  \"n\": 12345678901234567890\n})]",
		"":                                          "[]",
	} {
		assert.Equal(t, want, fmt.Sprint(render(t, body)))
	}
}

func TestBodiesThatWouldBeSlowToFormatAreKeptAsTheyAre(t *testing.T) {
	t.Parallel()
	brackets, nested := strings.Repeat("[a](", 100_000), strings.Repeat("[", 5000)+strings.Repeat("]", 5000)
	assert.Equal(t, "[paragraph("+brackets+")]", fmt.Sprint(render(t, brackets)))
	assert.Equal(t, "[codejson("+nested+")]", fmt.Sprint(render(t, nested)))
}

func FuzzAnyBodyGivesADocument(f *testing.F) {
	for _, seed := range []string{"- \n-\n  - a\n\n  b", strings.Repeat("- ", 200) + "x", "<!--\n", "\x00\xff", "```"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) { render(t, body) })
}
