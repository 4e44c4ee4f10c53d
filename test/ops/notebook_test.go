package ops

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestANotebooksOutputAndItsRunningCellAreShownLive(t *testing.T) {
	t.Parallel()
	b, jupyter, gate := newTab(t), standin.RealJupyter(t), filepath.Join(t.TempDir(), "gate")
	const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
	arguments, err := json.Marshal(standin.Object{"notebook": standin.Notebook(
		"from IPython.display import *\nprint('wiped', flush=True); clear_output()\nstatus = display('early', display_id='status')\n"+
			"display(HTML('<b id=bold>markup</b>'))\ndisplay({'image/png': '"+pixel+"'}, raw=True)",
		fmt.Sprintf("import os, time\nprint('10%%', end='', flush=True); print('\\r100%%', flush=True)\nwhile not os.path.exists(%q): time.sleep(0.05)\nstatus.update('late')", gate),
		"1 / 0",
	)})
	require.NoError(t, err)
	m, link := serveCatalog(t, append(onPostgres(t), "DATALAYER_DURABLE_JUPYTER_URL="+jupyter.URL+"/?token="+string(jupyter.Key))...)
	m.run(0, "start", "NotebookRunWorkflow", string(arguments), "--uid", "analysis")

	const first, outputs = ".cell:nth-child(1) ", "pre:not(.source)"
	b.open(link)
	b.click(uids + " a")
	b.lists("#running-cell", "Cell 2 of 3 is running.")
	b.lists(".cell:nth-child(2) "+outputs, "100%\n")
	b.lists(first+outputs, "'early'", "<IPython.core.display.HTML object>")
	b.holds(`document.querySelector(".cell img").naturalWidth === 1`)
	b.lists("#bold, #state")
	b.isLegible("notebook")

	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	b.lists(".cell .badge", "completed", "completed", "failed")
	b.shows(first+outputs, "'late'")
	b.shows(".cell:nth-child(3) .error", "ZeroDivisionError: division by zero")
	b.lists("#running-cell")
}
