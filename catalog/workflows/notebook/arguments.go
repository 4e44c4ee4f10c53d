package notebook

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// These bound a run that gives no timeout.
const (
	DefaultTimeout         catalog.Seconds = 60 * 60
	DefaultNotebookTimeout catalog.Seconds = 24 * 60 * 60
)

const maxParametersBytes = 64 << 10

// Arguments are what to run, where it runs, and where its outputs go.
type Arguments struct {
	tasks.Owner
	// Code is a pointer so that blank code is refused, and not taken for a wish to run the whole notebook.
	Code        *string         `json:"code,omitempty" jsonschema:"one cell to run; required, unless notebook or notebook_uid is given"`
	Notebook    json.RawMessage `json:"notebook,omitempty" jsonschema:"an nbformat 4 document to run"`
	NotebookUID string          `json:"notebook_uid,omitempty" jsonschema:"with code and cell_id, where the outputs are written; alone, the notebook to run"`
	CellID      string          `json:"cell_id,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty" jsonschema:"an object of variables, assigned after the cell tagged parameters"`
	AllowErrors bool            `json:"allow_errors,omitempty" jsonschema:"go on after a cell that raises"`

	RuntimeName string          `json:"runtime_name,omitempty" alias:"pod_name" jsonschema:"the session's runtime; required, unless sandbox_uid is given"`
	SandboxUID  string          `json:"sandbox_uid,omitempty"`
	KernelID    string          `json:"kernel_id,omitempty" jsonschema:"a running kernel, in place of the session's"`
	KernelName  string          `json:"kernel_name,omitempty" jsonschema:"on a plain Jupyter server, the kernel to start in place of the one that the notebook names"`
	Timeout     catalog.Seconds `json:"timeout,omitempty" jsonschema:"by default an hour for a cell, and a day for a notebook"`
}

// Validate also drops the notebook's old outputs.
func (a *Arguments) Validate() (err error) {
	a.KernelID = strings.ToLower(a.KernelID)
	switch {
	case a.Code != nil && a.Notebook != nil:
		return catalog.BadField("notebook", "can't be given with code")
	case a.Code != nil && strings.TrimSpace(*a.Code) == "", a.Code == nil && a.CellID != "":
		return catalog.BadField("code", "is required")
	case a.Code != nil && a.Parameters != nil:
		return catalog.BadField("parameters", "are for a whole notebook, and can't be given with code")
	case a.KernelName != "" && (a.Code != nil || a.KernelID != ""):
		return catalog.BadField("kernel_name", "is for a whole notebook, and can't be given with code or kernel_id")
	case a.Code != nil:
		return nil
	case a.Notebook == nil && a.NotebookUID == "":
		return catalog.BadField("code", "is required, unless notebook or notebook_uid is given")
	case a.Notebook != nil && a.NotebookUID != "":
		return catalog.BadField("notebook", "can't be given with notebook_uid")
	case len(a.Parameters) > maxParametersBytes:
		return catalog.BadField("parameters", "are %d bytes, and the limit is %d", len(a.Parameters), maxParametersBytes)
	case a.Parameters != nil && a.Parameters[0] != '{':
		return catalog.BadField("parameters", "must be an object of names and values")
	case a.Notebook == nil:
		return nil
	}
	// A file's content is often sent as a string.
	if text := ""; json.Unmarshal(a.Notebook, &text) == nil {
		a.Notebook = json.RawMessage(text)
	}
	if a.Notebook, err = Prepare(a.Notebook); err != nil {
		return catalog.BadField("notebook", "can't be run: %v", err)
	}
	_, err = withParameters(a.Notebook, a.Parameters)
	return err
}

func (a Arguments) isNotebook() bool { return a.Code == nil }

func (a Arguments) timeout() catalog.Seconds {
	if a.isNotebook() {
		return cmp.Or(a.Timeout, DefaultNotebookTimeout)
	}
	return cmp.Or(a.Timeout, DefaultTimeout)
}
