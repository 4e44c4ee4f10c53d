package payload

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/internal/failure"
)

// Reflection can't tell what a type's own methods do, or whether they are promoted, so these try them on the value.

// comesBack reports whether v, encoded as it stands and then decoded, still has the same JSON.
func comesBack(v reflect.Value) bool {
	want := addressOfCopy(v).Interface()
	stored, got := want, Scratch(want)
	if !v.CanAddr() {
		stored = v.Interface()
	}
	return recode(stored, got) && sameJSON(want, got)
}

// keysComeBack reports whether a map's keys stay distinct and, unless they come back as strings, unchanged.
func keysComeBack(m reflect.Value, inAny bool) bool {
	keys := reflect.MakeMap(reflect.MapOf(m.Type().Key(), reflect.TypeFor[bool]()))
	for key := range m.Seq() {
		keys.SetMapIndex(key, reflect.ValueOf(true))
	}
	var texts map[string]bool
	return recode(keys.Interface(), &texts) && len(texts) == m.Len() && (inAny || m.Len() == 0 || comesBack(keys))
}

// hiddenField names a field that holds data, and yet makes no difference to the JSON of v.
// It looks in the struct that v embeds at index, or with no index in v itself.
func hiddenField(v reflect.Value, index ...int) string {
	for field, inner := range v.FieldByIndex(index).Fields() {
		at, c := slices.Concat(index, field.Index), codingOf(field.Type)
		switch {
		case field.Tag.Get("json") == "-" || !holdsData(inner):
		case field.Anonymous && inner.Kind() == reflect.Struct && (c.embeds || !c.marshals):
			if name := hiddenField(v, at...); name != "" {
				return name
			}
		case field.IsExported() && !sameJSON(addressOfCopy(inner).Interface(), reflect.New(field.Type).Interface()):
			without := addressOfCopy(v)
			without.Elem().FieldByIndex(at).SetZero()
			if sameJSON(addressOfCopy(v).Interface(), without.Interface()) {
				return field.Name
			}
		}
	}
	return ""
}

// sameJSON ignores the order of keys, which changes when a struct in an interface comes back as a map.
func sameJSON(a, b any) bool {
	var first, second any
	return recode(a, &first) && recode(b, &second) && reflect.DeepEqual(first, second)
}

func recode(value, into any) bool {
	return failure.Catch(func() error {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return Unmarshal(text, into)
	}) == nil
}

func addressOfCopy(v reflect.Value) reflect.Value {
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}
