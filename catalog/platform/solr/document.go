package solr

import (
	"encoding/json"
	"time"
)

// Doc is a stored record.
type Doc struct {
	ID      string
	Version Version
	// Fields holds the fields that the section maps, under the names that code uses.
	Fields map[string]json.RawMessage
}

// Value reads a field as a T. It is the zero T if the field is absent or of another type. A list of one value
// reads as that value, which is how a schemaless collection returns a field that it guessed.
func Value[T any](doc Doc, field string) T {
	var value T
	if json.Unmarshal(doc.Fields[field], &value) == nil {
		return value
	}
	var list []T
	if json.Unmarshal(doc.Fields[field], &list) == nil && len(list) == 1 {
		return list[0]
	}
	return *new(T)
}

// String reads a text field.
func (d Doc) String(field string) string { return Value[string](d, field) }

// Fields are values to write, under the names that code uses. In an update, nil removes a field.
type Fields map[string]any

// stored is value as Solr wants it: it refuses times that are not in UTC.
func stored(value any) any {
	if instant, ok := value.(time.Time); ok {
		return instant.UTC().Format("2006-01-02T15:04:05.000Z")
	}
	return value
}
