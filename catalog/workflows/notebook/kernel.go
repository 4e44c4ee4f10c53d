package notebook

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
)

// Codes of a run whose code did not finish.
const (
	CodeKernelLost     = "KERNEL_LOST"
	CodeKernelNotFound = "KERNEL_NOT_FOUND"
	CodeNoIngress      = "SANDBOX_NOT_READY"
)

// Kernel is where code runs. It holds no token, so it can be stored.
type Kernel struct {
	// RuntimeName is empty for the Jupyter server that the settings name.
	RuntimeName string `json:"runtime_name,omitempty"`
	ID          string `json:"kernel_id"`
}

// Runner reaches a runtime's kernels, as one actor.
type Runner struct {
	Platform *platform.Platform
	As       rest.Auth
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

// findKernel returns the kernel that was asked for, or else the session's, which is empty if there is none yet.
func findKernel(ctx context.Context, server jupyter.Server, wanted string) (string, error) {
	id, err := server.SessionKernel(ctx)
	if rest.IsNotFound(err) {
		err = catalog.Transient(err) // the ingress has no route to a new pod yet
	}
	if err != nil || wanted == "" {
		return id, err
	}
	if _, err = server.Kernel(ctx, wanted); rest.IsNotFound(err) {
		err = catalog.Refusal(CodeKernelNotFound, "the Jupyter server has no kernel with the id %q", wanted)
	}
	return wanted, err
}

// privateKernelID is known before the kernel is started, so that it is shut down even if its start is never recorded.
func privateKernelID(run catalog.Run) string {
	return jupyter.PrivateKernelID(run.UID + run.StartedAt.UTC().Format(time.RFC3339))
}

func startPrivateKernel(ctx context.Context, server jupyter.Server, run catalog.Run, name string) (string, error) {
	names, err := server.KernelNames(ctx)
	if name = strings.ToLower(strings.TrimSpace(name)); err != nil {
		return "", err
	} else if name != "" && !slices.Contains(names, name) {
		return "", catalog.Refusal(CodeKernelNotFound, "the Jupyter server has no kernel named %q; set kernel_name (--kernel) to one of %q", name, names)
	}
	// A start that a cancel cut short could go on in the server, and outlast the shutdown.
	return server.StartKernel(context.WithoutCancel(ctx), name, privateKernelID(run))
}

// watch calls fail when the sandbox or the kernel is gone, until ctx ends. wait returns once it has stopped.
func (r Runner) watch(ctx context.Context, server jupyter.Server, kernel Kernel, fail func(error)) (wait func()) {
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
	return watchers.Wait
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
func (r Runner) explain(ctx context.Context, kernel Kernel, err error) error {
	if ctx.Err() != nil || catalog.IsFinal(err) {
		return err
	}
	gone := r.checkSandbox(ctx, kernel)
	if errors.Is(err, jupyter.ErrOutcomeUnknown) {
		return cmp.Or(gone, catalog.Refusal(catalog.CodeMayHaveRun, "nobody was listening for a while, and %v", err))
	}
	if !errors.Is(err, jupyter.ErrKernelLost) {
		return cmp.Or(gone, err)
	}
	// A pod that is being deleted drops its sockets a moment before Runtimes stops listing it.
	if gone == nil && kernel.RuntimeName != "" && rest.Sleep(ctx, r.Platform.Settings.Tick) == nil {
		gone = r.checkSandbox(ctx, kernel)
	}
	return cmp.Or(gone, catalog.Refusal(CodeKernelLost, "%v", err))
}
