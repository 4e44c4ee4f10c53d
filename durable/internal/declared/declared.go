// Package declared knows what a workflow takes as its input, its signals and its updates: from their Go types, or from
// what a worker has published. It checks the JSON of callers that don't have those types.
package declared

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Value is the type of an input, a signal or an update's request.
type Value struct {
	// shape is empty for a type that takes anything.
	shape string
	// check is nil if only the shape is known.
	check func(json.RawMessage) error
}

// Of returns the Value of a Go type.
func Of[T any]() Value {
	return Value{
		shape: engine.WholeShapeOf(reflect.TypeFor[T]()),
		check: func(text json.RawMessage) error { return engine.CheckJSON(text, new(T)) },
	}
}

// check refuses JSON that a type would not decode. what says what it is for.
func (w Workflow) check(v Value, what string, text json.RawMessage) error {
	switch {
	case w.Encrypted:
		return engine.ErrEncrypted
	case !fastjson.Valid(text):
		return durabletype.ErrInvalid.Withf("the value is not JSON")
	case v.check == nil:
		return AsInvalid(what, engine.CheckShape(v.shape, text))
	}
	return AsInvalid(what, v.check(text))
}

// CheckInput refuses an input that the workflow would not decode.
func (w Workflow) CheckInput(text json.RawMessage) error { return w.check(w.Input, "arguments", text) }

// AsInvalid blames the caller for a value that doesn't fit.
func AsInvalid(what string, err error) error {
	if errors.Is(err, durabletype.ErrBadValue) {
		return durabletype.ErrInvalid.Withf("%s: %v", what, err)
	}
	return err
}

// Message is a signal or an update, but for its value and its address.
type Message struct {
	Signal messages.Signal
	Value  Value
}

// Workflow is what a workflow takes.
type Workflow struct {
	AlwaysRuns bool
	Input      Value
	Messages   []Message
	// Encrypted is set if its workers have a codec that this process lacks. Every value is then refused.
	Encrypted bool
}

// Names lists its updates, or its signals.
func (w Workflow) Names(updates bool) (names []string) {
	for _, m := range w.Messages {
		if m.Signal.Update == updates {
			names = append(names, m.Signal.Name)
		}
	}
	return names
}

// Find returns the declaration of a signal or an update that a caller names, having checked a payload against it.
// A workflow that declares none takes any.
func (w Workflow) Find(workflow string, wanted messages.Signal, payload json.RawMessage) (messages.Signal, error) {
	found, err := w.named(workflow, wanted)
	if err != nil {
		return wanted, err
	}
	return found.Signal, w.check(found.Value, "payload", payload)
}

// CheckSignalName refuses a signal that Find would refuse with any payload.
func (w Workflow) CheckSignalName(workflow, name string) error {
	_, err := w.named(workflow, messages.Signal{Name: name})
	return err
}

func (w Workflow) named(workflow string, wanted messages.Signal) (Message, error) {
	found, kind := Message{wanted, Of[json.RawMessage]()}, "signal"
	if wanted.Update {
		kind = "update"
	}
	ofKind := slices.DeleteFunc(slices.Clone(w.Messages), func(m Message) bool { return m.Signal.Update != wanted.Update })
	if index, err := names.Find(wanted.Name, ofKind, func(m Message) string { return m.Signal.Name }); err != nil {
		return found, err
	} else if index >= 0 {
		found = ofKind[index]
	} else if len(w.Messages) > 0 {
		return found, durabletype.ErrInvalid.Withf("name: %s has no %s %q, only %q", workflow, kind, wanted.Name, w.Names(wanted.Update))
	}
	return found, nil
}

// Shapes has the short shape of each signal and update, which every sender is checked against.
func (w Workflow) Shapes() map[string]string {
	shapes := map[string]string{}
	for _, m := range w.Messages {
		shapes[m.Signal.DeclaredName()] = m.Signal.Shape
	}
	return shapes
}

// Schemas describes the workflow's types in JSON Schema.
func (w Workflow) Schemas() durabletype.Schemas {
	schemas := durabletype.Schemas{Input: engine.SchemaOf(w.Input.shape), Signals: map[string]json.RawMessage{}, Updates: map[string]json.RawMessage{}}
	for _, m := range w.Messages {
		ofKind := schemas.Signals
		if m.Signal.Update {
			ofKind = schemas.Updates
		}
		ofKind[m.Signal.Name] = engine.SchemaOf(m.Value.shape)
	}
	return schemas
}

// Publish returns what a worker says of the workflow.
func (w Workflow) Publish(name, queue string, hasCodec bool) durabletype.Declaration {
	d := durabletype.Declaration{Name: name, Queue: queue, AlwaysRuns: w.AlwaysRuns, HasCodec: hasCodec, Shape: w.Input.shape}
	for _, m := range w.Messages {
		d.Messages = append(d.Messages, durabletype.DeclaredMessage{Name: m.Signal.Name, Update: m.Signal.Update, Once: m.Signal.Once, Shape: m.Value.shape})
	}
	return d
}

// Published is the reverse of [Workflow.Publish], for a process that may have a codec.
func Published(d durabletype.Declaration, hasCodec bool) Workflow {
	w := Workflow{AlwaysRuns: d.AlwaysRuns, Input: Value{shape: d.Shape}, Encrypted: d.HasCodec && !hasCodec}
	for _, m := range d.Messages {
		w.Messages = append(w.Messages, Message{messages.Signal{Name: m.Name, Update: m.Update, Once: m.Once}, Value{shape: m.Shape}})
	}
	return w
}
