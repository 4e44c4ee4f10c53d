package jupyter

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputsStayWithinTheirBudgetWhateverAKernelSends(t *testing.T) {
	t.Parallel()
	const budget, notes = 3000, 3 * maxErrorBytes
	types := []string{Stream, Stream, Stream, DisplayData, ExecuteResult, Error, "update_display_data", "clear_output"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		outputs := collector{budget: budget}
		for range 40 {
			text := strings.Repeat([]string{"a", "é", "<", "\x00"}[random.IntN(4)], random.IntN(300))
			content, err := json.Marshal(map[string]any{
				"name": []string{"stdout", "stderr"}[random.IntN(2)], "text": text, "evalue": text, "data": map[string]string{"text/plain": text},
				"transient": map[string]string{"display_id": "one"}, "wait": random.IntN(2) == 0,
			})
			require.NoError(t, err)
			outputs.take(types[random.IntN(len(types))], content)
			encoded, err := json.Marshal(outputs.result())
			require.NoError(t, err)
			require.Less(t, len(encoded), budget+notes)
			assert.NotContains(t, string(encoded), `\ufffd`, "a character was cut in two")
			assert.Equal(t, outputs.cut, strings.Contains(string(encoded), "output cut"))
		}
	}
}

func FuzzANotebookSurvivesBeingRewritten(f *testing.F) {
	f.Add(`{"cells":[{"cell_type":"code","id":"a","source":["x\n","y"],"other":1}],"metadata":{"n":12345678901234567890}}`)
	f.Add(`{"cells":[null]}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, content string) {
		notebook, err := ParseNotebook([]byte(content))
		if err != nil {
			return
		}
		execution := Execution{ExecutionCount: new(3), Outputs: []Output{{Type: Stream, Name: "stdout", Text: "hi"}}}
		for _, cell := range notebook.Cells {
			require.NoError(t, cell.Show(execution))
		}
		encoded, err := json.Marshal(notebook)
		require.NoError(t, err)
		again, err := ParseNotebook(encoded)
		require.NoError(t, err)
		require.Len(t, again.Cells, len(notebook.Cells))
		for i, cell := range again.Cells {
			assert.Equal(t, notebook.Cells[i].Source(), cell.Source())
			assert.True(t, cell.Shows(execution))
			assert.False(t, cell.Shows(Execution{}))
		}
	})
}
