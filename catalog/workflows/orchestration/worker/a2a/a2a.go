// Package a2a delegates work over the Agent2Agent protocol's JSON-RPC binding.
//
// It speaks version 0.3, version 1.0, and the mixture of the two that
// Datalayer's workers serve, which neither public Go SDK can read.
package a2a

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// AgentsPath is where a Datalayer runtime serves its A2A agents, each under its id.
const AgentsPath = "/api/v1/a2a/agents/"

const terminatePath = "/api/v1/a2a/terminate"

// A2A's error codes.
const (
	taskNotFound        = -32001
	taskNotCancelable   = -32002
	versionNotSupported = -32009
)

// Adapter implements worker.Adapter.
type Adapter struct {
	link *worker.Link

	// Meet sets the rest.
	rpc          place
	dialect      dialect
	streams      bool
	routes       map[worker.Operation]*url.URL
	capabilities worker.Capabilities
}

// New returns an adapter for the worker at the link's endpoint.
func New(link *worker.Link) *Adapter { return &Adapter{link: link} }

func (a *Adapter) onDatalayer() bool { return strings.Contains(a.link.Endpoint.Path, AgentsPath) }

// Meet reads the agent card, if there is one, and works out where the worker listens and its dialect.
func (a *Adapter) Meet(ctx context.Context) (worker.Capabilities, error) {
	card, err := a.findCard(ctx)
	if err != nil {
		return worker.Capabilities{}, worker.Unreachable(execution.A2A, err)
	}

	extended := false
	lacks := map[worker.Operation]string{worker.Steer: "A2A can't add instructions to a running task"}
	a.routes = map[worker.Operation]*url.URL{}
	for _, extension := range card.Capabilities.Extensions {
		if extension.URI != worker.ExtensionURI {
			continue
		}
		extended = true
		for _, operation := range []worker.Operation{worker.Steer, worker.Pause} {
			lacks[operation] = "its agent card names no route for that on its own origin"
			if route := a.route(extension.Params[string(operation)]); route != nil {
				a.routes[operation] = route
				delete(lacks, operation)
			}
		}
	}
	a.capabilities = worker.Describe(execution.A2A, extended, lacks, "No lease: a task whose stream is lost is followed by polling.")

	a.rpc, a.dialect, a.streams = place{address: a.link.Endpoint.JoinPath("/")}, hybrid, true
	if !a.onDatalayer() {
		a.streams = extended || !card.found || card.Capabilities.Streaming
		a.probe(ctx, card)
	}
	return a.capabilities, nil
}

func hasCode(err error, codes ...int) bool {
	refusal, ok := errors.AsType[*worker.RPCError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// route resolves a path from the card against the endpoint's origin. Anything but a path gives nil.
func (a *Adapter) route(param any) *url.URL {
	path, _ := param.(string)
	reference, err := url.Parse(path)
	if err != nil || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") {
		return nil
	}
	return a.link.Endpoint.ResolveReference(reference)
}

// Steer posts instructions to the extension's route.
func (a *Adapter) Steer(ctx context.Context, handle worker.Handle, instructions string) error {
	return a.command(ctx, worker.Steer, map[string]string{"task_id": handle.TaskID, "instructions": instructions})
}

// Pause asks the worker, on the extension's route, to stop at a checkpoint.
func (a *Adapter) Pause(ctx context.Context, handle worker.Handle) error {
	return a.command(ctx, worker.Pause, map[string]string{"task_id": handle.TaskID})
}

func (a *Adapter) command(ctx context.Context, operation worker.Operation, body map[string]string) error {
	if refusal := a.capabilities.Refusal(operation); refusal != nil {
		return refusal
	}
	return a.post(ctx, a.routes[operation], body)
}

// post calls one of Datalayer's own routes, which answer {success, message}.
func (a *Adapter) post(ctx context.Context, route *url.URL, body map[string]string) error {
	content, err := a.fetch(ctx, http.MethodPost, route, body)
	if err != nil {
		return worker.Unreachable(execution.A2A, err)
	}
	var answer struct {
		Success bool   `json:"success"`
		Message string `json:"message"`
	}
	if err := json.Unmarshal(content, &answer); err != nil || !answer.Success {
		return fault(execution.WorkerRejected, "The worker declined: %s", worker.Summary(answer.Message))
	}
	return nil
}

// Cancel stops a task. One that has already ended counts as stopped.
func (a *Adapter) Cancel(ctx context.Context, handle worker.Handle) error {
	terminated := false
	if base, _, ours := strings.Cut(a.link.Endpoint.Path, AgentsPath); ours {
		// On Datalayer's workers tasks/cancel marks the task, and only this route interrupts the model.
		route := a.link.Endpoint.ResolveReference(&url.URL{Path: base + terminatePath})
		terminated = a.post(ctx, route, map[string]string{"task_id": handle.TaskID}) == nil
	}
	_, err := a.callTask(ctx, a.dialect.cancel, handle.TaskID)
	if err == nil || terminated || hasCode(err, taskNotFound, taskNotCancelable) {
		return nil
	}
	return worker.Unreachable(execution.A2A, err)
}

func fault(code execution.Code, format string, args ...any) *execution.Error {
	return execution.Errorf(code, format, args...).From(worker.Source(execution.A2A))
}
