// Package acp delegates work over the Agent Client Protocol, version 1, on a WebSocket.
//
// It frames JSON-RPC itself. The public Go SDK's connection closes once 1,024
// updates are unhandled, as they are behind a slow store, and tells the worker
// to cancel a prompt whose context ends, as it does on every deploy.
package acp

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// Adapter implements worker.Adapter.
type Adapter struct {
	link         *worker.Link
	capabilities worker.Capabilities
	// live is the turn that Dispatch is following.
	live atomic.Pointer[turn]
}

// New returns an adapter for the worker at the link's endpoint.
func New(link *worker.Link) *Adapter { return &Adapter{link: link} }

// Meet reads the worker's capabilities from its answer to initialize.
func (a *Adapter) Meet(ctx context.Context) (worker.Capabilities, error) {
	c, err := connect(ctx, a.link)
	if err != nil {
		return worker.Capabilities{}, err
	}
	defer c.close()
	lacks := map[worker.Operation]string{}
	if !c.loadsSessions {
		lacks[worker.Subscribe] = "it does not declare loadSession, so a session can't be joined again"
	}
	a.capabilities = worker.Describe(execution.ACP, c.extended, lacks,
		"A session that is loaded again replays its updates but does not say how its turn ended.")
	return a.capabilities, nil
}

// sessionParams opens or loads a session. ACP wants an absolute working directory, and no file access is offered.
func sessionParams(sessionID string) execution.Data {
	params := execution.Data{"cwd": "/", "mcpServers": []any{}}
	if sessionID != "" {
		params["sessionId"] = sessionID
	}
	return params
}

// Dispatch opens a session, prompts it, and follows the turn.
func (a *Adapter) Dispatch(ctx context.Context, delegation worker.Delegation, observer worker.Observer) (worker.Ending, error) {
	a.link.Conceal(delegation.Credential)
	c, err := connect(ctx, a.link)
	if err != nil {
		return worker.Ending{}, err
	}
	defer c.close()

	var session struct {
		ID string `json:"sessionId"`
	}
	method := "session/new"
	if session.ID = string(delegation.Attempt.SessionID); session.ID != "" {
		method = "session/load"
	}
	err = c.call(ctx, method, sessionParams(session.ID), &session)
	if refusal, ok := errors.AsType[*worker.RPCError](err); ok && refusal.Code != internalError {
		return worker.Failure(fault(execution.WorkerRejected, "The worker refused a session: %v.", refusal)), nil
	}
	if err == nil && session.ID == "" {
		err = errors.New("it named no session")
	}
	if err != nil {
		return worker.Ending{}, worker.Unreachable(execution.ACP, err)
	}

	t := &turn{connection: c, sessionID: session.ID, observer: observer, capabilities: a.capabilities}
	// Holding the lock keeps a steer or a cancel from overtaking the objective.
	t.mu.Lock()
	a.live.Store(t)
	defer a.live.Store(nil)
	if err = observer.Received(ctx, worker.Handle{SessionID: session.ID}); err == nil {
		err = t.prompt(ctx, delegation.Prompt(), delegation.Metadata(c.extended))
	}
	t.mu.Unlock()
	if err != nil {
		return worker.Ending{}, err
	}
	return t.follow(ctx)
}

// Reattach loads the session and passes on what it replays. ACP gives a turn's
// ending only to the connection that prompted, so the result is always an error.
func (a *Adapter) Reattach(ctx context.Context, handle worker.Handle, observer worker.Observer) (worker.Ending, error) {
	if refusal := a.capabilities.Refusal(worker.Subscribe); refusal != nil {
		return worker.Ending{}, refusal
	}
	if handle.SessionID == "" {
		return worker.Ending{}, fault(execution.NotFound, "No session was recorded, so the delivery is unknown.").Transient()
	}
	c, err := connect(ctx, a.link)
	if err != nil {
		return worker.Ending{}, err
	}
	defer c.close()
	t := &turn{connection: c, sessionID: handle.SessionID, observer: observer, replaying: true}
	return worker.Ending{}, t.replay(ctx)
}

// Steer adds instructions to the running turn. A plain worker gets them as another prompt.
func (a *Adapter) Steer(ctx context.Context, handle worker.Handle, instructions string) error {
	if a.capabilities.Extended() {
		return a.notify(ctx, "_datalayer/steer", execution.Data{"sessionId": handle.SessionID, "instructions": instructions})
	}
	if t := a.live.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.over {
			return t.prompt(ctx, instructions, nil)
		}
	}
	return fault(execution.WorkerRejected, "The worker has no turn under way.")
}

// Pause asks a worker with the extension to end its turn at a checkpoint.
func (a *Adapter) Pause(ctx context.Context, handle worker.Handle) error {
	if refusal := a.capabilities.Refusal(worker.Pause); refusal != nil {
		return refusal
	}
	return a.notify(ctx, "session/cancel", execution.Data{
		"sessionId": handle.SessionID,
		"_meta":     execution.Data{"datalayer": execution.Data{"pause": true}},
	})
}

// Cancel ends the session's turn. Workers built on the public SDKs look for a
// turn on the connection that began it, and Datalayer's expect a new one.
func (a *Adapter) Cancel(ctx context.Context, handle worker.Handle) error {
	params := execution.Data{"sessionId": handle.SessionID}
	if t := a.live.Load(); t != nil {
		t.mu.Lock()
		_ = t.notify(ctx, "session/cancel", params) // the one below reports an unreachable worker
		t.mu.Unlock()
	}
	return a.notify(ctx, "session/cancel", params)
}

// notify sends a notification on a connection of its own.
func (a *Adapter) notify(ctx context.Context, method string, params execution.Data) error {
	c, err := connect(ctx, a.link)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.notify(ctx, method, params); err != nil {
		return worker.Unreachable(execution.ACP, err)
	}
	return nil
}

func fault(code execution.Code, format string, args ...any) *execution.Error {
	return execution.Errorf(code, format, args...).From(worker.Source(execution.ACP))
}
