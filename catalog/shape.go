package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Shape is the type of a workflow's arguments or of a signal's payload.
type Shape struct {
	// Schema is the JSON Schema that is published.
	Schema json.RawMessage
	// Check decodes and validates raw. It returns the form to store, and the keys that it left out.
	Check func(raw json.RawMessage) (checked json.RawMessage, ignored []string, err error)
}

// Schemer is implemented by a field's type whose JSON differs from its Go shape.
type Schemer interface{ JSONSchema() string }

func shapeOf[T any]() Shape {
	schema, err := json.Marshal(schemaOf[T]())
	if err != nil {
		panic(err)
	}
	return Shape{Schema: schema, Check: func(raw json.RawMessage) (json.RawMessage, []string, error) {
		value, ignored, err := Decode[T](raw)
		if err != nil {
			return nil, nil, err
		}
		checked, err := json.Marshal(value)
		return checked, ignored, err
	}}
}

func schemaOf[T any]() *jsonschema.Schema {
	overrides := map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {}}
	collectSchemers(reflect.TypeFor[T](), overrides)
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: overrides})
	if err != nil {
		panic(fmt.Sprintf("catalog: %v", err))
	}
	if reflect.TypeFor[T]().Kind() == reflect.Struct {
		schema.AdditionalProperties = nil // unknown keys are ignored, not refused
	}
	return schema
}

func collectSchemers(t reflect.Type, into map[reflect.Type]*jsonschema.Schema) {
	if schemer, ok := reflect.New(t).Interface().(Schemer); ok {
		into[t] = &jsonschema.Schema{}
		if err := json.Unmarshal([]byte(schemer.JSONSchema()), into[t]); err != nil {
			panic(fmt.Sprintf("catalog: the schema of %v: %v", t, err))
		}
		return
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		collectSchemers(t.Elem(), into)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				collectSchemers(field.Type, into)
			}
		}
	default:
	}
}

// Decode reads a caller's JSON into T. Every error is a [FieldError]. When T is a struct:
//   - a field is required, and must not be null or blank, unless its json tag says omitempty or omitzero;
//   - strings lose their surrounding space, unless tagged `catalog:"verbatim"`;
//   - a `jsonschema:"..."` tag describes the field in the published schema;
//   - keys that T lacks are returned as ignored, and are never stored;
//   - a method Validate() error on *T runs last. It may fill in defaults, and returns [BadField].
func Decode[T any](raw json.RawMessage) (value T, ignored []string, err error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		raw = json.RawMessage("null")
	}
	if target := reflect.ValueOf(&value).Elem(); target.Kind() == reflect.Struct {
		ignored, err = decodeStruct(raw, target)
	} else if err = json.Unmarshal(raw, &value); err != nil {
		err = fieldError("", err)
	}
	if err != nil {
		return value, nil, err
	}
	if validator, ok := any(&value).(interface{ Validate() error }); ok {
		if err := validator.Validate(); err != nil {
			return value, nil, fieldError("", err)
		}
	}
	return value, ignored, nil
}

// decodeStruct decodes field by field, so that the error of a custom type can name its field.
func decodeStruct(raw json.RawMessage, target reflect.Value) (ignored []string, err error) {
	var sent map[string]json.RawMessage
	if json.Unmarshal(raw, &sent) != nil {
		return nil, BadField("", "must be a JSON object")
	}
	given := make(map[string]json.RawMessage, len(sent))
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		name := strings.ToLower(strings.TrimSpace(key))
		if _, twice := given[name]; twice {
			return nil, BadField(name, "is given twice, in different spellings")
		}
		given[name] = sent[key]
	}
	for _, field := range reflect.VisibleFields(target.Type()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		key := strings.ToLower(name)
		present, err := decodeField(given[key], field, target.FieldByIndex(field.Index))
		if err != nil {
			return nil, fieldError(name, err)
		}
		if !present && !strings.Contains(options, "omit") {
			return nil, BadField(name, "is required")
		}
		delete(given, key)
	}
	return slices.Sorted(maps.Keys(given)), nil
}

func decodeField(raw json.RawMessage, field reflect.StructField, into reflect.Value) (present bool, err error) {
	if len(raw) == 0 || string(raw) == "null" {
		return false, nil
	}
	if err := json.Unmarshal(raw, into.Addr().Interface()); err != nil {
		return false, err
	}
	if into.Kind() != reflect.String {
		return true, nil
	}
	trimmed := strings.TrimSpace(into.String())
	if field.Tag.Get("catalog") != "verbatim" {
		into.SetString(trimmed)
	}
	return trimmed != "", nil
}

func fieldError(field string, err error) error {
	if inner, ok := errors.AsType[*FieldError](err); ok {
		return &FieldError{Field: joinPath(field, inner.Field), Problem: inner.Problem}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return BadField(joinPath(field, mismatch.Field), "must be %s, not %s", jsonKind(mismatch.Type), mismatch.Value)
	}
	return &FieldError{Field: field, Problem: err.Error()}
}

func joinPath(outer, inner string) string { return strings.Trim(outer+"."+inner, ".") }

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}
