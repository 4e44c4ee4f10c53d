// Package carry takes values, such as a tenant or a trace, from a caller's context into the store, and from there into steps' contexts.
package carry

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// maxBytes bounds the JSON of all the values of one start or signal. A run's are read whenever its row is.
const maxBytes = 8 << 10

// Values holds values by name: as the caller gave them or, once stored, as JSON. It is never changed in place.
type Values = map[string]any

// Slot is a place for values in a context.
type Slot int

const (
	// Own has the values that a start or a send passes on. In a step they are the run's.
	Own Slot = iota
	// Sender has, in a step, those of the signal that its branch last received.
	Sender
)

// From returns the values that ctx has.
func (s Slot) From(ctx context.Context) Values {
	values, _ := ctx.Value(s).(Values)
	return values
}

// With returns a context that has these values, and no others.
func (s Slot) With(ctx context.Context, values Values) context.Context {
	if len(values) == 0 && len(s.From(ctx)) == 0 {
		return ctx
	}
	return context.WithValue(ctx, s, values)
}

// Merge returns the values of both. Where they share a name, over wins.
func Merge(under, over Values) Values {
	if len(over) == 0 {
		return under
	}
	merged := make(Values, len(under)+len(over))
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

// Read decodes a value, which must be there, as it would be after a trip through the store.
func Read(values Values, name string, into any) error {
	text, err := payload.Coder{}.Encode(values[name])
	if err != nil {
		return err
	}
	return payload.Unmarshal(text, into)
}

// Seal checks values, and returns their stored form, which is empty if there are none.
func Seal(coder payload.Coder, values Values) (store.Payload, error) {
	if len(values) == 0 {
		return "", nil
	}
	encoded := make(map[string]json.RawMessage, len(values))
	for name, value := range values {
		if err := durabletype.CheckName("a carried value's name", name); err != nil {
			return "", err
		}
		text, err := payload.Coder{}.Encode(value)
		if err != nil {
			return "", durabletype.ErrBadValue.Withf("the carried value %q: %v", name, err)
		}
		encoded[name] = json.RawMessage(text)
	}
	text, err := payload.Coder{}.Encode(encoded)
	switch {
	case err != nil:
		return "", err
	case len(text) > maxBytes:
		return "", durabletype.ErrTooLarge.Withf("the carried values are %d bytes of JSON; the limit is %d", len(text), maxBytes)
	}
	return coder.Seal(text)
}

// Open undoes [Seal].
func Open(coder payload.Coder, stored store.Payload) (Values, error) {
	if stored == "" {
		return nil, nil
	}
	var encoded map[string]json.RawMessage
	if err := coder.Decode(stored, &encoded); err != nil {
		return nil, err
	}
	values := make(Values, len(encoded))
	for name, text := range encoded {
		values[name] = text
	}
	return values, nil
}
