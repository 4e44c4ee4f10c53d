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
	const budget, notes = 3000, 3 * maxSummaryBytes
	types := []string{Stream, Stream, Stream, DisplayData, ExecuteResult, Error, "update_display_data", "clear_output"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		outputs := newCollector(Collected{}, Limits{Total: budget, Text: budget / 2, Summaries: true}, "")
		for range 40 {
			text := strings.Repeat([]string{"a", "é", "<", "\x00"}[random.IntN(4)], random.IntN(300))
			content, err := json.Marshal(map[string]any{
				"name": []string{"stdout", "stderr"}[random.IntN(2)], "text": text, "evalue": text, "data": map[string]string{"text/plain": text},
				"transient": map[string]string{"display_id": "one"}, "wait": random.IntN(2) == 0,
			})
			require.NoError(t, err)
			outputs.take(types[random.IntN(len(types))], content)
			kept := outputs.snapshot()
			if random.IntN(4) == 0 { // Another worker takes the cell over.
				outputs = newCollector(kept, outputs.limits, "")
			}
			encoded, err := json.Marshal(Executions([]Record{{Collected: kept}})[0].Outputs)
			require.NoError(t, err)
			require.Less(t, len(encoded), budget+notes)
			assert.NotContains(t, string(encoded), `\ufffd`, "a character was cut in two")
			assert.Equal(t, outputs.Cut, strings.Contains(string(encoded), "output cut"))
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

func TestATokenThatIsPrintedInPiecesIsNeverPublished(t *testing.T) {
	t.Parallel()
	outputs := newCollector(Collected{}, Limits{Total: 1000, Text: 1000}, "secret-token")
	var published string
	for i, piece := range []string{"a sec", "ret-", "token, a sec"} {
		outputs.addText("stdout", piece)
		for _, change := range outputs.drain(i == 2) {
			published += change.Output.Text
		}
	}
	assert.Equal(t, "a [redacted], a sec", published)
}
