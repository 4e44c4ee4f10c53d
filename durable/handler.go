package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Handler is a workflow with its function, for [Config.Workflows]. Its methods serve callers that have
// JSON instead of Go values, such as the HTTP API.
type Handler struct {
	Name, Queue string
	// Signals names the signals that were declared to [Workflow.Handle].
	Signals []string

	body       exec.Body
	alwaysRuns bool
	// badType is why its input or its result could not be stored, if so.
	badType error
	check   func(input json.RawMessage) error
	signals []AnySignal
}

// Handle gives the workflow its function. The function must do the same thing each time that it is
// replayed: whatever varies or has an effect belongs in a [Step]. Declaring its signals is optional,
// and has a signal of another name or type refused when it is sent.
func (w Workflow[In, Out]) Handle(fn func(Context, In) (Out, error), signals ...AnySignal) Handler {
	h := Handler{Name: w.Name, Queue: w.queue(), alwaysRuns: w.AlwaysRuns, check: checkJSON[In], signals: signals}
	for _, signal := range signals {
		h.Signals = append(h.Signals, signal.untyped().Name)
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
	workflow := Workflow[json.RawMessage, json.RawMessage]{Name: h.Name, Queue: h.Queue, AlwaysRuns: h.alwaysRuns}
	start, err := workflow.describe(verbStart, uid, input, options)
	if err := cmp.Or(err, h.check(input)); err != nil {
		return nil, asInvalid("arguments", err)
	}
	start.Summarise = true
	started, err := client.start(ctx, nil, start.Start)
	switch {
	case err != nil:
		return nil, asInvalid("arguments", err)
	case started.Created == nil:
		return client.Describe(ctx, started.UID)
	}
	return &Description{Summary: *started.Created, Input: input}, nil
}

// Send is [Signal.Send] for a payload in JSON. If the workflow declared its signals, the name must
// be one of them, in any letter case, and the payload must decode as its type.
func (h Handler) Send(ctx context.Context, client *Client, uid, name string, payload json.RawMessage, options ...Option) error {
	var signal AnySignal = Signal[json.RawMessage]{Name: name}
	if index, err := names.Find(name, h.signals, func(s AnySignal) string { return s.untyped().Name }); err != nil {
		return err
	} else if index >= 0 {
		signal = h.signals[index]
	} else if len(h.Signals) > 0 {
		return ErrInvalid.Withf("name: %s has no signal %q, only %q", h.Name, name, h.Signals)
	}
	if err := signal.check(payload); err != nil {
		return asInvalid("payload", err)
	}
	return asInvalid("payload", signal.untyped().send(ctx, client, nil, uid, payload, signal.shape(), options))
}

// signalShapes has the shape of each declared signal, by its name.
func (h Handler) signalShapes() map[string]string {
	shapes := map[string]string{}
	for _, signal := range h.signals {
		shapes[signal.untyped().Name] = signal.shape()
	}
	return shapes
}
