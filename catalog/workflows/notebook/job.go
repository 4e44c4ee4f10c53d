package notebook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
)

// Retry is the policy of a step that calls [Job.Run]. It sits out about two minutes in which Jupyter can't be reached.
var Retry = catalog.Retry{Attempts: 10}

// Job is code to run on a kernel: one cell, or a notebook. An AtMostOnce step calls Run and Resume, and an Always step
// after it calls Release.
type Job struct {
	Runner
	// Step is the name of the AtMostOnce step.
	Step string
	// Kernel has no ID if the session's is to be found, or if it is Private: started for this run, and shut down after it.
	Kernel     Kernel
	Private    bool
	KernelName string

	// One of Code, Document and NotebookUID says what to run. Document is from [Prepare].
	Code        string
	Document    json.RawMessage
	NotebookUID string
	Parameters  json.RawMessage
	AllowErrors bool

	// Timeout is counted from the first call, unless there is a Deadline.
	Timeout  time.Duration
	Deadline time.Time
}

// Progress is the step's state, and its value.
type Progress struct {
	// Owner is the run's uid. A fork has its source's progress, which it must not go on from.
	Owner    string       `json:"owner"`
	Deadline time.Time    `json:"deadline"`
	Kernel   Kernel       `json:"kernel"`
	Link     jupyter.Link `json:"link,omitzero"`
	// Ended counts the cells that are over. Recent are the last of them, and the step's parts have the others.
	Ended  int              `json:"ended"`
	Recent []jupyter.Record `json:"recent,omitempty"`
	// Running is the cell that has been sent, or may have been.
	Running *jupyter.Record `json:"running,omitempty"`
	// Stopped says that no more cells are to be sent.
	Stopped bool `json:"stopped,omitempty"`

	// OutputBytes and Displayed are of the cells that are over. See jupyter.Limits.
	OutputBytes int            `json:"output_bytes,omitempty"`
	Displayed   map[string]int `json:"displayed,omitempty"`
	LiveBytes   int            `json:"live_bytes,omitempty"`
}

// part is what the step records once: the notebook as it was read from Spacer, or cells that are over.
type part struct {
	Document json.RawMessage  `json:"document,omitempty"`
	Cells    []jupyter.Record `json:"cells,omitempty"`
}

func (j Job) isNotebook() bool { return j.Code == "" }

// document returns no cells while the notebook has yet to be read from Spacer.
func (j Job) document(call *catalog.Call) (document jupyter.Notebook, cells []cell, err error) {
	if !j.isNotebook() {
		return document, []cell{{code: j.Code}}, nil
	}
	first := part{Document: j.Document}
	if parts := call.Parts[j.Step]; j.Document == nil && len(parts) > 0 {
		err = json.Unmarshal(parts[0], &first)
	}
	if err != nil || first.Document == nil {
		return document, nil, err
	}
	document, err = withParameters(first.Document, j.Parameters)
	return document, cellsToRun(document), err
}

// Run goes on from where the step has come to. Its last answer has the [Progress] as its value. A cell that raises is no failure.
func (j Job) Run(ctx context.Context, call *catalog.Call) (catalog.Answer, error) {
	progress, err := catalog.StateOf[Progress](call)
	switch {
	case err != nil:
		return catalog.NotAttempted(err)
	case progress.Owner == "":
		progress = Progress{Owner: call.UID, Kernel: j.Kernel, Deadline: cmp.Or(j.Deadline, time.Now().Add(j.Timeout))}
	case progress.Owner != call.UID:
		return catalog.Refuse(catalog.CodeInvalid, "a fork can't go on from the middle of %s: start another run", j.Step)
	}
	if j.isNotebook() && j.Document == nil && len(call.Parts[j.Step]) == 0 {
		document, err := j.Fetch(ctx, j.NotebookUID)
		if err != nil {
			return catalog.NotAttempted(err)
		}
		return catalog.Again(progress, part{Document: document})
	}

	d := &driver{Job: j, call: call, progress: progress}
	err = d.drive(ctx)
	switch {
	case errors.Is(err, errPause):
		return d.again()
	case err == nil:
		return catalog.Done(d.progress)
	case ctx.Err() != nil:
		return catalog.Fail(err)
	case catalog.IsFinal(err):
		return catalog.RefuseWith(d.progress, catalog.FailureOf(err))
	case call.Attempt < Retry.Attempts:
		_ = call.Save(ctx, d.progress) // the last that was saved will do
		return catalog.NotAttempted(err)
	case d.progress.Running != nil:
		return catalog.RefuseWith(d.progress, catalog.Failure(CodeKernelLost, "the kernel can't be reached, and the cell may still be running: %v", err))
	default:
		return catalog.RefuseWith(d.progress, catalog.FailureOf(err))
	}
}

// Resume records what a lost call had saved, and has Run go on from there. savesFirst is false for a run that began
// under a release which sent code without saving anything.
func Resume(call *catalog.Call, savesFirst bool) (catalog.Answer, error) {
	progress, err := catalog.StateOf[Progress](call)
	switch {
	case err != nil:
		return catalog.Fail(err)
	case progress.Owner == "" && !savesFirst:
		return catalog.Refuse(catalog.CodeMayHaveRun, "the worker was lost while the code was running, so it may or may not have finished")
	}
	return catalog.Again(progress, nil)
}

// Release stops a cell that the run has left running, and shuts a private kernel down. Its value is the [Progress]
// after that, or nil if no cell was running.
func (j Job) Release(ctx context.Context, call *catalog.Call) (stopped *Progress, err error) {
	progress, err := catalog.StepValue[Progress]{Step: j.Step}.Get(call)
	if err != nil {
		return nil, err
	}
	if progress.Owner != call.UID {
		progress = Progress{}
	}
	if progress.Running != nil && !progress.Stopped {
		d := &driver{Job: j, call: call, progress: progress}
		if err := d.stopUnattended(ctx); err != nil {
			call.Log.Warn("the kernel was not interrupted", "error", err)
		}
		stopped = &d.progress
	}
	if !j.Private {
		return stopped, nil
	}
	err = j.Platform.Jupyter.ShutDown(ctx, cmp.Or(progress.Kernel.ID, privateKernelID(call.Run)))
	if err != nil && call.Attempt >= Retry.Attempts {
		call.Log.Error("the run's kernel was not shut down", "error", err)
		return stopped, nil // The notebook is worth more than the news.
	}
	return stopped, catalog.Transient(err)
}

// Outcome is what the job has come to. stopped is the value of Release. It is nil if no code was sent.
func (j Job) Outcome(call *catalog.Call, stopped *Progress) (*Result, error) {
	progress, err := catalog.StepValue[Progress]{Step: j.Step}.Get(call)
	if stopped != nil {
		progress = *stopped
	}
	parts, partsErr := catalog.PartsOf[part](call, j.Step)
	if err := cmp.Or(err, partsErr); err != nil {
		return nil, err
	}
	return j.outcomeOf(call, progress, parts)
}

func (j Job) outcomeOf(call *catalog.Call, progress Progress, parts []part) (*Result, error) {
	var records []jupyter.Record
	for _, recorded := range parts {
		records = append(records, recorded.Cells...)
	}
	if records = append(records, progress.Recent...); progress.Running != nil {
		records = append(records, *progress.Running)
	}
	if len(records) == 0 && (!progress.Stopped || !j.isNotebook()) {
		return nil, nil
	}
	result, executions := &Result{Kernel: progress.Kernel}, jupyter.Executions(records)
	if !j.isNotebook() {
		result.Execution = executions[0]
		return result, nil
	}
	document, cells, err := j.document(call)
	if err != nil || len(cells) < len(records) {
		return nil, err
	}
	return result, result.fill(document, cells, executions)
}

// fill sums up a notebook whose first cells have come to the executions.
func (r *Result) fill(document jupyter.Notebook, cells []cell, executions []jupyter.Execution) (err error) {
	r.Cells, r.Outputs = len(executions), []jupyter.Output{}
	for i, execution := range executions {
		if err := document.Cells[cells[i].index].Show(execution); err != nil {
			return err
		}
		r.Truncated, r.Incomplete, r.Uninterrupted = r.Truncated || execution.Truncated, r.Incomplete || execution.Incomplete, execution.Uninterrupted
		if r.ExecutionCount = execution.ExecutionCount; r.FailedCell == 0 && cells[i].failed(execution) {
			r.Status, r.FailedCell = "error", i+1
			r.Outputs = slices.DeleteFunc(execution.Outputs, func(output jupyter.Output) bool { return output.Type != jupyter.Error })
		}
	}
	last := len(executions) - 1
	finished := len(executions) == len(cells) && (last < 0 || executions[last].Status != "")
	if r.Status == "" && (finished || last >= 0 && cells[last].exited(executions[last])) {
		r.Status = "ok"
	}
	r.Notebook, err = json.Marshal(document)
	return err
}

func (c cell) failed(execution jupyter.Execution) bool {
	status := execution.Status
	return status != "" && status != "ok" && (status != "error" || !c.mayRaise) && !c.exited(execution)
}

// exited reports whether the cell called sys.exit() or sys.exit(0), which ends a notebook early and well, as in papermill.
func (c cell) exited(execution jupyter.Execution) bool {
	if execution.Status != "error" || c.mayRaise {
		return false
	}
	for _, output := range slices.Backward(execution.Outputs) {
		if output.Type == jupyter.Error {
			return output.ErrorName == "SystemExit" && (output.ErrorValue == "" || output.ErrorValue == "0")
		}
	}
	return false
}
