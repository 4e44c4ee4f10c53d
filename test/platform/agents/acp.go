package agents

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/coder/acp-go-sdk"
	"github.com/coder/websocket"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// lines lets the SDK, which reads and writes a message to a line, use a WebSocket.
type lines struct {
	ctx    context.Context
	socket *websocket.Conn
	ready  chan struct{}
	unread []byte
}

func (l *lines) Write(line []byte) (int, error) {
	return len(line), l.socket.Write(l.ctx, websocket.MessageText, line)
}

func (l *lines) Read(into []byte) (int, error) {
	<-l.ready
	if len(l.unread) == 0 {
		_, frame, err := l.socket.Read(l.ctx)
		if err != nil {
			return 0, err
		}
		l.unread = append(frame, '\n')
	}
	n := copy(into, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (w *Worker) serveACP(rw http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(rw, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // The socket is finished with either way.
	socket.SetReadLimit(-1)
	stream := &lines{ctx: r.Context(), socket: socket, ready: make(chan struct{})}
	agent := &acpAgent{worker: w, header: r.Header}
	agent.conn = acp.NewAgentSideConnection(agent, stream, stream)
	agent.conn.SetLogger(slog.New(slog.DiscardHandler))
	close(stream.ready)
	<-agent.conn.Done()
}

// acpAgent is the worker on one connection.
type acpAgent struct {
	acp.Agent // the methods that are never called
	worker    *Worker
	header    http.Header
	conn      *acp.AgentSideConnection
}

// session is a job's part in ACP.
type session struct {
	done    chan struct{}
	outcome Outcome

	mu      sync.Mutex
	history []acp.SessionUpdate
}

func (a *acpAgent) Initialize(context.Context, acp.InitializeRequest) (response acp.InitializeResponse, err error) {
	response.ProtocolVersion = acp.ProtocolVersionNumber
	response.AgentCapabilities.LoadSession = a.worker.binding == ACP
	if a.worker.Extended.Load() {
		err = response.AgentCapabilities.Meta.Set("datalayer", standin.Object{"extensions": []string{worker.ExtensionURI}})
	}
	return response, err
}

func (a *acpAgent) NewSession(context.Context, acp.NewSessionRequest) (acp.NewSessionResponse, error) {
	return acp.NewSessionResponse{SessionId: acp.SessionId("session-" + rand.Text())}, nil
}

func (a *acpAgent) LoadSession(ctx context.Context, request acp.LoadSessionRequest) (acp.LoadSessionResponse, error) {
	job := a.worker.job(string(request.SessionId))
	if job == nil {
		return acp.LoadSessionResponse{}, errors.New("no such session")
	}
	job.session.mu.Lock()
	defer job.session.mu.Unlock()
	for _, update := range job.session.history {
		if err := a.conn.SessionUpdate(ctx, acp.SessionNotification{SessionId: request.SessionId, Update: update}); err != nil {
			return acp.LoadSessionResponse{}, err
		}
	}
	return acp.LoadSessionResponse{}, nil
}

func (a *acpAgent) Prompt(ctx context.Context, request acp.PromptRequest) (acp.PromptResponse, error) {
	job := a.worker.job(string(request.SessionId))
	if job == nil {
		job = a.begin(request)
	} else {
		job.Steers <- request.Prompt[0].Text.Text
	}
	select {
	case <-job.session.done:
	case <-ctx.Done():
		// The SDK ends a prompt that another replaces, as well as one that is cancelled.
		if !job.Stubborn.Load() {
			return acp.PromptResponse{StopReason: acp.StopReasonCancelled}, nil
		}
		<-job.session.done
	}
	outcome := job.session.outcome
	if outcome == Breaks {
		return acp.PromptResponse{}, errors.New("the model is gone")
	}
	meta, err := acp.NewMeta(job.report(outcome))
	return acp.PromptResponse{Meta: meta, StopReason: map[Outcome]acp.StopReason{
		Completes: acp.StopReasonEndTurn, Rejects: acp.StopReasonRefusal, Cancels: acp.StopReasonCancelled,
		Pauses: acp.StopReasonCancelled, OverBudget: acp.StopReasonMaxTokens,
	}[outcome]}, err
}

func (a *acpAgent) begin(request acp.PromptRequest) *Job {
	ctx, s := a.worker.life, &session{done: make(chan struct{})}
	job := &Job{Handle: string(request.SessionId), Prompt: request.Prompt[0].Text.Text, Header: a.header, session: s}
	_ = request.Meta.Get("datalayer", &job.Meta) // there may be none
	tell := func(update acp.SessionUpdate) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.history = append(s.history, update)
		_ = a.conn.SessionUpdate(ctx, acp.SessionNotification{SessionId: request.SessionId, Update: update}) // nobody may be listening
	}
	job.Begin = func() { tell(acp.UpdateAgentThoughtText("Thinking.")) }
	job.Say = func(text string) { tell(acp.UpdateAgentMessageText(text)) }
	job.Ask = func(tool string) string {
		response, err := a.conn.RequestPermission(ctx, acp.RequestPermissionRequest{
			SessionId: request.SessionId,
			ToolCall:  acp.ToolCallUpdate{ToolCallId: "call-1", Title: acp.PatchSet(tool), RawInput: acp.PatchSet(json.RawMessage(`{"path":"data.csv"}`))},
			Options: []acp.PermissionOption{
				{OptionId: "allow-always", Kind: acp.PermissionOptionKindAllowAlways, Name: "Always"},
				{OptionId: "allow-once", Kind: acp.PermissionOptionKindAllowOnce, Name: "Once"},
				{OptionId: "reject-always", Kind: acp.PermissionOptionKindRejectAlways, Name: "Never"},
				{OptionId: "reject-once", Kind: acp.PermissionOptionKindRejectOnce, Name: "No"},
			},
		})
		if err != nil || response.Outcome.Selected == nil {
			return ""
		}
		return string(response.Outcome.Selected.OptionId)
	}
	a.worker.accept(job)
	go func() {
		defer close(s.done)
		s.outcome = a.worker.script(job)
	}()
	return job
}

func (a *acpAgent) Cancel(_ context.Context, notice acp.CancelNotification) error {
	var meta struct{ Pause bool }
	_ = notice.Meta.Get("datalayer", &meta) // there may be none
	if job := a.worker.job(string(notice.SessionId)); job != nil {
		job.pausing.Store(meta.Pause)
		job.stop()
	}
	return nil
}

func (a *acpAgent) HandleExtensionMethod(_ context.Context, method string, params json.RawMessage) (any, error) {
	var steer struct{ SessionID, Instructions string }
	if method != "_datalayer/steer" || json.Unmarshal(params, &steer) != nil || a.worker.job(steer.SessionID) == nil {
		return nil, acp.NewMethodNotFound(method)
	}
	a.worker.job(steer.SessionID).Steers <- steer.Instructions
	return nil, nil
}
