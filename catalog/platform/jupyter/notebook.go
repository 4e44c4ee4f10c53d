package jupyter

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Notebook is an nbformat 4 document. It keeps every key that it does not understand.
type Notebook struct {
	Cells []Cell
	rest  map[string]json.RawMessage
}

// Cell is one cell of a notebook.
type Cell map[string]json.RawMessage

// ParseNotebook reads a document.
func ParseNotebook(content []byte) (Notebook, error) {
	var notebook Notebook
	if json.Unmarshal(content, &notebook.rest) != nil || json.Unmarshal(notebook.rest["cells"], &notebook.Cells) != nil ||
		slices.ContainsFunc(notebook.Cells, func(cell Cell) bool { return cell == nil }) {
		return Notebook{}, errors.New("it is not an nbformat 4 notebook with a list of cells")
	}
	return notebook, nil
}

// MarshalJSON implements [json.Marshaler].
func (n Notebook) MarshalJSON() ([]byte, error) {
	document := map[string]any{}
	for key, value := range n.rest {
		document[key] = value
	}
	document["cells"] = append([]Cell{}, n.Cells...)
	return json.Marshal(document)
}

// CodeCell finds a code cell by its id.
func (n Notebook) CodeCell(id string) (Cell, bool) {
	at := slices.IndexFunc(n.Cells, func(cell Cell) bool { return cell.text("id") == id && cell.IsCode() })
	if at < 0 {
		return nil, false
	}
	return n.Cells[at], true
}

// IsCode reports whether the cell is one to run.
func (c Cell) IsCode() bool { return c.text("cell_type") == "code" }

// Source is the cell's content.
func (c Cell) Source() string { return c.text("source") }

// text reads a string, which nbformat may also spell as a list of lines.
func (c Cell) text(key string) string {
	var whole string
	var lines []string
	if json.Unmarshal(c[key], &whole) != nil && json.Unmarshal(c[key], &lines) == nil {
		return strings.Join(lines, "")
	}
	return whole
}

// Show replaces the cell's outputs with the execution's. The zero Execution clears them.
func (c Cell) Show(execution Execution) (err error) {
	if c["outputs"], err = json.Marshal(append([]Output{}, execution.Outputs...)); err != nil {
		return err
	}
	c["execution_count"], err = json.Marshal(execution.ExecutionCount)
	return err
}

// Shows reports whether the cell holds the execution's outputs.
func (c Cell) Shows(execution Execution) bool {
	var shown Execution
	if json.Unmarshal(c["outputs"], &shown.Outputs) != nil || json.Unmarshal(c["execution_count"], &shown.ExecutionCount) != nil {
		return false
	}
	have, want := Cell{}, Cell{}
	return have.Show(shown) == nil && want.Show(execution) == nil &&
		string(have["outputs"]) == string(want["outputs"]) && string(have["execution_count"]) == string(want["execution_count"])
}
