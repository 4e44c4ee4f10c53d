package durabletype

import "encoding/json"

// Declaration is a workflow as a worker publishes it. A shape is the compact form of a schema.
type Declaration struct {
	Name       string `json:"name"`
	Queue      string `json:"queue"`
	AlwaysRuns bool   `json:"always_runs,omitzero"`
	// HasCodec is set if the worker stores values through one.
	HasCodec bool              `json:"has_codec,omitzero"`
	Shape    string            `json:"shape,omitzero"`
	Messages []DeclaredMessage `json:"messages,omitzero"`
}

// DeclaredMessage is one of a workflow's signals or updates.
type DeclaredMessage struct {
	Name   string `json:"name"`
	Update bool   `json:"update,omitzero"`
	Once   bool   `json:"once,omitzero"`
	Shape  string `json:"shape,omitzero"`
}

// Schemas has the JSON Schema of a workflow's input, and by name those of its signals and its updates' requests.
type Schemas struct {
	Input            json.RawMessage
	Signals, Updates map[string]json.RawMessage
}
