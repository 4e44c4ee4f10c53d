package jupyter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Notebook is an nbformat 4 document. It keeps every key that it does not understand.
type Notebook struct {
	Cells []Cell
	rest  map[string]json.RawMessage
	// cellsHaveIDs is set from format 4.5 on. Earlier ones forbid them.
	cellsHaveIDs bool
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

// ParseRunnable reads a document that is to be run, and says what else it is if it is no notebook of format 4.
// The code cells' outputs are cleared.
func ParseRunnable(content []byte) (Notebook, error) {
	var format struct {
		Major    *int            `json:"nbformat"`
		Minor    *int            `json:"nbformat_minor"`
		Metadata json.RawMessage `json:"metadata"`
	}
	err := json.Unmarshal(content, &format)
	if syntax, broken := errors.AsType[*json.SyntaxError](err); broken {
		return Notebook{}, fmt.Errorf("it is not a notebook, since it is not JSON: %w, at byte %d", err, syntax.Offset)
	}
	switch {
	case err != nil || format.Major == nil:
		return Notebook{}, errors.New("it is not a notebook: it has no number in nbformat")
	case *format.Major < 4:
		return Notebook{}, fmt.Errorf("it is of the old format %d; convert it with: jupyter nbconvert --to notebook", *format.Major)
	case *format.Major > 4:
		return Notebook{}, fmt.Errorf("it is of format %d, and only 4 is known", *format.Major)
	}
	notebook, err := ParseNotebook(content)
	if err != nil {
		return notebook, err
	}
	if notebook.cellsHaveIDs = format.Minor != nil && *format.Minor >= 5; format.Minor == nil {
		return notebook, errors.New("it is not a valid notebook: it has no nbformat_minor")
	}
	if format.Metadata == nil {
		notebook.rest["metadata"] = json.RawMessage("{}")
	}
	for i, cell := range notebook.Cells {
		if err := cell.prepare(); err != nil {
			return notebook, fmt.Errorf("it is not a valid notebook: cell %d %w", i+1, err)
		}
	}
	return notebook, nil
}

func (c Cell) prepare() error {
	if c["metadata"] == nil {
		c["metadata"] = json.RawMessage("{}")
	}
	_, isText := c.readText("source")
	_, err := c.tags()
	switch {
	case !slices.Contains([]string{"code", "markdown", "raw"}, c.text("cell_type")):
		return fmt.Errorf("has the cell_type %.40q, and not code, markdown or raw", c.text("cell_type"))
	case !isText:
		return errors.New("has no text in source")
	case err != nil:
		return errors.New("has metadata that is not an object, or tags that are not a list of names")
	case c.IsCode():
		return c.Show(Execution{})
	default:
		return nil
	}
}

// Kernel returns the name and the language of the kernel that the notebook is for, as far as it says.
func (n Notebook) Kernel() (name, language string) {
	var metadata struct {
		Spec struct{ Name, Language string } `json:"kernelspec"`
		Info struct{ Name string }           `json:"language_info"`
	}
	_ = json.Unmarshal(n.rest["metadata"], &metadata) // what can't be read is not said
	return metadata.Spec.Name, cmp.Or(metadata.Spec.Language, metadata.Info.Name)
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
	at := slices.IndexFunc(n.Cells, func(cell Cell) bool { return cell.ID() == id && cell.IsCode() })
	if at < 0 {
		return nil, false
	}
	return n.Cells[at], true
}

// IsCode reports whether the cell is one to run.
func (c Cell) IsCode() bool { return c.text("cell_type") == "code" }

// Source is the cell's content.
func (c Cell) Source() string { return c.text("source") }

// ID is empty before format 4.5.
func (c Cell) ID() string { return c.text("id") }

// HasTag ignores letter case, and space around a tag.
func (c Cell) HasTag(name string) bool {
	tags, _ := c.tags()
	return slices.ContainsFunc(tags, func(tag string) bool { return strings.EqualFold(strings.TrimSpace(tag), name) })
}

func (c Cell) tags() ([]string, error) {
	var metadata struct {
		Tags []string `json:"tags"`
	}
	err := json.Unmarshal(c["metadata"], &metadata)
	return metadata.Tags, err
}

func (c Cell) text(key string) string {
	text, _ := c.readText(key)
	return text
}

// readText reads a string, which nbformat may also spell as a list of lines.
func (c Cell) readText(key string) (whole string, ok bool) {
	if json.Unmarshal(c[key], &whole) == nil {
		return whole, true
	}
	var lines []string
	err := json.Unmarshal(c[key], &lines)
	return strings.Join(lines, ""), err == nil
}

// Show replaces the cell's outputs with the execution's. The zero Execution clears them.
func (c Cell) Show(execution Execution) (err error) {
	if c["outputs"], err = json.Marshal(append([]Output{}, execution.Outputs...)); err != nil {
		return err
	}
	c["execution_count"], err = json.Marshal(execution.ExecutionCount)
	return err
}

// Shown reads what [Cell.Show] wrote.
func (c Cell) Shown() (shown Execution, ok bool) {
	ok = json.Unmarshal(c["outputs"], &shown.Outputs) == nil && json.Unmarshal(c["execution_count"], &shown.ExecutionCount) == nil
	return shown, ok
}

// Shows reports whether the cell holds the execution's outputs.
func (c Cell) Shows(execution Execution) bool {
	shown, ok := c.Shown()
	have, want := Cell{}, Cell{}
	return ok && have.Show(shown) == nil && want.Show(execution) == nil &&
		string(have["outputs"]) == string(want["outputs"]) && string(have["execution_count"]) == string(want["execution_count"])
}
