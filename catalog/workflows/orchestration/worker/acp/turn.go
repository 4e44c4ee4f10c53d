package acp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

const (
	internalError = -32603
	// maxOpenRequests bounds the permission requests that wait for a person at once.
	maxOpenRequests = 64
)

// turn turns what a worker says in one session into observations.
type turn struct {
	*connection
	sessionID    string
	observer     worker.Observer
	capabilities worker.Capabilities
	replaying    bool

	mu      sync.Mutex
	prompts []*prompt // the objective, then each steer of a plain worker
	over    bool

	working bool
	answer  strings.Builder
}

type prompt struct {
	id     string
	answer *worker.RPCMessage
}

// prompt sends text. The caller holds t.mu.
func (t *turn) prompt(ctx context.Context, text string, meta execution.Data) error {
	params := execution.Data{"sessionId": t.sessionID, "prompt": []execution.Data{{"type": "text", "text": text}}}
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	id, err := t.request(ctx, "session/prompt", params)
	if err != nil {
		return worker.Unreachable(execution.ACP, err)
	}
	t.prompts = append(t.prompts, &prompt{id: id})
	return nil
}

// follow reads the connection until every prompt is answered.
func (t *turn) follow(ctx context.Context) (worker.Ending, error) {
	asking, abandon := context.WithCancelCause(ctx)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer abandon(nil)
	open := make(chan struct{}, maxOpenRequests)

	for t.answer.Len() <= worker.MaxMessageBytes {
		message, err := t.next(asking)
		switch {
		case errors.Is(err, websocket.ErrMessageTooBig):
			return worker.TooLarge(execution.ACP), nil
		case err != nil && asking.Err() != nil:
			return worker.Ending{}, err
		case err != nil:
			return worker.Ending{}, worker.Unreachable(execution.ACP, err)
		case message.Method == "":
			if last := t.settle(message); last != nil {
				return t.end(ctx, *last)
			}
		case message.Method == "session/request_permission" && message.ID != nil && len(open) < cap(open):
			// A person may take hours, and updates or a disconnect may arrive meanwhile.
			if err = t.begin(ctx); err == nil {
				open <- struct{}{}
				askers.Go(func() {
					if err := t.permit(asking, message); err != nil {
						abandon(err)
					}
					<-open
				})
			}
		default:
			err = t.hear(ctx, message)
		}
		if err != nil {
			return worker.Ending{}, err
		}
	}
	_ = t.notify(ctx, "session/cancel", execution.Data{"sessionId": t.sessionID}) // the execution fails whether or not the worker hears
	return worker.TooLarge(execution.ACP), nil
}

// settle notes an answer. Once none is outstanding it returns the one that
// decides the ending: a steer's, since a worker may cancel the turn that a steer
// replaces, unless the worker refused the steer.
func (t *turn) settle(message worker.RPCMessage) *worker.RPCMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.prompts {
		if answers(message, p.id) {
			p.answer = &message
		}
	}
	if slices.ContainsFunc(t.prompts, func(p *prompt) bool { return p.answer == nil }) {
		return nil
	}
	t.over = true
	for _, p := range slices.Backward(t.prompts) {
		if p.answer.Error == nil {
			return p.answer
		}
	}
	return t.prompts[0].answer
}

func (t *turn) end(ctx context.Context, answer worker.RPCMessage) (worker.Ending, error) {
	if t.answer.Len() > 0 {
		if err := t.observer.Produced(ctx, worker.Answer(t.answer.String())); err != nil {
			return worker.Ending{}, err
		}
	}
	if answer.Error != nil {
		return worker.Failure(fault(execution.Internal, "The turn failed with %v.", answer.Error).Transient()), nil
	}
	var result struct {
		StopReason string          `json:"stopReason"`
		Meta       json.RawMessage `json:"_meta"`
	}
	_ = json.Unmarshal(answer.Result, &result) // an unreadable answer has no stop reason, which fails below
	var ending worker.Ending
	switch result.StopReason {
	case "end_turn":
		ending = worker.Ending{Move: execution.Complete}
	case "cancelled":
		ending = worker.Ending{Move: execution.Cancel, Message: "The worker cancelled the turn."}
	case "refusal":
		ending = worker.Failure(fault(execution.WorkerRejected, "The worker refused the objective."))
	case "max_tokens":
		ending = worker.OverBudget(execution.ACP, "", "tokens", false)
	case "max_turn_requests":
		ending = worker.OverBudget(execution.ACP, "", "requests", false)
	default:
		ending = worker.Failure(fault(execution.Internal, "The turn stopped for the unknown reason %q.", worker.Summary(result.StopReason)).Transient())
	}
	return worker.ReadReport(result.Meta).Refine(ending, t.capabilities), nil
}

// replay loads the session, and says why its ending remains unknown.
func (t *turn) replay(ctx context.Context) error {
	id, err := t.request(ctx, "session/load", sessionParams(t.sessionID))
	for err == nil {
		var message worker.RPCMessage
		wait, cancel := context.WithTimeout(ctx, t.link.Client.Timeout)
		message, err = t.next(wait)
		cancel()
		switch {
		case err != nil:
		case answers(message, id) && message.Error != nil:
			return fault(execution.NotFound, "The worker can't load session %s: %v.", t.sessionID, message.Error).Transient()
		case answers(message, id):
			return fault(execution.LeaseExpired, "The session was loaded, but ACP does not say how its turn ended.").Transient()
		default:
			if err := t.hear(ctx, message); err != nil {
				return err
			}
		}
	}
	return worker.Unreachable(execution.ACP, err)
}

// hear takes in an update, and refuses any request.
func (t *turn) hear(ctx context.Context, message worker.RPCMessage) error {
	if message.Method != "" && message.ID != nil {
		t.reply(ctx, message, nil, &worker.RPCError{Code: worker.MethodNotFound, Message: "Method not found"})
		return t.observer.Troubled(ctx, fault(execution.UnsupportedOperation, "The worker asked for %s, which is not offered.", worker.Summary(message.Method)))
	}
	var params struct {
		SessionID string          `json:"sessionId"`
		Update    json.RawMessage `json:"update"`
	}
	if message.Method != "session/update" || json.Unmarshal(message.Params, &params) != nil || params.SessionID != t.sessionID {
		return nil // a notification that isn't understood is ignored
	}
	var update struct {
		Kind    string `json:"sessionUpdate"`
		Title   string `json:"title"`
		Content struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	_ = json.Unmarshal(params.Update, &update) // a tool call's content is a list, and is passed on whole below

	data := execution.Data{"kind": update.Kind}
	if t.replaying {
		data["replayed"] = true
	} else if err := t.begin(ctx); err != nil {
		return err
	}
	if update.Content.Text == "" {
		data["update"] = params.Update
		return t.observer.Progressed(ctx, update.Title, data)
	}
	if update.Kind == "agent_message_chunk" && !t.replaying {
		t.answer.WriteString(update.Content.Text)
	}
	return t.observer.Said(ctx, update.Content.Text, data)
}

// begin reports the worker's first sign of life.
func (t *turn) begin(ctx context.Context) error {
	if t.working {
		return nil
	}
	t.working = true
	return t.observer.Working(ctx)
}

func (t *turn) permit(ctx context.Context, message worker.RPCMessage) error {
	request := worker.PermissionRequest{Raw: message.Params}
	if json.Unmarshal(message.Params, &request) != nil {
		t.reply(ctx, message, nil, &worker.RPCError{Code: worker.InvalidParams, Message: "Invalid params"})
		return t.observer.Troubled(ctx, fault(execution.InvalidCommand, "The worker's permission request is not valid ACP."))
	}
	option, err := t.observer.Permission(ctx, request)
	if err != nil {
		return err
	}
	outcome := execution.Data{"outcome": "cancelled"}
	if option != "" {
		outcome = execution.Data{"outcome": "selected", "optionId": option}
	}
	result, err := json.Marshal(execution.Data{"outcome": outcome})
	if err == nil {
		t.reply(ctx, message, result, nil)
	}
	return err
}
