package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Handler is a workflow with its function, for [Config.Workflows]. Its methods serve callers that have
// JSON instead of Go values, such as the HTTP API.
type Handler struct {
	Name, Queue string
	// Signals and Updates name those that were declared to [Workflow.Handle].
	Signals, Updates []string

	body       exec.Body
	alwaysRuns bool
	// badType is why its input or its result could not be stored, if so.
	badType error
	check   func(input json.RawMessage) error
	signals []AnySignal
}

// Handle gives the workflow its function. The function must do the same thing each time that it is
// replayed: whatever varies or has an effect belongs in a [Step]. Declaring its signals and updates is optional,
// and has any of another name or type refused when it is sent.
func (w Workflow[In, Out]) Handle(fn func(Context, In) (Out, error), signals ...AnySignal) Handler {
	h := Handler{Name: w.Name, Queue: w.queue(), alwaysRuns: w.AlwaysRuns, check: checkJSON[In], signals: signals}
	for _, signal := range signals {
		if declared := signal.untyped(); declared.Update {
			h.Updates = append(h.Updates, declared.Name)
		} else {
			h.Signals = append(h.Signals, declared.Name)
		}
	}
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

func checkJSON[T any](text json.RawMessage) error {
	if !json.Valid(text) {
		return ErrInvalid.Withf("the value is not JSON")
	}
	return engine.CheckJSON(text, new(T))
}

// asInvalid blames the caller for a value that doesn't fit.
func asInvalid(what string, err error) error {
	if errors.Is(err, ErrBadValue) {
		return ErrInvalid.Withf("%s: %v", what, err)
	}
	return err
}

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
		return nil, asInvalid("arguments", err)
	case started.Created == nil:
		return client.Describe(ctx, started.UID)
	}
	return &Description{Summary: *started.Created, Input: input}, nil
}

func (h Handler) untyped() Workflow[json.RawMessage, json.RawMessage] {
	return Workflow[json.RawMessage, json.RawMessage]{Name: h.Name, Queue: h.Queue, AlwaysRuns: h.alwaysRuns}
}

func (h Handler) describe(uid string, input json.RawMessage, options []Option) (settings, error) {
	start, err := h.untyped().describe(verbStart, uid, input, options)
	return start, asInvalid("arguments", cmp.Or(err, h.check(input)))
}

// OrStart is [Workflow.OrStart] for an input in JSON.
func (h Handler) OrStart(input json.RawMessage, options ...Option) Option {
	start, err := h.describe("", input, options)
	return orStart(&start.Start, err)
}

// Send is [Signal.Send] for a payload in JSON. If the workflow declared its signals, the name must
// be one of them, in any letter case, and the payload must decode as its type.
func (h Handler) Send(ctx context.Context, client *Client, uid, name string, payload json.RawMessage, options ...Option) error {
	signal, err := h.declared(Signal[json.RawMessage]{Name: name}, "signal", h.Signals, payload)
	if err != nil {
		return err
	}
	return asInvalid("payload", client.send(ctx, nil, signal, uid, payload, options))
}

// Call is [Update.Call] for a request and a reply in JSON, with the checks of Send.
func (h Handler) Call(ctx context.Context, client *Client, uid, name string, payload json.RawMessage, options ...Option) (json.RawMessage, error) {
	update, err := h.declared(Update[json.RawMessage, json.RawMessage]{Name: name}, "update", h.Updates, payload)
	if err != nil {
		return nil, err
	}
	var reply json.RawMessage
	return orZero(&reply, client.call(ctx, update, uid, payload, &reply, options))
}

// declared returns the declaration of a signal or an update that a caller names, having checked a payload against it.
func (h Handler) declared(named AnySignal, kind string, known []string, payload json.RawMessage) (messages.Signal, error) {
	wanted := named.untyped()
	ofKind := slices.DeleteFunc(slices.Clone(h.signals), func(s AnySignal) bool { return s.untyped().Update != wanted.Update })
	if index, err := names.Find(wanted.Name, ofKind, func(s AnySignal) string { return s.untyped().Name }); err != nil {
		return wanted, err
	} else if index >= 0 {
		named = ofKind[index]
	} else if len(h.signals) > 0 {
		return wanted, ErrInvalid.Withf("name: %s has no %s %q, only %q", h.Name, kind, wanted.Name, known)
	}
	return named.untyped(), asInvalid("payload", named.check(payload))
}

// signalShapes has the shape of each declared signal and update.
func (h Handler) signalShapes() map[string]string {
	shapes := map[string]string{}
	for _, signal := range h.signals {
		declared := signal.untyped()
		shapes[declared.DeclaredName()] = declared.Shape
	}
	return shapes
}
