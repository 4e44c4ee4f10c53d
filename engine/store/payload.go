package store

import "encoding/json"

// Payload is a value as stored: JSON text, or a mark and the base64 of what a codec made of it.
// The empty Payload is no value.
type Payload string

// Outcome is how a run, a step or a wait ended. At most one field is set, unless a failure's record says otherwise.
type Outcome struct {
	Value   Payload `json:"value,omitzero"`
	Failure Payload `json:"failure,omitzero"`
}

// Size is in bytes.
func (o Outcome) Size() int { return len(o.Value) + len(o.Failure) }

// PlainValue is the outcome that holds one of the engine's own values. Those have nothing of the user's, so no codec applies.
func PlainValue(value any) Outcome {
	text, _ := json.Marshal(value)
	return Outcome{Value: Payload(text)}
}
