package notebook

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
)

// Codes of a run whose notebook cannot be used.
const (
	CodeBadNotebook  = "NOTEBOOK_INVALID"
	CodeCellNotFound = "CELL_NOT_FOUND"
)

// With these limits, an executed notebook is a value that a step can answer with.
const (
	maxDocumentBytes = 4 << 20
	maxCodeCells     = 5000
	// maxNotebookOutputs bounds a notebook's outputs, and maxCellOutputs those of a single cell, or of any run on an
	// engine that carries little.
	maxNotebookOutputs = 10 << 20
	maxCellOutputs     = jupyter.MaxOutputBytes + reservedBytes
	// reservedBytes of those are closed to printed text.
	reservedBytes = 128 << 10
)

// cell is code to run.
type cell struct {
	// index is its place among all the notebook's cells.
	index    int
	id, code string
	mayRaise bool
}

// Prepare returns a notebook as it is stored for a run, which is without its old outputs, or says why it can't be run.
func Prepare(content []byte) (json.RawMessage, error) {
	document, err := jupyter.ParseRunnable(content)
	if err != nil {
		return nil, err
	}
	if count := len(cellsToRun(document)); count > maxCodeCells {
		return nil, fmt.Errorf("it has %d code cells, and the limit is %d", count, maxCodeCells)
	}
	prepared, err := json.Marshal(document)
	if len(prepared) > maxDocumentBytes {
		return nil, fmt.Errorf("it is %d bytes without its outputs, and the limit is %d", len(prepared), maxDocumentBytes)
	}
	return prepared, err
}

// Fetch reads a notebook from Spacer, and prepares it.
func (r Runner) Fetch(ctx context.Context, uid string) (json.RawMessage, error) {
	content, err := r.Platform.Spacer.Notebook(ctx, r.As, uid)
	if err != nil {
		return nil, err
	}
	if content, err = Prepare(content); err != nil {
		return nil, unreadable(uid, err)
	}
	return content, nil
}

func unreadable(uid string, err error) error {
	return catalog.Refusal(CodeBadNotebook, "notebook %s cannot be read: %v", uid, err)
}

// withParameters reads a prepared notebook, and adds the cell that assigns the parameters.
func withParameters(prepared, parameters json.RawMessage) (jupyter.Notebook, error) {
	document, err := jupyter.ParseRunnable(prepared)
	if err != nil {
		return document, err
	}
	if err := document.Inject(parameters); err != nil {
		return document, catalog.BadField("parameters", "%v", err)
	}
	return document, nil
}

func cellsToRun(document jupyter.Notebook) (cells []cell) {
	for i, c := range document.Cells {
		if code := c.Source(); c.IsCode() && strings.TrimSpace(code) != "" && !c.HasTag("skip-execution") {
			cells = append(cells, cell{index: i, id: c.ID(), code: code, mayRaise: c.HasTag("raises-exception")})
		}
	}
	return cells
}
