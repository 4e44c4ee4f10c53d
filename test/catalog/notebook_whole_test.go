package catalog_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func (s *stage) runNotebook(document object, more object) string {
	arguments := object{"user_uid": person, "runtime_name": s.session().Name, "notebook": document}
	maps.Copy(arguments, more)
	return s.Start(gateway, notebook.Name, arguments)
}

// printedBy is the text that each cell of an executed notebook has put out.
func (s *stage) printedBy(executed []byte) (texts []string) {
	document, err := jupyter.ParseNotebook(executed)
	require.NoError(s, err)
	for _, cell := range document.Cells {
		shown, _ := cell.Shown()
		texts = append(texts, textOf(shown.Outputs))
	}
	return texts
}

func TestANotebookRunsWithItsParametersAndTags(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		document := standin.Notebook(
			"#parameters\nsize, name = 1, 'default'", "print(size + 1, name, more)", "#skip-execution\nprint('skipped')",
			"#raises-exception\n[][0]", "1 / 0", "print('after')")
		document["metadata"] = object{"big": int64(1<<62 + 1), "own": "<kept>"}
		result := s.cellResult(s.runNotebook(document, object{"parameters": json.RawMessage(`{"size":9007199254740993,"name":"\"é\n","more":[null,{"a":true}]}`)}))
		assert.Equal(s, []string{
			"", "", "9007199254740994 \"é\n [None, {'a': True}]\n", "", "IndexError: list index out of range", "ZeroDivisionError: division by zero", "",
		}, s.printedBy(result.Notebook))
		assert.Equal(s, "code cell 5 failed: ZeroDivisionError: division by zero", result.Failure())
		assert.JSONEq(s, `{"big":4611686018427387905,"own":"<kept>"}`, string(decoded[map[string]json.RawMessage](s, result.Notebook)["metadata"]))
		assert.Contains(s, string(result.Notebook), "4611686018427387905")
	})
}

func TestANotebookGoesOnAfterAnErrorIfAsked(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		uid := s.runNotebook(standin.Notebook("1 / 0", "print('after')"), object{"allow_errors": true})
		result := s.cellResult(uid)
		assert.Equal(s, "after\n", s.printedBy(result.Notebook)[1])
		assert.Equal(s, []any{"error", 1, 2}, []any{result.Status, result.FailedCell, result.Cells})
		task, _ := s.task(uid)
		assert.Contains(s, task.String("result"), "code cell 1 failed")
		assert.NotContains(s, task.String("result"), "nbformat")
	})
}

func TestANotebookGoesOnFromTheCellItHadReached(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.HistoryLimit = 3
		kernelID, runtime := s.Platform.UseJupyter(), s.Platform.Runtimes.Add(person, "session")
		before, stopped, killed, after := s.newEffect(), s.counting(), s.newLongCell(), s.newEffect()
		uid := s.Start(gateway, notebook.Name, object{"user_uid": person, "runtime_name": runtime.Name, "notebook": standin.Notebook(
			before.code+"\nshown = display('old', display_id=True)", stopped.code, killed.code, after.code+"\nshown.update('new')")})
		s.untilOnce("the second cell begins", stopped.began)
		s.StartWorker().stop()
		s.untilConnections(kernelID, 1)
		stopped.finish()
		s.untilOnce("the third cell begins", killed.began)
		s.Crash()
		killed.finish()
		result := s.cellResult(uid)
		assert.Equal(s, "ok", result.Status)
		printed := s.printedBy(result.Notebook)
		assert.Equal(s, "'new'", printed[0])
		s.countedInFull(printed[1])
		assert.Equal(s, []int{1, 1, 1, 1}, []int{before.count(), stopped.began.count(), killed.began.count(), after.count()})
	})
}

func TestANotebookInSpacerGetsItsOutputsAndKeepsItsEdits(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		runtime, cell := s.session(), s.newLongCell()
		s.addNotebook("notebook-1", cell.code, "print('as it was')")
		uid := s.Start(gateway, notebook.Name, object{"user_uid": person, "runtime_name": runtime.Name, "notebook_uid": "notebook-1", "parameters": object{"a": 1}})
		s.untilOnce("the cell begins", cell.began)
		s.Platform.Spacer.Edit("notebook-1", func(content string) string { return strings.Replace(content, "as it was", "edited", 1) })
		cell.finish()
		result := s.cellResult(uid)
		assert.Equal(s, []string{"", "", "begun\n", "as it was\n"}, s.printedBy(result.Notebook))
		assert.True(s, result.Written)
		assert.Contains(s, result.Detail, "edited")
		stored := s.Platform.Spacer.Items()[0].Content
		assert.Equal(s, []string{"", "begun\n", "stale"}, s.printedBy([]byte(stored)))
		assert.Contains(s, stored, "edited")
	})
}

func TestANotebookOfPlotsIsKeptUpToItsEnginesLimit(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		const plot = "import base64, os; display({'image/png': base64.b64encode(os.urandom(300_000)).decode()}, raw=True)"
		fit, tried := map[string]int{"postgres": 26, "temporal": 2}[path.Base(s.Name())]
		if !tried {
			s.Skip("its limit is that of postgres")
		}
		uid := s.runNotebook(standin.Notebook(append(slices.Repeat([]string{plot}, fit+1), "6 * 7")...), nil)
		s.Eventually("the run is over", func() bool { // Describing it would read all its plots each time.
			return slices.ContainsFunc(s.Invocations(uid), func(in stepcall.Invocation) bool { return in.Step == "close_task" })
		})
		result := s.cellResult(uid)
		assert.Equal(s, fit, strings.Count(string(result.Notebook), `"image/png":`))
		assert.True(s, result.Truncated)
		assert.Equal(s, "42", s.printedBy(result.Notebook)[fit+1])
	})
}

func TestLiveOutputShowsTheCellThatIsRunning(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		cell := s.newLongCell()
		uid := s.runNotebook(standin.Notebook("print('wiped', flush=True)\nfrom IPython.display import clear_output; clear_output()", "", cell.code), nil)
		var seen []string
		for item, err := range s.Backend().(api.Watcher).Follow(s.Context(), uid, notebook.Stream, 0) {
			require.NoError(s, err)
			event := decoded[notebook.Event](s, item.Value)
			line := fmt.Sprint(event.Type, " ", event.Cell, " ", event.Number, "/", event.Of, event.Status)
			if event.Output != nil {
				line = event.Output.Text
			}
			if seen = append(seen, line); line == "begun\n" {
				cell.finish()
			}
		}
		assert.Equal(s, []string{"cell 0 1/2", "wiped\n", "clear 0 0/0", "end 0 0/0ok", "cell 2 2/2", "begun\n", "end 2 0/0ok"}, seen)
		published, err := s.Backend().(api.Outliner).Published(s.Context(), uid)
		require.NoError(s, err)
		assert.Empty(s, published.States)
	})
}

func TestOnAPlainJupyterANotebookHasAKernelOfItsOwnWhichIsAlwaysShutDown(t *testing.T) {
	onDurableEngines(t, func(s *stage) {
		server := standin.RealJupyter(s)
		s.onPlainJupyter(server)
		start := func(kernel string, code string) string {
			document := standin.Notebook(code)
			document["metadata"] = object{"kernelspec": object{"name": kernel, "display_name": kernel}}
			return s.Start("dev", notebook.Name, object{"notebook": document})
		}
		assert.Contains(s, s.UntilFailed(start("ir", "1"), notebook.CodeKernelNotFound), `"python3"`)

		cancelled, terminated := s.newLongCell(), s.newLongCell()
		uids := []string{start("Python3", "1"), start("python3", cancelled.code), start("python3", terminated.code)}
		s.untilOnce("a cell begins", cancelled.began)
		s.untilOnce("another begins", terminated.began)
		s.worker.crash()
		_, err := s.Cancel(uids[1])
		require.NoError(s, err)
		require.NoError(s, s.Backend().(api.Terminator).Terminate(s.Context(), api.CancelRequest{UID: uids[2]}))
		s.StartWorker()
		s.cellResult(uids[0])
		assert.NotEmpty(s, s.printedBy(decoded[notebook.Result](s, s.UntilEnded(uids[1], wire.Cancelled).Result).Notebook)[0])
		s.Eventually("their kernels are gone", func() bool {
			kernels, err := server.Kernels(s.Context())
			require.NoError(s, err)
			return !strings.Contains(fmt.Sprint(kernels), jupyter.PrivateKernelID("")[:8])
		})
	})
}

func TestWhatCannotBeRunIsRefusedAtTheStart(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		good := standin.Notebook("1")
		for want, arguments := range map[string]object{
			"old format 3":                {"notebook": object{"nbformat": 3, "worksheets": []int{}}},
			"not a notebook":              {"notebook": object{"cells": []int{}}},
			"cell 1 has no text":          {"notebook": object{"nbformat": 4, "nbformat_minor": 4, "cells": []object{{"cell_type": "code"}}}},
			"without its outputs":         {"notebook": standin.Notebook(strings.Repeat("1", 5<<20))},
			"can't be given with code":    {"notebook": good, "code": "1"},
			"with notebook_uid":           {"notebook": good, "notebook_uid": "n"},
			"the name of a variable":      {"notebook": good, "parameters": object{"a = 1; b": 2}},
			"must be an object":           {"notebook_uid": "n", "parameters": []int{1}},
			"code is required":            {"notebook_uid": "n", "code": ""},
			"arguments.code is required":  {"notebook_uid": "n", "cell_id": "c"},
			"are for a whole notebook":    {"code": "1", "parameters": object{"a": 1}},
			"for a plain Jupyter server;": {"notebook": good, "kernel_name": "ir"},
		} {
			arguments["runtime_name"] = "r"
			_, err := s.TryStart(gateway, notebook.Name, newUID(), arguments)
			assert.ErrorContains(s, err, want)
			assert.Equal(s, http.StatusUnprocessableEntity, statusOf(err), want)
		}
	})
}

func TestAForkRunsTheNotebookAgainInItsOwnTime(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		runtime, ran := s.session(), s.newEffect()
		var source wire.Run
		timeout := time.Second / 2
		for ; source.Status != wire.Completed; timeout *= 2 { // On a loaded machine the first may be too short.
			uid := s.Start(gateway, notebook.Name, object{
				"user_uid": person, "runtime_name": runtime.Name, "notebook": standin.Notebook("'.' * 300_000", ran.code), "timeout": timeout.Seconds(),
			})
			s.Eventually("it ends", func() bool { source = s.Describe(uid); return source.Status.Ended() })
		}
		time.Sleep(timeout / 2)
		before := ran.count()
		fork, err := s.fork(source.UID, "execute")
		require.NoError(s, err)
		s.Eventually("the fork ends", func() bool { fork = s.Describe(fork.UID); return fork.Status.Ended() })
		if fork.Status != wire.Completed {
			require.GreaterOrEqual(s, fork.EndedAt.Sub(fork.CreatedAt), timeout/2, fork.Error)
			return
		}
		assert.Equal(s, before+1, ran.count())
	})
}
