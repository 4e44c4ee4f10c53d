package check

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

// Layout is what the workflows expect of one section's records, beside the names in the mapping.
type Layout struct {
	// Ours says that no other service writes them, so there are none to learn from.
	Ours bool
	// Needs names the fields that every record has, and that we read.
	Needs []string
	// Statuses are the words that the field "status" may hold.
	Statuses []string
	// JSON names the fields that hold JSON text.
	JSON []string
	// Mark is a key that only these records' payloads have. Decode reads a payload as the workflow does.
	Mark   string
	Decode func(payload []byte) error
	// Copies gives, for a field, the key of the payload that has the same value.
	Copies map[string]string
	// IDParts gives, for a placeholder of the id, the field that has its value.
	IDParts map[string]string
}

// document is a stored record, under its stored names.
type document map[string]json.RawMessage

// text is a field's string, or its JSON if it is something else.
func (d document) text(field string) string {
	if text := solr.Value[*string](solr.Doc{Fields: d}, field); text != nil {
		return *text
	}
	return strings.TrimPrefix(string(d[field]), "null")
}

// inner reads a field that holds a JSON object as text.
func (d document) inner(field string) (inner document) {
	_ = json.Unmarshal([]byte(d.text(field)), &inner) // Anything else has no keys.
	return inner
}

// readsAs reports whether a field has the type that a suffix of Solr's stands for, and names that type.
func (d document) readsAs(field, suffix string) (ok bool, kind string) {
	doc := solr.Doc{Fields: d}
	switch suffix {
	case "dt":
		return solr.Value[*time.Time](doc, field) != nil, "a time"
	case "l", "f":
		return solr.Value[*float64](doc, field) != nil, "a number"
	case "b":
		return solr.Value[*bool](doc, field) != nil, "true or false"
	default:
		return solr.Value[*string](doc, field) != nil, "one text"
	}
}

// valuesOf lists the values that the documents have in a field, each once.
func valuesOf(docs []document, field string) (values []string) {
	for _, doc := range docs {
		if text := doc.text(field); text != "" {
			values = append(values, text)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// fieldsOf lists the fields that the documents have, but for Solr's own.
func fieldsOf(docs []document) (fields []string) {
	for _, doc := range docs {
		for field := range doc {
			if field != "id" && !strings.HasPrefix(field, "_") {
				fields = append(fields, field)
			}
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

func having(docs []document, holds func(document) bool) []document {
	return slices.DeleteFunc(slices.Clone(docs), func(doc document) bool { return !holds(doc) })
}

var suffixes = []string{"s", "ss", "t", "txt", "i", "l", "f", "d", "b", "dt"}

// cutSuffix splits a stored name from the suffix that gives its type.
func cutSuffix(stored string) (name, suffix string) {
	if at := strings.LastIndex(stored, "_"); at > 0 && slices.Contains(suffixes, stored[at+1:]) {
		return stored[:at], stored[at+1:]
	}
	return stored, ""
}

func stemOf(stored string) string {
	name, _ := cutSuffix(stored)
	return spelling.Stem(name)
}
