package payload

import (
	"encoding/json"
	"reflect"
	"regexp"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

// encoding/json writes every value, and defines what it means. Its successor reads over twice as fast, and is used
// for the types that both read alike.

// fastFrom is the length of text below which choosing a decoder costs more than it saves.
const fastFrom = 64

var (
	strictFastOptions = jsonv2.JoinOptions(fastjson.AsEncodingJSON, jsonv2.RejectUnknownMembers(true))
	// ordinaryTag leaves out the options and the quoting that only the successor knows.
	ordinaryTag = regexp.MustCompile(`^[\w.:/@$ -]*(,omitempty|,omitzero)*$`)
)

// unmarshalFast reports whether it has decoded text into a zero value. If not, that is still zero, and encoding/json must say why.
func unmarshalFast(text []byte, into any, options jsonv2.Options) bool {
	if len(text) < fastFrom || !planOf(reflect.TypeOf(into)).readAlike {
		return false
	}
	if failure.Catch(func() error { return jsonv2.Unmarshal(text, into, options) }) != nil {
		reflect.ValueOf(into).Elem().SetZero()
		return false
	}
	return true
}

// readAlike reports whether both decoders give a type the same values. They differ on the numbers in an interface.
func readAlike(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	if c := codingOf(t); c.unmarshals {
		return t.Name() != "" && !c.embeds
	}
	switch t.Kind() {
	case reflect.Interface:
		return false
	case reflect.Map:
		return t.Key().Kind() == reflect.String && !hasTextMethods(t.Key()) && readAlike(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return readAlike(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			tag := field.Tag.Get("json")
			if (field.IsExported() || field.Anonymous) && tag != "-" && (!ordinaryTag.MatchString(tag) || !readAlike(field.Type, seen)) {
				return false
			}
		}
		return len(membersOf(t).Conflicting) == 0
	}
	return t != reflect.TypeFor[json.Number]()
}
