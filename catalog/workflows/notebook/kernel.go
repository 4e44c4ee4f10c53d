package notebook

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Codes of a run whose code did not finish.
const (
	CodeKernelLost = "KERNEL_LOST"
	CodeNoIngress  = "SANDBOX_NOT_READY"
)

// An interrupt is best effort, and a cancel waits for it.
const interruptTimeout = 2 * time.Second

// Kernel is where code runs. It holds no token, so it can be stored.
type Kernel struct {
	// RuntimeName is empty for the Jupyter server that the settings name.
	RuntimeName string `json:"runtime_name,omitempty"`
	ID          string `json:"kernel_id"`
}

// Runner runs code on a runtime's kernel, as one actor.
type Runner struct {
	Platform *platform.Platform
	As       rest.Auth
	Log      *slog.Logger
}

// Pick chooses the kernel of a runtime.
func (r Runner) Pick(ctx context.Context, runtimeName string) (Kernel, error) {
	server, err := r.server(ctx, runtimeName)
	if err != nil {
		return Kernel{}, err
	}
	id, err := server.PickKernel(ctx)
	if rest.IsNotFound(err) {
		err = catalog.Transient(err) // the ingress has no route to a new pod yet
	}
	return Kernel{RuntimeName: runtimeName, ID: id}, err
}

// server asks Runtimes each time, because the runtime's token is never kept.
func (r Runner) server(ctx context.Context, runtimeName string) (jupyter.Server, error) {
	if runtimeName == "" {
		return r.Platform.Jupyter, nil
	}
	runtime, err := r.Platform.Runtimes.Get(ctx, r.As, runtimeName)
	switch {
	case errors.Is(err, platform.ErrNoRuntime):
		return jupyter.Server{}, lost(runtimeName)
	case err == nil && runtime.Ingress == "":
		err = catalog.Transient(catalog.Refusal(CodeNoIngress, "runtime %s has no Jupyter server to run code on", runtimeName))
	}
	return jupyter.NewServer(r.Platform.HTTP, runtime.Ingress, runtime.Token), err
}

func lost(runtimeName string) error {
	return catalog.Refusal(sandbox.CodeLost, "runtime %s is gone", runtimeName)
}

// Interrupt stops whatever the kernel is computing, if it can be reached.
func (r Runner) Interrupt(ctx context.Context, kernel Kernel) error {
	server, err := r.server(ctx, kernel.RuntimeName)
	if err != nil {
		return err
	}
	return server.Interrupt(ctx, kernel.ID)
}

// Run executes cells in order, up to the first that raises, and returns an execution for each one that was sent.
// So with an error and no executions, nothing ran. An error that ended a cell is a catalog.Refusal.
func (r Runner) Run(ctx context.Context, kernel Kernel, timeout time.Duration, cells []string) ([]jupyter.Execution, error) {
	server, err := r.server(ctx, kernel.RuntimeName)
	if err != nil {
		return nil, err
	}
	watched, stop := r.watch(ctx, server, kernel, timeout)
	defer stop()
	session, err := server.Connect(watched, kernel.ID)
	if err != nil {
		return nil, r.explain(ctx, watched, kernel, err)
	}

	var executions []jupyter.Execution
	for _, code := range cells {
		var execution jupyter.Execution
		execution, err = session.Execute(watched, code)
		if executions = append(executions, execution); err != nil || execution.Status != "ok" {
			break
		}
	}
	r.leave(ctx, session)
	return executions, r.explain(ctx, watched, kernel, err)
}

// leave interrupts an unfinished cell, unless only this worker is going: the run's next owner then decides.
func (r Runner) leave(ctx context.Context, session *jupyter.Session) {
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), durabletype.ErrCancelled) {
		session.Close()
		return
	}
	abandon := func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), interruptTimeout)
		defer stop()
		if err := session.Abandon(ctx); err != nil {
			r.Log.Warn("the kernel was not interrupted", "error", err)
		}
	}
	if ctx.Err() != nil {
		abandon()
		return
	}
	go abandon() // a sandbox that is gone will not answer, and the run does not wait to find that out
}

// watch ends the returned context with a failure when time is up, or the sandbox or the kernel is gone.
func (r Runner) watch(ctx context.Context, server jupyter.Server, kernel Kernel, timeout time.Duration) (context.Context, func()) {
	ctx, fail := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { fail(catalog.Refusal(catalog.CodeTimeout, "the code did not finish within %s", timeout)) })
	var watchers sync.WaitGroup
	// Each has its own goroutine, since a question to a dead pod hangs.
	eachTick := func(check func() error) {
		watchers.Go(func() {
			for rest.Sleep(ctx, r.Platform.Settings.Tick) == nil {
				if err := check(); err != nil {
					fail(err)
				}
			}
		})
	}
	eachTick(func() error { return r.checkSandbox(ctx, kernel) })
	eachTick(func() error {
		if server.KernelGone(ctx, kernel.ID) {
			return jupyter.ErrKernelLost
		}
		return nil
	})
	return ctx, func() {
		timer.Stop()
		fail(nil)
		watchers.Wait()
	}
}

// checkSandbox fails only when Runtimes says that the runtime is gone, and not when it cannot be asked.
func (r Runner) checkSandbox(ctx context.Context, kernel Kernel) error {
	if kernel.RuntimeName == "" {
		return nil
	}
	if _, err := r.Platform.Runtimes.Get(ctx, r.As, kernel.RuntimeName); errors.Is(err, platform.ErrNoRuntime) {
		return lost(kernel.RuntimeName)
	}
	return nil
}

// explain asks after the sandbox once more before anything is believed, success included.
func (r Runner) explain(ctx, watched context.Context, kernel Kernel, err error) error {
	if err != nil && watched.Err() != nil {
		err = context.Cause(watched)
	}
	if ctx.Err() != nil || catalog.IsFinal(err) {
		return err
	}
	gone := r.checkSandbox(ctx, kernel)
	if !errors.Is(err, jupyter.ErrKernelLost) {
		return cmp.Or(gone, err)
	}
	// A pod that is being deleted drops its sockets a moment before Runtimes stops listing it.
	if gone == nil && kernel.RuntimeName != "" && rest.Sleep(ctx, r.Platform.Settings.Tick) == nil {
		gone = r.checkSandbox(ctx, kernel)
	}
	return cmp.Or(gone, catalog.Refusal(CodeKernelLost, "%v", err))
}
