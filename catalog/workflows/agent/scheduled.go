package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// ScheduledName is the name of the scheduled notebook run in the catalog.
const ScheduledName = "ScheduledNotebookRunWorkflow"

// CodeCellFailed fails a scheduled run in which a cell raised.
const CodeCellFailed = "CELL_FAILED"

const (
	// The scheduler's own default.
	defaultNotebookTimeout catalog.Seconds = 300
	// With its outputs, a notebook of this size is still a value that a step can answer with.
	maxNotebookBytes = catalog.MaxValueBytes / 2
)

// ScheduledArguments name one run of a schedule.
type ScheduledArguments struct {
	Compute
	RunUID      string          `json:"run_uid" jsonschema:"the scheduler's run, which takes the outcome"`
	ScheduleUID string          `json:"schedule_uid,omitempty"`
	NotebookUID string          `json:"notebook_uid"`
	Timeout     catalog.Seconds `json:"timeout,omitempty" jsonschema:"for the whole notebook; 300 seconds by default"`
}

func (a ScheduledArguments) timeout() catalog.Seconds {
	return cmp.Or(a.Timeout, defaultNotebookTimeout)
}

func (a ScheduledArguments) compute() (Compute, catalog.Seconds) {
	return a.Compute, lifeFor(a.timeout())
}

// ScheduledResult is the result of a scheduled run.
type ScheduledResult struct {
	RunUID string `json:"run_uid"`
	// Cells counts the code cells that were run.
	Cells     int  `json:"cells"`
	Truncated bool `json:"truncated"`
}

type executed struct {
	ScheduledResult
	Notebook json.RawMessage `json:"notebook"`
}

// stepRunNotebook is read by later steps.
var stepRunNotebook = catalog.StepValue[executed]{Step: "run_notebook"}

// Scheduled is the catalog entry of the scheduled notebook run.
func Scheduled(p *platform.Platform) *catalog.Entry {
	s := scheduledSteps{computeSteps[ScheduledArguments]{p}}
	return tasks.Track(p, catalog.Workflow[ScheduledArguments]{
		Name: ScheduledName, Queue: Queue, Heartbeat: time.Minute,
		Summary: "Runs a notebook on a new sandbox, at most once, and hands the outcome to the scheduler.",
		Ready:   s.ready,
		Steps: []catalog.Step[ScheduledArguments]{
			{Name: "mint_run_credential", Run: s.mint},
			{Name: "check_notebook", Run: s.checkNotebook, Internal: true},
			{Name: stepLaunchCompute.Step, Run: s.launch},
			{Name: stepRunNotebook.Step, Run: s.run, AtMostOnce: true, Retry: catalog.Retry{Attempts: 7}},
			{Name: "release_compute", Run: s.release, When: catalog.Always},
			{Name: "report_schedule_run", Run: s.report, When: catalog.Ending},
		},
	}, tasks.Options[ScheduledArguments]{Unlisted: true, Learn: learnSandbox, Access: func(args ScheduledArguments) (string, []platform.GrantDetail) {
		return "sandboxes:manage code:execute notebooks:read", []platform.GrantDetail{{Type: "notebook", Identifier: args.NotebookUID, Actions: []string{"read"}}}
	}})
}

type scheduledSteps struct {
	computeSteps[ScheduledArguments]
}

// checkNotebook keeps a notebook that cannot be read from costing a sandbox.
func (s scheduledSteps) checkNotebook(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	_, _, err := s.read(ctx, call, args)
	return catalog.Answer{}, err
}

// read returns the notebook with its old outputs cleared, and the cells that have code to run.
func (s scheduledSteps) read(ctx context.Context, call *catalog.Call, args ScheduledArguments) (jupyter.Notebook, []jupyter.Cell, error) {
	document, err := notebook.Read(ctx, s.p, s.p.As(args.Actor(call)), args.NotebookUID)
	if err != nil {
		return document, nil, err
	}
	var cells []jupyter.Cell
	for _, cell := range document.Cells {
		if !cell.IsCode() {
			continue
		}
		if err := cell.Show(jupyter.Execution{}); err != nil {
			return document, nil, err
		}
		if strings.TrimSpace(cell.Source()) != "" {
			cells = append(cells, cell)
		}
	}
	encoded, err := json.Marshal(document)
	if len(encoded) > maxNotebookBytes {
		err = catalog.Refusal(notebook.CodeBadNotebook, "notebook %s is %d bytes without its outputs, and the limit is %d", args.NotebookUID, len(encoded), maxNotebookBytes)
	}
	return document, cells, err
}

func (s scheduledSteps) run(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	runtimeName, err := stepLaunchCompute.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	document, cells, err := s.read(ctx, call, args)
	if err != nil {
		return catalog.NotAttempted(err)
	}
	runner := notebook.Runner{Platform: s.p, As: s.p.As(args.Actor(call)), Log: call.Log}
	kernel, err := runner.Pick(ctx, runtimeName)
	if err != nil {
		return catalog.NotAttempted(err)
	}
	sources := make([]string, len(cells))
	for i, cell := range cells {
		sources[i] = cell.Source()
	}
	executions, runErr := runner.Run(ctx, kernel, args.timeout().Duration(), sources)
	if runErr != nil && len(executions) == 0 {
		return catalog.NotAttempted(runErr)
	}

	outcome := executed{ScheduledResult: ScheduledResult{RunUID: args.RunUID, Cells: len(executions)}}
	for i, execution := range executions {
		if err := cells[i].Show(execution); err != nil {
			return catalog.Fail(err)
		}
		outcome.Truncated = outcome.Truncated || execution.Truncated
		if runErr == nil && execution.Status != "ok" {
			runErr = catalog.Refusal(CodeCellFailed, "code cell %d failed: %s", i+1, whatWasRaised(execution))
		}
	}
	if outcome.Notebook, err = json.Marshal(document); err != nil {
		return catalog.Fail(err)
	}
	if failure, ok := catalog.AsRefusal(runErr); ok {
		return catalog.RefuseWith(outcome, failure)
	}
	if runErr != nil {
		return catalog.Fail(runErr)
	}
	return stepRunNotebook.Done(outcome)
}

func whatWasRaised(execution jupyter.Execution) string {
	for _, output := range execution.Outputs {
		if output.Type == jupyter.Error {
			return rest.Cut(output.PlainText(), 2<<10)
		}
	}
	return execution.Status
}

// report never gives up: without the outcome, the scheduler's run stays open for ever.
func (s scheduledSteps) report(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	ran, err := stepRunNotebook.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	outcome := platform.ScheduleOutcome{Success: true, Result: fmt.Sprintf("Ran %d code cells.", ran.Cells), ExecutedNotebook: ran.Notebook}
	if failure := call.Outcome.Failure; failure != nil {
		outcome.Success, outcome.Result, outcome.Error = false, failure.Message, catalog.FailureText(failure)
	}
	// Not with the task's grant, which a long outage would outlast.
	owner := s.p.As(platform.Actor{RunUID: call.UID, UserUID: args.UserUID})
	if err := s.p.Scheduler.Report(ctx, owner, args.RunUID, outcome); err != nil {
		return catalog.Fail(catalog.Transient(err))
	}
	if !outcome.Success {
		return catalog.Done(nil)
	}
	return catalog.Result(ran.ScheduledResult)
}
