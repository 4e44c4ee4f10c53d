// Package jsonobject splits a request's body into its fields, and refuses one that is malformed or ambiguous.
package jsonobject

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/datalayer/datalayer-durable/api/wire"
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
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); bad {
		return nil, wire.ErrInvalid.Withf("the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}

	// Token by token, because decoding into a map would hide a repeated field.
	fields := map[string]json.RawMessage{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		name := strings.ToLower(strings.TrimSpace(key.(string)))
		if _, twice := fields[name]; twice {
			return nil, wire.ErrInvalid.Withf("%s is given twice", name)
		}
		if string(value) != "null" {
			fields[name] = value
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
