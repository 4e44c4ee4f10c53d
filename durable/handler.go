package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/declared"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/messages"
)

// Handler is a workflow with its function, for [Config.Workflows]. Its methods serve callers that have
// JSON instead of Go values, such as the HTTP API.
type Handler struct {
	Name, Queue string
	// Signals and Updates name those that were declared to [Workflow.Handle].
	Signals, Updates []string

	body  exec.Body
	takes declared.Workflow
	// badType is why its input or its result could not be stored, if so.
	badType error
}

func newHandler(name, queue string, takes declared.Workflow) Handler {
	return Handler{Name: name, Queue: queue, Signals: takes.Names(false), Updates: takes.Names(true), takes: takes}
}

// Handle gives the workflow its function. The function must do the same thing each time that it is
// replayed: whatever varies or has an effect belongs in a [Step]. Declaring its signals and updates is optional,
// and has any of another name or type refused when it is sent.
func (w Workflow[In, Out]) Handle(fn func(Context, In) (Out, error), signals ...AnySignal) Handler {
	takes := declared.Workflow{AlwaysRuns: w.AlwaysRuns, Input: declared.Of[In]()}
	for _, signal := range signals {
		takes.Messages = append(takes.Messages, declared.Message{Signal: signal.untyped(), Value: signal.value()})
	}
	h := newHandler(w.Name, w.queue(), takes)
	h.badType = cmp.Or(engine.CheckType(reflect.TypeFor[In]()), engine.CheckType(reflect.TypeFor[Out]()))
	if fn == nil {
		return h
	}
	h.body = func(root *exec.Branch, decode func(any)) (any, error) {
		var input In
		decode(&input)
		return fn(Context{branch: root}, input)
	}
	return h
}

// Handlers lists, by name, the workflows that the live workers publish. They have no function, but can start, signal and update runs.
func (c *Client) Handlers(ctx context.Context) (handlers []Handler, _ error) {
	published, err := c.engine.Inspector.Declarations(ctx)
	for _, d := range published {
		handlers = append(handlers, newHandler(d.Name, d.Queue, declared.Published(d, c.config.Codec != nil)))
	}
	return handlers, err
}

// Schemas describes the workflow's input, signals and updates in JSON Schema.
func (h Handler) Schemas() durabletype.Schemas { return h.takes.Schemas() }

// Encrypted reports whether it is from [Client.Handlers] of a client that lacks the workers' codec. It then refuses every value.
func (h Handler) Encrypted() bool { return h.takes.Encrypted }

// Start is [Workflow.Start] for an input in JSON, which must decode as the workflow's own type. It
// describes the run as it stored it or, if the uid is in use, the run that has it, whatever its workflow.
func (h Handler) Start(ctx context.Context, client *Client, uid string, input json.RawMessage, options ...Option) (*Description, error) {
	start, err := h.describe(uid, input, options)
	if err != nil {
		return nil, err
	}
	start.Summarise = true
	started, err := client.engine.Start(ctx, nil, start.Start)
	switch {
	case err != nil:
		return nil, declared.AsInvalid("arguments", err)
	case started.Created == nil:
		return client.Describe(ctx, started.UID)
	}
	return &Description{Summary: *started.Created, Input: input}, nil
}

func (h Handler) untyped() Workflow[json.RawMessage, json.RawMessage] {
	return Workflow[json.RawMessage, json.RawMessage]{Name: h.Name, Queue: h.Queue, AlwaysRuns: h.takes.AlwaysRuns}
}

func (h Handler) describe(uid string, input json.RawMessage, options []Option) (settings, error) {
	start, err := h.untyped().describe(option.Start, uid, input, options)
	return start, cmp.Or(err, h.takes.CheckInput(input))
}

// OrStart is [Workflow.OrStart] for an input in JSON.
func (h Handler) OrStart(input json.RawMessage, options ...Option) Option {
	start, err := h.describe("", input, options)
	return orStart(&start.Start, err)
}

// Send is [Signal.Send] for a payload in JSON. If the workflow declared its signals, the name must
// be one of them, in any letter case, and the payload must decode as its type.
func (h Handler) Send(ctx context.Context, client *Client, uid, name string, payload json.RawMessage, options ...Option) error {
	signal, err := h.takes.Find(h.Name, messages.Signal{Name: name}, payload)
	if err != nil {
		return err
	}
	return declared.AsInvalid("payload", client.send(ctx, nil, signal, uid, payload, options))
}

// Call is [Update.Call] for a request and a reply in JSON, with the checks of Send.
func (h Handler) Call(ctx context.Context, client *Client, uid, name string, payload json.RawMessage, options ...Option) (json.RawMessage, error) {
	update, err := h.takes.Find(h.Name, messages.Signal{Name: name, Update: true}, payload)
	if err != nil {
		return nil, err
	}
	var reply json.RawMessage
	return orZero(&reply, client.call(ctx, update, uid, payload, &reply, options))
}
