package payload

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"unicode/utf8"

	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
)

// maxNesting is the depth beyond which encoding/json still encodes, but won't decode.
const maxNesting = 10000

func tooDeep() *shape.Problem {
	return shape.Problemf("is nested more than %d deep, which can't be decoded; flatten it", maxNesting)
}

// checkValue refuses a value that was encoded as text, but would not come back from it.
func (p *plan) checkValue(value reflect.Value, text []byte) error {
	if p.unbounded && len(text) > 2*maxNesting &&
		bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxNesting && !json.Valid(text) {
		return tooDeep()
	}
	if !p.inspect {
		return nil
	}
	return failure.Catch(func() error {
		if problem := inspect(value, false, 0); problem != nil {
			return problem
		}
		return nil
	})
}

// inspect follows the encoder through a value, and returns the first part that would be lost.
func inspect(v reflect.Value, inAny bool, depth int) *shape.Problem {
	if depth > 4*maxNesting {
		return tooDeep() // A field that omitzero kept from the encoder may hold a cycle.
	}
	if !v.IsValid() {
		return nil
	}
	p := planFor(usage{v.Type(), inAny})
	if p.err != nil {
		return new(plan).survey(usage{v.Type(), inAny}, map[reflect.Type]bool{})
	}
	if !p.inspect {
		return nil
	}
	if problem := p.inspectMethods(v, inAny); problem != nil || p.usesMarshaller(v) {
		return problem
	}
	switch v.Kind() {
	case reflect.Interface:
		if !inAny && v.NumMethod() > 0 && !v.IsNil() {
			return shape.Problemf("has the interface type %s, which can't be decoded; use a concrete type, or a string for an error", v.Type())
		}
		return inspect(v.Elem(), true, depth+1)
	case reflect.Pointer:
		return inspect(v.Elem(), inAny, depth+1)
	case reflect.Map, reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Map && hasTextMethods(v.Type().Key()) && !keysComeBack(v, inAny) {
			return shape.Problemf("has keys of type %s that collide or don't come back from their text; use strings as keys", v.Type().Key())
		}
		for _, element := range v.Seq2() {
			if problem := inspect(element, inAny, depth+1); problem != nil {
				return problem.Within(shape.AnyElement)
			}
		}
	case reflect.Struct:
		return p.inspectFields(v, inAny, depth)
	}
	return nil
}

func (p *plan) usesMarshaller(v reflect.Value) bool {
	return p.marshals && (!p.byPointer || v.CanAddr())
}

// inspectMethods tries a type's own coding methods on v, where the type gives reason to distrust them.
func (p *plan) inspectMethods(v reflect.Value, inAny bool) *shape.Problem {
	used := p.usesMarshaller(v)
	if used && p.embeds {
		if name := hiddenField(v); name != "" {
			return shape.Problemf("is left out by the marshaller that %s has or embeds; give the embedded field a name", v.Type()).Within("." + name)
		}
	}
	switch {
	case p.marshals && !used:
		if inAny && storesNothing(v.Type(), p.members) || !inAny && !comesBack(v) {
			return shape.Problemf("has type %s, whose marshaller is only called through a pointer; use *%[1]s", v.Type())
		}
	case inAny:
	case p.embeds && !p.paired && !comesBack(v):
		return shape.Problemf("has type %s, which doesn't decode what it encodes; give its embedded field a name, or give it both MarshalJSON and UnmarshalJSON", v.Type())
	case used && !p.paired && !comesBack(v):
		return shape.Problemf("has type %s, which doesn't decode what its marshaller writes; give it a matching unmarshaller", v.Type())
	}
	return nil
}

func (p *plan) inspectFields(v reflect.Value, inAny bool, depth int) *shape.Problem {
	for _, field := range p.members.Conflicting {
		if holdsData(fieldOf(v, field)) {
			return shape.Problemf(`is dropped because another field is also named %q in JSON; rename one, or tag it json:"-"`, field.Key).Within("." + field.Name)
		}
	}
	for _, field := range p.members.Embedded {
		switch {
		case !holdsData(fieldOf(v, field)):
		case !inAny && isUnsettable(field) && len(membersOf(field.Type.Elem()).Stored) > 0:
			return shape.Problemf("is an embedded pointer to an unexported type, which can't be decoded; embed it by value").Within("." + field.Name)
		case isOpaque(field.Type):
			return shape.Problemf("is embedded, and its marshaller is not called; give the field a name").Within("." + field.Name)
		}
	}
	for _, field := range p.members.Stored {
		if problem := inspect(fieldOf(v, field), inAny, depth+1); problem != nil {
			return problem.Within("." + field.Name)
		}
	}
	return nil
}

// fieldOf returns the invalid Value for a field behind a nil pointer.
func fieldOf(v reflect.Value, field shape.Field) reflect.Value {
	inner, _ := v.FieldByIndexErr(field.Index)
	return inner
}

func holdsData(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() > 0
	}
	return v.IsValid() && !v.IsZero()
}

func holdsBrokenText(value reflect.Value, depth int) bool {
	const maxDepth = 1000 // A type with its own MarshalJSON may hold a cycle.
	broken := func(inner reflect.Value) bool { return depth < maxDepth && holdsBrokenText(inner, depth+1) }
	if value.IsValid() && value.CanInterface() && shape.Has[encoding.TextMarshaler](value.Type()) {
		var text []byte
		_ = failure.Catch(func() (err error) {
			text, err = addressOfCopy(value).Interface().(encoding.TextMarshaler).MarshalText()
			return err
		})
		if !utf8.Valid(text) {
			return true
		}
	}
	switch value.Kind() {
	case reflect.String:
		return !utf8.ValidString(value.String())
	case reflect.Pointer, reflect.Interface:
		return broken(value.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		if value.Kind() != reflect.Map && value.Type().Elem().Kind() == reflect.Uint8 {
			return false
		}
		for key, element := range value.Seq2() {
			if broken(key) || broken(element) {
				return true
			}
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" && broken(inner) {
				return true
			}
		}
	}
	return false
}
