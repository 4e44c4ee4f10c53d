package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func withJupyter(t *testing.T, e env) env {
	server := standin.RealJupyter(t)
	return e.with(env{"DATALAYER_DURABLE_JUPYTER_URL": server.URL + "/?token=" + string(server.Key)})
}

// notebookFiles writes a notebook, and names a file beside it for the executed one.
func notebookFiles(t *testing.T, document any) (in, out string) {
	content, err := json.Marshal(document)
	require.NoError(t, err)
	in = filepath.Join(t.TempDir(), "in.ipynb")
	require.NoError(t, os.WriteFile(in, content, 0o600))
	return in, filepath.Join(filepath.Dir(in), "out.ipynb")
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// printedBy is the text that each cell of the notebook in a file has put out.
func printedBy(t *testing.T, path string) (texts []string) {
	document, err := jupyter.ParseNotebook([]byte(readFile(t, path)))
	require.NoError(t, err)
	for _, cell := range document.Cells {
		shown, _ := cell.Shown()
		var text strings.Builder
		for _, output := range shown.Outputs {
			text.WriteString(output.PlainText())
		}
		texts = append(texts, text.String())
	}
	return texts
}

func TestANotebookOutlivesItsServer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ killed, temporal bool }{
		"stopped": {}, "killed": {killed: true}, "stopped on Temporal": {temporal: true}, "killed on Temporal": {killed: true, temporal: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killed := c.killed
			marks, gate, underWay := filepath.Join(t.TempDir(), "marks"), filepath.Join(t.TempDir(), "gate"), filepath.Join(t.TempDir(), "under-way")
			var cells []string
			var wantMarks string
			for i := range 20 {
				cells = append(cells, fmt.Sprintf("with open(%q, 'a') as marks: marks.write('%[2]d ')\nprint('cell %[2]d')", marks, i))
				wantMarks += fmt.Sprint(i, " ")
			}
			cells[10] += fmt.Sprintf(`
import os, time
n = 0
while not os.path.exists(%q):
    print('line', n, flush=True); n += 1; time.sleep(0.005)
    if n == 21: open(%q, 'w').close()
print('of', n)`, gate, underWay)
			in, out := notebookFiles(t, standin.Notebook(cells...))
			e := onPostgres(t)
			if c.temporal {
				e = onTemporal(t, "notebook")
			}
			e = withJupyter(t, e).with(env{"DATALAYER_DURABLE_PORT": fmt.Sprint(standin.FreePort())})
			e = e.with(env{"DATALAYER_DURABLE_ADMIN_PORT": fmt.Sprint(standin.FreePort())})
			first := serve(t, e)
			cli := first.terminal()
			if !killed {
				cli = first.beside() // The admin port's token goes when its server stops, and the next has another.
			}
			command := launch(t, cli.env, "notebook", in, "-o", out)
			if c.temporal {
				require.Eventually(t, func() bool { _, err := os.Stat(underWay); return err == nil }, patience, tick)
			} else {
				command.awaitOutput(`\[11/20\] with open(?s:.*)line 20\n`)
			}
			if killed {
				first.kill()
			} else {
				first.terminate()
				require.Zero(t, first.exitCode())
			}
			if c.temporal {
				serve(t, e)
			} else {
				command.awaitOutput("still trying")
				serve(t, e)
				command.awaitOutput(`still trying(?s:.*)line \d+\n`)
			}
			require.NoError(t, os.WriteFile(gate, nil, 0o600))
			require.Zero(t, command.exitCode())

			assert.Equal(t, wantMarks, readFile(t, marks), "each cell ran once")
			printed := printedBy(t, out)
			assert.Equal(t, []string{"cell 9\n", "cell 19\n"}, []string{printed[9], printed[19]})
			shown := map[string]string{"the notebook": printed[10]}
			if !c.temporal { // which has no live output
				shown["the terminal"] = command.output()
			}
			for where, text := range shown {
				assert.Equal(t, killed, strings.Contains(text, "[output may be missing here"), where)
				// With the command's own words taken out, a line follows the one before it unless the mark is between them.
				text = regexp.MustCompile(`(?m)^.*still trying\n`).ReplaceAllString(text, "")
				next := 0
				for _, match := range regexp.MustCompile(`(?s)(missing here.*?\n)?\b(?:line|of)\s+(\d+)\n`).FindAllStringSubmatch(text, -1) {
					if match[1] == "" {
						require.Equal(t, fmt.Sprint(next), match[2], where)
					}
					next = decoded[int](t, match[2]) + 1
				}
				assert.Greater(t, next, 20, where)
			}
		})
	}
}

// comparison prints what differs between two notebooks, which must be valid. How a stream is cut into outputs depends on timing.
const comparison = `
import sys, nbformat

def cells(path):
    notebook = nbformat.read(path, nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    for cell in notebook.cells:
        if any(tag.startswith('papermill-error') for tag in cell.metadata.get('tags', [])):
            continue
        outputs = []
        for output in cell.get('outputs', []):
            if outputs and output.output_type == 'stream' and outputs[-1].get('name') == output.name:
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        yield cell.cell_type, cell.source, cell.get('execution_count'), outputs

pairs = list(zip(cells(sys.argv[1]), cells(sys.argv[2]), strict=True))
for ours, theirs in pairs:
    if ours != theirs:
        print(ours, theirs, sep='\n')
print(len(pairs), 'cells,', sum(len(ours[3]) for ours, _ in pairs), 'outputs')
`

func TestNotebooksGiveTheSameOutputsAsPapermill(t *testing.T) {
	t.Parallel()
	papermill := standin.FindProgram(t, "papermill", "papermill")
	live := serve(t, withJupyter(t, onPostgres(t))).terminal()
	temporal := serve(t, withJupyter(t, onTemporal(t, "notebook"))).terminal()
	rich := standin.Notebook(
		"#parameters\nsize = 1\nname = 'default'",
		"import sys\nprint(size + 1, name, flush=True); print('warned', file=sys.stderr, flush=True); print('50%\\r100%', end='')",
		"print('é 日本語 🎉 <&> \\0 \\u2028'); 'naïve ☃'",
		"from IPython.display import *\ndisplay(HTML('<b>é</b>'), Markdown('# é'), JSON({'a': [1, 2.5, None]}), Latex('$x$'))",
		"display({'image/png': 'iVBORw0KGgo=', 'image/svg+xml': '<svg>\\n</svg>'}, metadata={'image/png': {'width': 7}}, raw=True)",
		"print('wiped', flush=True); clear_output(); print('kept')",
		"for i in range(3): clear_output(wait=True); print(i, flush=True)\nclear_output(wait=True)",
		"one = display('first', display_id='one'); two = display('first', display_id='two'); two.update(HTML('in its cell'))",
		"one.update(Markdown('from a later cell')); update_display('of nothing', display_id='none')",
		"display('shown again', display_id='two');",
		" \n",
		"#skip-execution\nprint('skipped')",
		"#raises-exception\ndef fail(): raise ValueError('é')\nprint('before', flush=True); fail()",
		"{'last': 6 * 7}",
	)
	rich["cells"] = append(rich["cells"].([]standin.Object), standin.Object{"cell_type": "markdown", "id": "end", "source": []string{"# é\n", "x"}, "metadata": standin.Object{}})
	failing := standin.Notebook("print('before')", "1 / 0", "print('never')")
	failing["nbformat_minor"] = 4
	for _, cell := range failing["cells"].([]standin.Object) {
		delete(cell, "id")
	}

	for _, c := range []struct {
		document standin.Object
		code     int
		compared string
	}{{rich, 0, "16 cells, 18 outputs\n"}, {failing, 7, "4 cells, 2 outputs\n"}} {
		in, out := notebookFiles(t, c.document)
		theirs := in + ".papermill.ipynb"
		peer := launchProgram(t, papermill, env{"IPYTHONDIR": t.TempDir()}, in, theirs, "-p", "size", "41", "-p", "name", "a b")
		for _, cli := range []*terminal{&live, &temporal} {
			printed := cli.run(c.code, "notebook", in, "-o", out, "-p", "size=41", "-p", "name=a b")
			peer.exitCode() // It is 1 even for an exception that was expected.
			compared, err := exec.Command(filepath.Join(filepath.Dir(papermill), "python"), "-W", "error", "-c", comparison, out, theirs).CombinedOutput()
			require.NoError(t, err, "%s", compared)
			assert.Equal(t, c.compared, string(compared))
			assert.NotContains(t, printed, "\x1b")
			if c.code != 0 && cli == &live {
				assert.Regexp(t, `(?s)\[2/4\] print\('before'\)\nbefore\n.*Traceback.*code cell 3 failed: ZeroDivisionError`, printed)
			}
			require.NoError(t, os.Remove(out))
		}
	}
}

func TestWaitingForACellThatRaisesFails(t *testing.T) {
	t.Parallel()
	server := standin.NewJupyter(t)
	cli := serve(t, inMemory().with(env{"DATALAYER_DURABLE_JUPYTER_URL": server.URL + "/?token=" + string(server.Key)})).terminal()
	printed := cli.run(7, "start", "NotebookRunWorkflow", `{"code": "print('before'); 1/0"}`, "--wait", "--uid", "cell")
	assert.Regexp(t, `(?s)OUTPUT\nbefore\n.*ZeroDivisionError: division by zero`, printed)
	assert.NotContains(t, printed, "output_type")
	assert.Contains(t, cli.run(7, "watch", "cell"), "the cell failed: ZeroDivisionError")
}

func TestANotebookRunsOnTemporalWithoutLiveOutput(t *testing.T) {
	t.Parallel()
	in, out := notebookFiles(t, standin.Notebook("print(repr(code), flag, sizes)"))
	cli := serve(t, withJupyter(t, onTemporal(t, "notebook"))).terminal()
	printed := cli.run(0, "notebook", in, "-o", out, "-r", "code=7", "-p", "flag=True", "-p", "sizes=[1, 2]")
	assert.Contains(t, printed, "Output can't be shown as it comes")
	assert.Equal(t, []string{"", "'7' True [1, 2]\n"}, printedBy(t, out))
}

func TestAFileThatCannotBeRunIsNamedForWhatItIs(t *testing.T) {
	t.Parallel()
	cli := terminal{t, env{"DATALAYER_DURABLE_URL": "http://127.0.0.1:1", "DATALAYER_DURABLE_API_KEY": gatewayKey}}
	in, out := notebookFiles(t, standin.Notebook("1"))
	assert.Contains(t, cli.run(2, "notebook", in, "-o", filepath.Join(out, "no", "such")), "--output")
	assert.Contains(t, cli.run(2, "notebook", in, "-o", out, "-p", "size"), "NAME=VALUE")
	for content, want := range map[string]string{
		"print('a script')\n": "not a notebook, since it is not JSON", `{"name": "a package"}`: "not a notebook",
		`{"nbformat": 3, "worksheets": []}`: "old format 3; convert it with",
	} {
		require.NoError(t, os.WriteFile(in, []byte(content), 0o600))
		assert.Contains(t, cli.run(2, "notebook", in, "-o", out), want)
	}
	assert.NoFileExists(t, out)
}
