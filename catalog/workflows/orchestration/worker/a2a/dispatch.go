package a2a

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// missedPolls is how many questions in a row a worker may leave unanswered before Reattach gives up.
const missedPolls = 5

// Dispatch sends the objective as a message and follows the task that it becomes.
func (a *Adapter) Dispatch(ctx context.Context, delegation worker.Delegation, observer worker.Observer) (worker.Ending, error) {
	a.link.Conceal(delegation.Credential)
	task := &task{adapter: a, observer: observer}
	response, err := a.open(ctx, a.rpc.address, a.delegate(delegation))
	if err != nil {
		return task.broken(ctx, err)
	}
	defer response.Body.Close()
	for content, err := range a.answers(response) {
		var update object
		if err == nil {
			update, err = readAnswer(content)
		}
		if err != nil {
			return task.broken(ctx, err)
		}
		if ending, err := task.see(ctx, update); ending.Move != "" || err != nil {
			return ending, err
		}
	}
	if task.handle.TaskID == "" {
		return task.broken(ctx, io.ErrUnexpectedEOF)
	}
	// A worker ends the stream of a task that needs input, and one that doesn't stream answers at once.
	return task.poll(ctx)
}

func (a *Adapter) delegate(delegation worker.Delegation) rest.Request {
	text := execution.Data{"text": delegation.Prompt()}
	message := execution.Data{
		"role":      a.dialect.role,
		"messageId": uuid.NewSHA1(uuid.NameSpaceOID, []byte(delegation.Attempt.ID)).String(),
		"contextId": delegation.Execution.RootID,
		"parts":     []execution.Data{text},
		"metadata":  delegation.Metadata(a.capabilities.Extended()),
	}
	if a.dialect.tagged {
		text["kind"], message["kind"] = "text", "message"
	}
	method, params := a.dialect.stream, execution.Data{"message": message}
	header := http.Header{"Accept": {"text/event-stream, application/json"}}
	if !a.streams {
		// Without this the task's id would come only with its ending, too late to cancel or re-attach.
		method, params["configuration"] = a.dialect.send, execution.Data{"blocking": false}
		if a.dialect == v1 {
			params["configuration"] = execution.Data{"returnImmediately": true}
		}
	}
	return rest.Request{Method: http.MethodPost, Header: header, JSON: a.request(method, params)}
}

// broken says what a failed request or stream comes to.
func (t *task) broken(ctx context.Context, cause error) (worker.Ending, error) {
	switch {
	case errors.Is(cause, errTooLarge):
		return t.tooLarge(ctx), nil
	case t.handle.TaskID == "" && isRefusal(cause):
		return worker.Failure(fault(execution.WorkerRejected, "The worker refused the message: %v.", cause)), nil
	}
	return worker.Ending{}, worker.Unreachable(execution.A2A, cause)
}

// isRefusal reports whether the worker found fault with the request, so that another would fare no better.
func isRefusal(err error) bool {
	const invalidRequest, unsupportedOperation, contentTypeNotSupported, extensionRequired = -32600, -32004, -32005, -32008
	switch rest.StatusOf(err) {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return hasCode(err, invalidRequest, worker.InvalidParams, unsupportedOperation, contentTypeNotSupported, extensionRequired)
}

// Reattach polls a task until it ends.
func (a *Adapter) Reattach(ctx context.Context, handle worker.Handle, observer worker.Observer) (worker.Ending, error) {
	if handle.TaskID == "" {
		return worker.Ending{}, fault(execution.NotFound, "No task id was recorded, so the delivery is unknown.").Transient()
	}
	return (&task{adapter: a, observer: observer, handle: handle}).poll(ctx)
}

func (t *task) poll(ctx context.Context) (worker.Ending, error) {
	a := t.adapter
	for missed := 0; ; {
		snapshot, err := a.callTask(ctx, a.dialect.get, t.handle.TaskID)
		switch {
		case err == nil:
			missed, t.snapshot = 0, &snapshot
			if ending, err := t.see(ctx, snapshot); ending.Move != "" || err != nil {
				return ending, err
			}
		case hasCode(err, taskNotFound), rest.IsNotFound(err):
			return worker.Ending{}, fault(execution.NotFound, "The worker no longer knows task %s.", t.handle.TaskID).Transient()
		default:
			if missed++; missed == missedPolls || errors.Is(err, errTooLarge) {
				return t.broken(ctx, err)
			}
		}
		if err := rest.Sleep(ctx, a.link.Poll); err != nil {
			return worker.Ending{}, err
		}
	}
}
