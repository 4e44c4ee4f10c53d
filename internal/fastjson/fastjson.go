// Package fastjson does what encoding/json does with its faster successor, for JSON text and for the API's own types, which may hold much of it.
package fastjson

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Lenient accepts what encoding/json does: repeated names, and escapes that are no character.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Valid reports whether text is one JSON value.
func Valid(text []byte) bool { return jsontext.Value(text).IsValid(Lenient) }

// AppendCompact appends a JSON value without the space between its tokens.
func AppendCompact(to, text []byte) ([]byte, error) {
	return jsontext.AppendFormat(to, text, Lenient, jsontext.PreserveRawStrings(true))
}

// AsEncodingJSON has the successor behave as encoding/json does. Its errors keep their own wording, since the other's would take a second pass over all text.
var AsEncodingJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false), jsontext.EscapeForHTML(false))

// Line returns a value as one line of JSON. It leaves <, > and & as they are, so that a text's size is the caller's.
func Line(value any) ([]byte, error) {
	text, err := json.Marshal(value, AsEncodingJSON)
	return append(text, '\n'), err
}

// Unmarshal decodes text.
func Unmarshal(text []byte, into any) error { return json.Unmarshal(text, into, AsEncodingJSON) }
