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
	// Keys are the keys that it takes, nested ones with dots. A payload that may be anything has none.
	Keys []string
	// Aliases are the other names that it takes for those keys.
	Aliases Renames
	// Check decodes and validates raw, under an operator's renames, which may be nil. It returns the form to store.
	// Beside the rules of [Decode], for a struct:
	//   - a key that it lacks is refused, unless its value is null or empty;
	//   - a tag `alias:"a,b=inner"` accepts a for the field, and b for the key inner of it;
	//   - a tag `unused:"a"` ignores the key a inside the field, which callers send and which asks for nothing;
	//   - a tag `catalog:"shorthand"` lets the field's value stand for its whole object.
	Check func(raw json.RawMessage, renames Renames) (json.RawMessage, error)
}

// Schemer is implemented by a field's type whose JSON differs from its Go shape.
type Schemer interface{ JSONSchema() string }

func shapeOf[T any]() (shape Shape) {
	schema := schemaOf[T]()
	var words *vocabulary
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Struct {
		words = vocabularyOf(t)
		shape.Keys, shape.Aliases = words.keys(), words.aliases
		if len(words.aliases) > 0 {
			schema.Extra = map[string]any{"x-aliases": words.aliases}
		}
	}
	var err error
	if shape.Schema, err = json.Marshal(schema); err != nil {
		panic(err)
	}
	shape.Check = func(raw json.RawMessage, renames Renames) (_ json.RawMessage, err error) {
		if words != nil {
			if raw, err = words.translate(raw, renames); err != nil {
				return nil, err
			}
		}
		value, err := Decode[T](raw)
		if err != nil {
			return nil, err
		}
		return json.Marshal(value)
	}
	return shape
}

func schemaOf[T any]() *jsonschema.Schema {
	overrides := map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {}}
	collectSchemers(reflect.TypeFor[T](), overrides)
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: overrides})
	if err != nil {
		panic(fmt.Sprintf("catalog: %v", err))
	}
	if reflect.TypeFor[T]().Kind() == reflect.Struct {
		schema.AdditionalProperties = nil // aliases, renames and empty values are taken too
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

// Decode reads JSON into T. Every error is a [FieldError]. When T is a struct:
//   - a field is required, and must not be null or blank, unless its json tag says omitempty or omitzero;
//   - strings lose their surrounding space, unless tagged `catalog:"verbatim"`;
//   - a `jsonschema:"..."` tag describes the field in the published schema;
//   - keys that T lacks are skipped, as in another service's answer. A caller's go through [Shape.Check] first;
//   - a method Validate() error on *T runs last. It may fill in defaults, and returns [BadField].
func Decode[T any](raw json.RawMessage) (value T, err error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		raw = json.RawMessage("null")
	}
	if target := reflect.ValueOf(&value).Elem(); target.Kind() == reflect.Struct {
		err = decodeStruct(raw, target)
	} else if err = json.Unmarshal(raw, &value); err != nil {
		err = fieldError("", err)
	}
	if err != nil {
		return value, err
	}
	if validator, ok := any(&value).(interface{ Validate() error }); ok {
		if err := validator.Validate(); err != nil {
			return value, fieldError("", err)
		}
	}
	return value, nil
}

// decodeStruct decodes field by field, so that the error of a custom type can name its field.
func decodeStruct(raw json.RawMessage, target reflect.Value) error {
	var sent map[string]json.RawMessage
	if json.Unmarshal(raw, &sent) != nil {
		return BadField("", "must be a JSON object")
	}
	given := make(map[string]json.RawMessage, len(sent))
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		name := normalKey(key)
		if _, twice := given[name]; twice {
			return BadField(name, "is given twice, in different spellings")
		}
		given[name] = sent[key]
	}
	for _, field := range reflect.VisibleFields(target.Type()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		present, err := decodeField(given[normalKey(name)], field, target.FieldByIndex(field.Index))
		if err != nil {
			return fieldError(name, err)
		}
		if !present && !strings.Contains(options, "omit") {
			return BadField(name, "is required")
		}
	}
	return nil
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
