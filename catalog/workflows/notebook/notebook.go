// Package notebook is NotebookRunWorkflow, which runs a cell or a whole notebook on a kernel. A cell outlives its worker.
package notebook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// The workflow's name and queue.
const (
	Name  = "NotebookRunWorkflow"
	Queue = "notebook"
)

// Result is the run's result. A cell that raises is a run that completed, with Status error.
type Result struct {
	Kernel
	// For a notebook, Execution sums up its cells, and its outputs are only the exception of FailedCell.
	jupyter.Execution
	// Notebook is the executed notebook. Cells counts those that were run, and FailedCell, from 1, is the first of them that failed.
	Notebook   json.RawMessage `json:"notebook,omitempty"`
	Cells      int             `json:"cells,omitempty"`
	FailedCell int             `json:"failed_cell,omitempty"`
	// Written says that the outputs are in Spacer; Detail says why they are not.
	Written bool   `json:"written"`
	Detail  string `json:"detail,omitempty"`
}

// The steps whose values later steps read.
var (
	stepResolve = catalog.StepValue[Kernel]{Step: "resolve_session_sandbox"}
	// stepAwaitKernel is a [turn], or a number if an earlier release recorded it.
	stepAwaitKernel = catalog.StepValue[json.RawMessage]{Step: "await_kernel"}
	// stepExecute is this for a cell that ended, and otherwise a [Progress].
	stepExecute = catalog.StepValue[Result]{Step: "execute"}
	stepRelease = catalog.StepValue[*Progress]{Step: "release_kernel"}
)

const stepWrite = "write_outputs"

type turn struct {
	// Owner is the uid of the run that the deadline is for. A fork's time begins anew.
	Owner    string    `json:"owner"`
	Deadline time.Time `json:"deadline"`
}

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	s := steps{p}
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: 30 * time.Second,
		Summary: "Runs a cell or a notebook on the session's sandbox, each cell at most once, and writes the outputs back.",
		Ready:   s.ready, Line: s.line,
		Steps: []catalog.Step[Arguments]{
			{Name: stepResolve.Step, Run: s.resolve, Retry: catalog.Retry{Attempts: 7}},
			{Name: stepAwaitKernel.Step, Run: s.awaitKernel, Internal: true},
			{Name: stepExecute.Step, Run: s.execute, AtMostOnce: true, Resume: s.resume, Retry: Retry},
			{Name: stepRelease.Step, Run: s.release, When: catalog.Always, Internal: true, AfterTermination: true, Retry: Retry},
			{Name: stepWrite, Run: s.writeOutputs, AtMostOnce: true, Resume: s.verifyOutputs},
			{Name: "keep_outputs", Run: s.keepOutputs, When: catalog.OnFailure, Internal: true},
		},
	}, tasks.Options[Arguments]{Access: access, Render: s.render})
}

func access(args Arguments) (string, []platform.GrantDetail) {
	scopes := "code:execute"
	details := []platform.GrantDetail{{Type: "sandbox", Identifier: cmp.Or(args.RuntimeName, args.SandboxUID), Actions: []string{"execute"}}}
	if args.NotebookUID != "" {
		scopes += " notebooks:read notebooks:write"
		details = append(details, platform.GrantDetail{Type: "notebook", Identifier: args.NotebookUID, Actions: []string{"read", "write"}})
	}
	return scopes, details
}

type steps struct{ p *platform.Platform }

func (s steps) ready(args Arguments) error {
	if args.isNotebook() && args.NotebookUID != "" {
		if err := s.p.Spacer.Require("reading the notebook"); err != nil {
			return err
		}
	}
	if s.p.Jupyter.Configured() {
		return nil
	}
	if err := s.p.Runtimes.Require("finding the session's sandbox (on a laptop, use dev --jupyter-url)"); err != nil {
		return err
	}
	switch {
	case args.RuntimeName == "" && args.SandboxUID == "":
		return catalog.BadField("runtime_name", "is required, unless sandbox_uid is given")
	case args.KernelName != "":
		return catalog.BadField("kernel_name", "is for a plain Jupyter server; on a sandbox, give a kernel_id")
	default:
		return nil
	}
}

// private reports whether the run has a kernel to itself.
func (s steps) private(args Arguments) bool {
	return s.p.Jupyter.Configured() && args.isNotebook() && args.KernelID == ""
}

// A runtime's name is its sandbox's uid, a ULID, behind a prefix that says who launched it.
var namePrefix = regexp.MustCompile(`^.*-([0-9a-z]{26})$`)

// line is the same for the runs of one kernel, as far as their arguments tell.
func (s steps) line(args Arguments) string {
	switch {
	case s.private(args):
		return ""
	case s.p.Jupyter.Configured():
		return catalog.TurnKey("kernel", args.KernelID)
	default:
		session := namePrefix.ReplaceAllString(strings.ToLower(cmp.Or(args.RuntimeName, args.SandboxUID)), "$1")
		return catalog.TurnKey("kernel", session+"/"+args.KernelID)
	}
}

func (s steps) runner(call *catalog.Call, args Arguments) Runner {
	return Runner{Platform: s.p, As: s.p.As(args.Actor(call))}
}

func (s steps) resolve(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	runner, kernel := s.runner(call, args), Kernel{RuntimeName: args.RuntimeName}
	switch {
	case s.private(args):
		return stepResolve.Done(Kernel{})
	case s.p.Jupyter.Configured():
		kernel.RuntimeName = ""
	case kernel.RuntimeName == "":
		runtime, err := s.p.Runtimes.Find(ctx, runner.As, func(runtime platform.Runtime) bool {
			return strings.EqualFold(runtime.UID, args.SandboxUID) ||
				strings.HasSuffix(strings.ToLower("-"+runtime.Name), strings.ToLower("-"+args.SandboxUID))
		})
		if errors.Is(err, platform.ErrNoRuntime) {
			return catalog.Refuse(sandbox.CodeLost, "Runtimes lists no sandbox %s", args.SandboxUID)
		}
		if err != nil {
			return catalog.Fail(err)
		}
		kernel.RuntimeName = runtime.Name
	}
	server, err := runner.server(ctx, kernel.RuntimeName)
	if err == nil {
		// If there is none, it is started in the run's turn, so that runs which come together don't start one each.
		kernel.ID, err = findKernel(ctx, server, args.KernelID)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return stepResolve.Done(kernel)
}

// awaitKernel begins the run's time, and has it wait for the runs that were accepted before it.
func (s steps) awaitKernel(_ context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	timeout := args.timeout().Duration()
	value := turn{Owner: call.UID, Deadline: time.Now().Add(timeout)}
	if call.Line() == "" {
		return catalog.Done(value)
	}
	return catalog.DoneThenWait(value, catalog.Turn{
		Key: call.Line(), Through: stepWrite, Until: value.Deadline,
		Late: fmt.Sprintf("the kernel was busy with earlier runs for all of %s, so the code was not sent", timeout),
	})
}

// turnOf is zero for a run that an earlier release began.
func turnOf(call *catalog.Call) (value turn) {
	raw, _ := stepAwaitKernel.Get(call) // any JSON fits
	_ = json.Unmarshal(raw, &value)
	return value
}

func (s steps) job(call *catalog.Call, args Arguments) Job {
	kernel, _ := stepResolve.Get(call) // only a Kernel is ever stored there
	job := Job{
		Runner: s.runner(call, args), Step: stepExecute.Step, Kernel: kernel, Private: s.private(args), KernelName: args.KernelName,
		Timeout: args.timeout().Duration(),
	}
	if waited := turnOf(call); waited.Owner == call.UID {
		job.Deadline = waited.Deadline
	}
	if args.isNotebook() {
		job.Document, job.NotebookUID, job.Parameters, job.AllowErrors = args.Notebook, args.NotebookUID, args.Parameters, args.AllowErrors
	} else {
		job.Code = *args.Code
	}
	return job
}

func (s steps) execute(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	job := s.job(call, args)
	answer, err := job.Run(ctx, call)
	progress, ok := answer.Value.(Progress)
	if !ok || answer.Again || args.isNotebook() {
		return answer, err
	}
	parts, err := catalog.PartsOf[part](call, job.Step)
	if err == nil {
		answer.Value, err = job.outcomeOf(call, progress, parts)
	}
	return answer, err
}

func (s steps) resume(_ context.Context, call *catalog.Call, _ Arguments) (catalog.Answer, error) {
	return Resume(call, turnOf(call).Owner != "")
}

// release also has the run wait for others that are writing to its notebook.
func (s steps) release(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	stopped, err := s.job(call, args).Release(ctx, call)
	switch {
	case err != nil:
		return catalog.Fail(err)
	case s.whyUnwritten(args) != "" || turnOf(call).Owner == "":
		return stepRelease.Done(stopped)
	default:
		return catalog.DoneThenWait(stopped, catalog.Turn{Key: catalog.TurnKey("notebook", args.NotebookUID), Through: stepWrite})
	}
}

// outcome is nil if no code was sent.
func (s steps) outcome(call *catalog.Call, args Arguments) (*Result, error) {
	if ended, err := stepExecute.Get(call); err == nil && ended.Outputs != nil {
		return &ended, nil
	}
	stopped, err := stepRelease.Get(call)
	if err != nil {
		return nil, err
	}
	return s.job(call, args).Outcome(call, stopped)
}

// keepOutputs shows what a run that failed or was cancelled had put out.
func (s steps) keepOutputs(_ context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	result, err := s.outcome(call, args)
	if err != nil || result == nil {
		return catalog.Answer{}, err
	}
	return catalog.Partial(result)
}
