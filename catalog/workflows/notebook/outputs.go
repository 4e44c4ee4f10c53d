package notebook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// writeAttempts bounds the tries of a write that Spacer fails. Each reads the notebook anew.
const writeAttempts = 3

// writing is a run's outputs, and the notebook in Spacer that they go to.
type writing struct {
	result *Result
	stored jupyter.Notebook
	// cells are those of stored that take outputs, and executions what each takes.
	cells      []jupyter.Cell
	executions []jupyter.Execution
}

// readForWriting reads the notebook last, so that as little as possible comes between that and the write.
func (s steps) readForWriting(ctx context.Context, call *catalog.Call, args Arguments) (w writing, err error) {
	if w.result, err = s.outcome(call, args); err != nil || w.result == nil {
		return w, cmp.Or(err, catalog.Refusal(catalog.CodeInvalid, "the step %s has recorded no outputs", stepExecute.Step))
	}
	if w.result.Detail = s.whyUnwritten(args); w.result.Detail != "" {
		return w, nil
	}
	executed, _ := jupyter.ParseNotebook(w.result.Notebook) // a single cell has none
	content, err := s.p.Spacer.Notebook(ctx, s.runner(call, args).As, args.NotebookUID)
	if err != nil {
		return w, err
	}
	if w.stored, err = jupyter.ParseNotebook(content); err != nil {
		return w, unreadable(args.NotebookUID, err)
	}
	if args.isNotebook() {
		w.match(executed)
		return w, nil
	}
	cell, ok := w.stored.CodeCell(args.CellID)
	if !ok {
		return w, catalog.Refusal(CodeCellNotFound, "the code ran, but notebook %s has no code cell %q for its outputs", args.NotebookUID, args.CellID)
	}
	w.cells, w.executions = []jupyter.Cell{cell}, []jupyter.Execution{w.result.Execution}
	return w, nil
}

// match gives outputs to the cells that still have the id and the code that was run. Cells with no id are paired in order.
func (w *writing) match(executed jupyter.Notebook) {
	type identity struct{ id, code string }
	unpaired, changed := map[identity][]jupyter.Cell{}, 0
	for _, cell := range w.stored.Cells {
		if key := (identity{cell.ID(), cell.Source()}); cell.IsCode() {
			unpaired[key] = append(unpaired[key], cell)
		}
	}
	for _, cell := range executed.Cells {
		key := identity{cell.ID(), cell.Source()}
		if !cell.IsCode() || cell.HasTag(jupyter.InjectedTag) {
			continue
		}
		candidates := unpaired[key]
		if len(candidates) == 0 {
			changed++
			continue
		}
		unpaired[key] = candidates[1:]
		if execution, ok := cell.Shown(); ok && (execution.ExecutionCount != nil || len(execution.Outputs) > 0) {
			w.cells, w.executions = append(w.cells, candidates[0]), append(w.executions, execution)
		}
	}
	if changed > 0 {
		w.result.Detail = fmt.Sprintf("%d cells were edited or deleted during the run, and were left as they are", changed)
	}
}

func (s steps) writeOutputs(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	w, err := s.readForWriting(ctx, call, args)
	if err != nil {
		return catalog.NotAttempted(err)
	}
	for i, cell := range w.cells {
		if err := cell.Show(w.executions[i]); err != nil {
			return catalog.Fail(err)
		}
	}
	if w.result.Written = len(w.cells) > 0; w.result.Written {
		err = s.p.Spacer.SaveNotebook(ctx, s.runner(call, args).As, args.NotebookUID, w.stored)
	}
	switch {
	case err == nil:
		return catalog.Result(w.result)
	case call.Attempt < writeAttempts:
		return catalog.NotAttempted(err) // If it did land, the next try reads it back, and changes nothing.
	default:
		return catalog.Fail(err)
	}
}

func (s steps) whyUnwritten(args Arguments) string {
	switch {
	case args.isNotebook() && args.NotebookUID == "":
		return "no notebook_uid was given"
	case !args.isNotebook() && (args.NotebookUID == "" || args.CellID == ""):
		return "no notebook_uid and cell_id were given"
	case !s.p.Spacer.Configured():
		return s.p.Spacer.Setting + " is not set"
	default:
		return ""
	}
}

// verifyOutputs looks at whether a lost write landed. It does not write again: the cell may have newer outputs by now.
func (s steps) verifyOutputs(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	w, err := s.readForWriting(ctx, call, args)
	if err != nil {
		return catalog.Fail(err)
	}
	for i, cell := range w.cells {
		if !cell.Shows(w.executions[i]) {
			return catalog.Refuse(catalog.CodeMayHaveRun, "the code ran, but the worker was lost while writing its outputs, and the notebook does not show them")
		}
	}
	w.result.Written = len(w.cells) > 0
	return catalog.Result(w.result)
}

// render shows whatever the code put out, however the run ended. A task's row gets no whole notebook.
func (s steps) render(call *catalog.Call) (rendering tasks.Rendering, err error) {
	if call.Outcome.Result == nil {
		return rendering, nil
	}
	var result Result
	if err := json.Unmarshal(call.Outcome.Result, &result); err != nil {
		return rendering, err
	}
	var text strings.Builder
	if result.Notebook != nil {
		text.WriteString(cmp.Or(result.Failure(), fmt.Sprintf("Ran %d code cells.", result.Cells)))
	}
	for index, output := range result.Outputs {
		plain := output.PlainText()
		rendering.Outputs = append(rendering.Outputs, tasks.Output{Index: index, OutputType: output.Type, MimeType: mimeType(output), Text: plain})
		if result.Notebook != nil {
			continue
		}
		if text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
			text.WriteByte('\n')
		}
		text.WriteString(plain)
	}
	rendering.Text, rendering.IsError, result.Notebook = text.String(), result.Status != "ok", nil
	rendering.Structured, err = json.Marshal(result)
	return rendering, err
}

// Failure says which cell failed, and with what. It is empty if none did.
func (r Result) Failure() string {
	if r.Status == "" || r.Status == "ok" {
		return ""
	}
	raised := r.Status
	for _, output := range r.Outputs {
		if output.Type == jupyter.Error {
			raised = rest.Cut(strings.TrimSpace(output.PlainText()), 2<<10) // R ends it with a newline
		}
	}
	if r.FailedCell == 0 {
		return "the cell failed: " + raised
	}
	return fmt.Sprintf("code cell %d failed: %s", r.FailedCell, raised)
}

// mimeType is the output's richest type: every output has text/plain to fall back on.
func mimeType(output jupyter.Output) string {
	for _, name := range slices.Sorted(maps.Keys(output.Data)) {
		if name != "text/plain" {
			return name
		}
	}
	return "text/plain"
}
