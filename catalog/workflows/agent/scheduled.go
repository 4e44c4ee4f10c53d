package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// ScheduledName is the name of the scheduled notebook run in the catalog.
const ScheduledName = "ScheduledNotebookRunWorkflow"

// CodeCellFailed fails a scheduled run in which a cell raised.
const CodeCellFailed = "CELL_FAILED"

// The scheduler's own default.
const defaultNotebookTimeout catalog.Seconds = 300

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
	Cells      int  `json:"cells"`
	Truncated  bool `json:"truncated"`
	Incomplete bool `json:"incomplete,omitempty"`
}

type executed struct {
	ScheduledResult
	Notebook json.RawMessage `json:"notebook"`
}

// stepRunNotebook is this if an earlier release recorded it, and otherwise a notebook.Progress.
var stepRunNotebook = catalog.StepValue[executed]{Step: "run_notebook"}

// Scheduled is the catalog entry of the scheduled notebook run.
func Scheduled(p *platform.Platform) *catalog.Entry {
	s := scheduledSteps{computeSteps[ScheduledArguments]{p}}
	return tasks.Track(p, catalog.Workflow[ScheduledArguments]{
		Name: ScheduledName, Queue: Queue, Heartbeat: time.Minute,
		Summary: "Runs a notebook on a new sandbox, each cell at most once, and hands the outcome to the scheduler.",
		Ready:   s.ready,
		Steps: []catalog.Step[ScheduledArguments]{
			{Name: "mint_run_credential", Run: s.mint},
			{Name: "check_notebook", Run: s.checkNotebook, Internal: true},
			{Name: stepLaunchCompute.Step, Run: s.launch},
			{Name: stepRunNotebook.Step, Run: s.run, AtMostOnce: true, Resume: s.resume, Retry: notebook.Retry},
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
	_, err := s.job(call, args).Fetch(ctx, args.NotebookUID)
	return catalog.Answer{}, err
}

func (s scheduledSteps) launch(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	answer, err := s.computeSteps.launch(ctx, call, args)
	if name, ready := answer.Value.(string); ready {
		return stepLaunchCompute.Done(launched{RuntimeName: name})
	}
	return answer, err
}

func (s scheduledSteps) job(call *catalog.Call, args ScheduledArguments) notebook.Job {
	return notebook.Job{
		Runner: notebook.Runner{Platform: s.p, As: s.p.As(args.Actor(call))}, Step: stepRunNotebook.Step,
		Kernel: notebook.Kernel{RuntimeName: launchedBy(call).RuntimeName}, NotebookUID: args.NotebookUID, Timeout: args.timeout().Duration(),
	}
}

func (s scheduledSteps) run(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	job := s.job(call, args)
	answer, err := job.Run(ctx, call)
	if err != nil || answer.Again || answer.Failure != nil {
		return answer, err
	}
	result, err := job.Outcome(call, new(answer.Value.(notebook.Progress)))
	if err == nil && result.Failure() != "" {
		answer.Failure = catalog.Failure(CodeCellFailed, "%s", result.Failure())
	}
	return answer, err
}

func (s scheduledSteps) resume(_ context.Context, call *catalog.Call, _ ScheduledArguments) (catalog.Answer, error) {
	return notebook.Resume(call, !launchedBy(call).bareName)
}

// ran is the notebook as far as it was run.
func (s scheduledSteps) ran(call *catalog.Call, args ScheduledArguments) (executed, error) {
	if earlier, err := stepRunNotebook.Get(call); err != nil || earlier.Notebook != nil {
		return earlier, err
	}
	result, err := s.job(call, args).Outcome(call, nil)
	if err != nil || result == nil {
		return executed{}, err
	}
	return executed{ScheduledResult{RunUID: args.RunUID, Cells: result.Cells, Truncated: result.Truncated, Incomplete: result.Incomplete}, result.Notebook}, nil
}

// report never gives up: without the outcome, the scheduler's run stays open for ever.
func (s scheduledSteps) report(ctx context.Context, call *catalog.Call, args ScheduledArguments) (catalog.Answer, error) {
	ran, err := s.ran(call, args)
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
