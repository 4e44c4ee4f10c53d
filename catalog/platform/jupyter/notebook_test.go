package jupyter

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tagged(t testing.TB, language string, tags ...string) Notebook {
	var cells []string
	for _, tag := range tags {
		cells = append(cells, fmt.Sprintf(`{"cell_type":"code","source":"","metadata":{"tags":[%q]}}`, tag))
	}
	notebook, err := ParseRunnable(fmt.Appendf(nil, `{"nbformat":4,"nbformat_minor":4,"metadata":{"language_info":{"name":%q}},"cells":[%s]}`,
		language, strings.Join(cells, ",")))
	require.NoError(t, err)
	return notebook
}

func TestParametersAreSpeltInTheNotebooksLanguage(t *testing.T) {
	t.Parallel()
	const parameters = `{"z":"$\"\n","a":[1.50,null,{"k":true}]}`
	for language, want := range map[string]string{
		"Python": `z = "$\"\n"` + "\n" + `a = [1.50, None, {"k": True}]`,
		"R":      `z = "$\"\n"` + "\n" + `a = list(1.50, NULL, list("k" = TRUE))`,
		"julia":  `z = "\$\"\n"` + "\n" + `a = [1.50, nothing, Dict("k" => true)]`,
	} {
		notebook := tagged(t, language)
		require.NoError(t, notebook.Inject([]byte(parameters)))
		assert.Equal(t, "# Parameters\n"+want+"\n", notebook.Cells[0].Source())
	}
	other := tagged(t, "scala")
	require.NoError(t, other.Inject([]byte(`{}`)))
	assert.ErrorContains(t, other.Inject([]byte(parameters)), `this one is in "scala"`)
}

func TestParametersGoWherePapermillPutsThem(t *testing.T) {
	t.Parallel()
	for tags, want := range map[string][2]int{"a b": {0, 3}, "a Parameters parameters": {2, 4}, "parameters a injected-parameters": {2, 3}} {
		notebook := tagged(t, "", strings.Fields(tags)...)
		require.NoError(t, notebook.Inject([]byte(`{"a":1}`)))
		assert.Contains(t, notebook.Cells[want[0]].Source(), "a = 1", tags)
		assert.Len(t, notebook.Cells, want[1], tags)
	}
}

func FuzzEachParameterIsOneLine(f *testing.F) {
	f.Add(`{"a":"\n","b":[{"\r":1e3}]}`)
	f.Add(`{"a\nb":1}`)
	f.Add(`{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`)
	f.Add(`{"a":`)
	f.Fuzz(func(t *testing.T, parameters string) {
		notebook := tagged(t, "python")
		if notebook.Inject([]byte(parameters)) != nil || len(notebook.Cells) == 0 {
			return
		}
		require.True(t, json.Valid([]byte(parameters)))
		for _, line := range strings.FieldsFunc(notebook.Cells[0].Source(), func(r rune) bool { return r == '\n' || r == '\r' })[1:] {
			assert.Regexp(t, `^[\pL\pN_]+ = `, line)
		}
	})
}
