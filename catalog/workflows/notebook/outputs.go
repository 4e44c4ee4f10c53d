package notebook

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// Codes of a run whose notebook cannot be used.
const (
	CodeBadNotebook  = "NOTEBOOK_INVALID"
	CodeCellNotFound = "CELL_NOT_FOUND"
)

// Read fetches a notebook from Spacer.
func Read(ctx context.Context, p *platform.Platform, as rest.Auth, uid string) (jupyter.Notebook, error) {
	content, err := p.Spacer.Notebook(ctx, as, uid)
	if err != nil {
		return jupyter.Notebook{}, err
	}
	notebook, err := jupyter.ParseNotebook(content)
	if err != nil {
		return notebook, catalog.Refusal(CodeBadNotebook, "notebook %s cannot be read: %v", uid, err)
	}
	return notebook, nil
}

func (s steps) writeOutputs(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	result, err := stepExecute.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	if result.Detail = s.whyUnwritten(args); result.Detail != "" {
		return catalog.Result(result)
	}
	as := s.p.As(args.Actor(call))
	notebook, err := Read(ctx, s.p, as, args.NotebookUID)
	if err != nil {
		return catalog.NotAttempted(err)
	}
	cell, ok := notebook.CodeCell(args.CellID)
	if !ok {
		return catalog.Refuse(CodeCellNotFound, "the code ran, but notebook %s has no code cell %q for its outputs", args.NotebookUID, args.CellID)
	}
	if err := cell.Show(result.Execution); err != nil {
		return catalog.Fail(err)
	}
	if err := s.p.Spacer.SaveNotebook(ctx, as, args.NotebookUID, notebook); err != nil {
		return catalog.Fail(err)
	}
	result.Written = true
	return catalog.Result(result)
}

func (s steps) whyUnwritten(args Arguments) string {
	switch {
	case args.NotebookUID == "" || args.CellID == "":
		return "no notebook_uid and cell_id were given"
	case !s.p.Spacer.Configured():
		return s.p.Spacer.Setting + " is not set"
	default:
		return ""
	}
}

// verifyOutputs looks at whether a lost write landed. It does not write again: the cell may have newer outputs by now.
func (s steps) verifyOutputs(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	result, err := stepExecute.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	if result.Detail = s.whyUnwritten(args); result.Detail != "" {
		return catalog.Result(result)
	}
	notebook, err := Read(ctx, s.p, s.p.As(args.Actor(call)), args.NotebookUID)
	if err != nil {
		return catalog.Fail(err)
	}
	if cell, ok := notebook.CodeCell(args.CellID); !ok || !cell.Shows(result.Execution) {
		return catalog.Refuse(catalog.CodeMayHaveRun, "the code ran, but the worker was lost while writing its outputs, and the notebook does not show them")
	}
	result.Written = true
	return catalog.Result(result)
}

// render shows whatever the cell put out, even when a later step failed.
func render(call *catalog.Call) (tasks.Rendering, error) {
	result, err := stepExecute.Get(call)
	rendering := tasks.Rendering{IsError: result.Status != "ok"}
	var text strings.Builder
	for index, output := range result.Outputs {
		plain := output.PlainText()
		rendering.Outputs = append(rendering.Outputs, tasks.Output{Index: index, OutputType: output.Type, MimeType: mimeType(output), Text: plain})
		if text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
			text.WriteByte('\n')
		}
		text.WriteString(plain)
	}
	rendering.Text = text.String()
	return rendering, err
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
