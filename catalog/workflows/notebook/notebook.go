// Package notebook is NotebookRunWorkflow, which runs a cell on its session's sandbox and writes the outputs back.
package notebook

import (
	"cmp"
	"context"
	"errors"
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

// DefaultTimeout bounds a cell whose run gives no timeout.
const DefaultTimeout catalog.Seconds = 60 * 60

// Arguments are the code, where it runs, and where its outputs go.
type Arguments struct {
	tasks.Owner
	Code        string          `json:"code" catalog:"verbatim"`
	RuntimeName string          `json:"runtime_name,omitempty" alias:"pod_name" jsonschema:"the session's runtime; required, unless sandbox_uid is given"`
	SandboxUID  string          `json:"sandbox_uid,omitempty"`
	NotebookUID string          `json:"notebook_uid,omitempty" jsonschema:"with cell_id, where the outputs are written"`
	CellID      string          `json:"cell_id,omitempty"`
	Timeout     catalog.Seconds `json:"timeout,omitempty" jsonschema:"one hour by default"`
}

// Result is the run's result. A cell that raises is a run that completed, with Status error.
type Result struct {
	Kernel
	jupyter.Execution
	// Written says that the outputs are in the notebook; Detail says why they are not.
	Written bool   `json:"written"`
	Detail  string `json:"detail,omitempty"`
}

// The steps whose values later steps read.
var (
	stepResolve     = catalog.StepValue[Kernel]{Step: "resolve_session_sandbox"}
	stepAwaitKernel = catalog.StepValue[time.Duration]{Step: "await_kernel"}
	stepExecute     = catalog.StepValue[Result]{Step: "execute"}
)

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	s := steps{p}
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: 30 * time.Second,
		Summary: "Runs a cell on the session's sandbox, at most once, and writes its outputs back.",
		Ready:   s.ready,
		Steps: []catalog.Step[Arguments]{
			{Name: stepResolve.Step, Run: s.resolve, Retry: catalog.Retry{Attempts: 7}},
			{Name: stepAwaitKernel.Step, Run: s.awaitKernel, Internal: true},
			{Name: stepExecute.Step, Run: s.execute, AtMostOnce: true, Resume: s.stopLostCell},
			{Name: "write_outputs", Run: s.writeOutputs, AtMostOnce: true, Resume: s.verifyOutputs},
		},
	}, tasks.Options[Arguments]{Access: access, Render: render})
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
	if s.p.Jupyter.Configured() {
		return nil
	}
	if err := s.p.Runtimes.Require("finding the session's sandbox (on a laptop, use dev --jupyter-url)"); err != nil {
		return err
	}
	if args.RuntimeName == "" && args.SandboxUID == "" {
		return catalog.BadField("runtime_name", "is required, unless sandbox_uid is given")
	}
	return nil
}

func (s steps) runner(call *catalog.Call, args Arguments) Runner {
	return Runner{Platform: s.p, As: s.p.As(args.Actor(call)), Log: call.Log}
}

func (s steps) resolve(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	runner, name := s.runner(call, args), args.RuntimeName
	switch {
	case s.p.Jupyter.Configured():
		name = ""
	case name == "":
		// Routes take a name, which is the uid behind a prefix that says who launched it.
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
		name = runtime.Name
	}
	kernel, err := runner.Pick(ctx, name)
	if err != nil {
		return catalog.Fail(err)
	}
	return stepResolve.Done(kernel)
}

// awaitKernel waits out others' cells where a lost worker costs nothing: lost in execute, it would have
// the kernel interrupted, and theirs with it. Its value is how long that took.
func (s steps) awaitKernel(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	began := time.Now()
	kernel, err := stepResolve.Get(call)
	if err == nil {
		_, err = s.runner(call, args).Run(ctx, kernel, cmp.Or(args.Timeout, DefaultTimeout).Duration(), nil)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return stepAwaitKernel.Done(time.Since(began))
}

func (s steps) execute(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	kernel, err := stepResolve.Get(call)
	waited, waitedErr := stepAwaitKernel.Get(call)
	if err := cmp.Or(err, waitedErr); err != nil {
		return catalog.Fail(err)
	}
	executions, err := s.runner(call, args).Run(ctx, kernel, cmp.Or(args.Timeout, DefaultTimeout).Duration()-waited, []string{args.Code})
	if len(executions) == 0 {
		return catalog.NotAttempted(err)
	}
	result := Result{Kernel: kernel, Execution: executions[0]}
	if failure, ok := catalog.AsRefusal(err); ok && failure.Code != sandbox.CodeLost {
		return catalog.RefuseWith(result, failure)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return stepExecute.Done(result)
}

// stopLostCell interrupts a cell whose worker was lost: nobody is collecting its outputs any more.
func (s steps) stopLostCell(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	kernel, err := stepResolve.Get(call)
	if err == nil {
		err = s.runner(call, args).Interrupt(ctx, kernel)
	}
	const what = "the worker was lost while the code was running, so it may or may not have finished"
	if err != nil {
		return catalog.Refuse(catalog.CodeMayHaveRun, "%s; its kernel could not be interrupted: %v", what, err)
	}
	return catalog.Refuse(catalog.CodeMayHaveRun, "%s; its kernel was interrupted", what)
}
