package engine

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
)

// Refuse marks a step's error as one that no retry policy applies to.
func Refuse(err error) error { return failure.Refuse(err) }

// RetryAfter marks a step's error with the delay before the next attempt.
func RetryAfter(err error, delay time.Duration) error { return failure.RetryAfter(err, delay) }

// CheckType refuses a type whose values would lose all their data when they are stored.
func CheckType(t reflect.Type) error { return payload.CheckType(t) }

// ShapeOf describes the JSON that a type decodes, for processes that don't have the type.
func ShapeOf(t reflect.Type) string { return shape.Of(t) }

// CheckJSON decodes text as a run would, and refuses it if the run would stall on it.
func CheckJSON(text []byte, into any) error {
	doubt, err := payload.UnmarshalChecked(text, into)
	if err == nil && doubt != nil {
		return durabletype.ErrBadValue.Withf("%v", doubt)
	}
	return err
}

// WholeShapeOf is [ShapeOf] with room for any ordinary type.
func WholeShapeOf(t reflect.Type) string { return shape.Whole(t) }

// SchemaOf returns a shape as a JSON Schema.
func SchemaOf(text string) json.RawMessage { return shape.Schema(text) }

// CheckShape is [CheckJSON] for a type of which only the shape is known.
func CheckShape(typeShape string, text []byte) error {
	if err := shape.Check(typeShape, text); err != nil {
		return durabletype.ErrBadValue.Withf("%v", err)
	}
	return nil
}

// ErrEncrypted keeps a process that lacks the workers' codec from storing a value in clear.
var ErrEncrypted = durabletype.ErrConflict.Withf("the workers' values are encrypted, and this process lacks their codec; send it from the program itself")
