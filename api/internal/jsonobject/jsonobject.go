// Package jsonobject splits a request's body into its fields, and refuses one that is malformed or ambiguous.
package jsonobject

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

// Parse returns the fields that aren't null, by their names in lower case. Its errors are refusals.
func Parse(text []byte, maxDepth int) (map[string]json.RawMessage, error) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	switch {
	case len(text) == 0 || string(text) == "null":
		return nil, nil
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, wire.ErrInvalid.Withf("the body must be JSON encoded as UTF-8")
	case nestsDeeperThan(text, maxDepth):
		return nil, wire.ErrInvalid.Withf("the body nests deeper than the limit of %d levels", maxDepth)
	case text[0] != '{':
		return nil, wire.ErrInvalid.Withf("the body must be a JSON object")
	}
	if !fastjson.Valid(text) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{}))
		return nil, wire.ErrInvalid.Withf("the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}

	// Token by token, because decoding into a map would hide a repeated field.
	fields := map[string]json.RawMessage{}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), fastjson.Lenient)
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	for decoder.PeekKind() == '"' {
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(strings.TrimSpace(key.String()))
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		if _, twice := fields[name]; twice {
			return nil, wire.ErrInvalid.Withf("%s is given twice", name)
		}
		if string(value) != "null" {
			fields[name] = json.RawMessage(value.Clone())
		}
	}
	return fields, nil
}

func nestsDeeperThan(text []byte, limit int) bool {
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}
