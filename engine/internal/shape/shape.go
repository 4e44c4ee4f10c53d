// Package shape describes the JSON that a Go type decodes, so that JSON can be checked against a type
// by a process that doesn't have it.
package shape

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"unicode"
)

// kind is also the byte that starts a node in a shape's text.
type kind byte

const (
	kindAny    kind = '*'
	kindNull   kind = '!' // A type such as error, which decodes nothing but null.
	kindBool   kind = 'b'
	kindString kind = 's'
	kindNumber kind = 'n' // json.Number, which also takes a string.
	kindInt    kind = 'i'
	kindUint   kind = 'u'
	kindFloat  kind = 'f'
	kindBytes  kind = 'y'
	kindSlice  kind = 'l'
	kindArray  kind = 'a'
	kindMap    kind = 'm'
	kindStruct kind = '{'
)

// node is the shape of one type. A recursive type makes a cycle of them.
type node struct {
	kind kind
	// size is a number's bits or an array's length.
	size      int
	key, elem *node
	// names holds a struct's keys in order. fields has the node of each, and folded finds it in any case.
	names  []string
	fields map[string]*node
	folded map[string]string
}

var anything, anyString = &node{kind: kindAny}, &node{kind: kindString}

func (n *node) addField(name string, field *node) {
	if n.fields == nil {
		n.fields, n.folded = map[string]*node{}, map[string]string{}
	}
	n.names = append(n.names, name)
	n.fields[name] = field
	if _, taken := n.folded[fold(name)]; !taken {
		n.folded[fold(name)] = name
	}
}

// fieldFor matches a key as encoding/json does: exactly, or else to the first name that differs only in case.
func (n *node) fieldFor(key string) (name string, ok bool) {
	if n.fields[key] != nil {
		return key, true
	}
	name, ok = n.folded[fold(key)]
	return name, ok
}

// fold gives the same text for any two that strings.EqualFold finds equal.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, text)
}

// Type is the whole shape of a Go type, with no limit on its size.
type Type struct {
	root *node
	text string
	// HasArray is true if the type holds a Go array, whose surplus items no decoder's option reports.
	HasArray bool
}

var types sync.Map // reflect.Type to *Type

// For returns the shape of t.
func For(t reflect.Type) *Type {
	if known, ok := types.Load(t); ok {
		return known.(*Type)
	}
	nodes := builder{}
	built := &Type{root: nodes.build(t)}
	built.text = format(built.root, maxText)
	for _, n := range nodes {
		built.HasArray = built.HasArray || n.kind == kindArray
	}
	types.Store(t, built)
	return built
}

// Of returns the shape of t as a text of at most 512 bytes, for Check. It is empty if t accepts anything.
func Of(t reflect.Type) string { return For(t).text }

// Whole is Of with room for 16 KiB.
func Whole(t reflect.Type) string { return format(For(t).root, maxWholeText) }

type builder map[reflect.Type]*node

func (b builder) build(t reflect.Type) *node {
	if n := b[t]; n != nil {
		return n
	}
	if t.Kind() == reflect.Pointer {
		if t.Elem().Kind() == reflect.Pointer {
			b[t] = anything // Ends the recursion if the pointers lead back to t.
		}
		b[t] = b.build(t.Elem())
		return b[t]
	}
	if Has[json.Unmarshaler](t) || Has[encoding.TextUnmarshaler](t) || t.Kind() == reflect.Interface && t.NumMethod() == 0 {
		return anything
	}
	n := scalar(t)
	b[t] = n
	switch t.Kind() {
	case reflect.Slice:
		n.kind, n.elem = kindSlice, b.build(t.Elem())
		if t.Elem().Kind() == reflect.Uint8 {
			n.kind = kindBytes
		}
	case reflect.Array:
		n.kind, n.size, n.elem = kindArray, t.Len(), b.build(t.Elem())
	case reflect.Map:
		n.kind, n.key, n.elem = kindMap, anyString, b.build(t.Elem())
		if key := scalar(t.Key()); (key.kind == kindInt || key.kind == kindUint) && !Has[encoding.TextUnmarshaler](t.Key()) {
			n.key = key
		}
	case reflect.Struct:
		n.kind = kindStruct
		for _, field := range MembersOf(t).Stored {
			if field.quoted && isQuotable(field.Type) {
				n.addField(field.Key, anyString)
			} else {
				n.addField(field.Key, b.build(field.Type))
			}
		}
	}
	return n
}

// scalar returns a node of kindNull for any type that is not a boolean, a number or a string.
func scalar(t reflect.Type) *node {
	switch k := t.Kind(); {
	case t == reflect.TypeFor[json.Number]():
		return &node{kind: kindNumber}
	case k == reflect.Bool:
		return &node{kind: kindBool}
	case k == reflect.String:
		return &node{kind: kindString}
	case reflect.Int <= k && k <= reflect.Int64:
		return &node{kind: kindInt, size: t.Bits()}
	case reflect.Uint <= k && k <= reflect.Uintptr:
		return &node{kind: kindUint, size: t.Bits()}
	case k == reflect.Float32 || k == reflect.Float64:
		return &node{kind: kindFloat, size: t.Bits()}
	}
	return &node{kind: kindNull}
}

// isQuotable reports whether the string option has any effect on a field of type t.
func isQuotable(t reflect.Type) bool {
	if t.Name() == "" {
		t = Pointee(t)
	}
	return scalar(t).kind != kindNull
}

// Has reports whether t, or a pointer to it, implements I.
func Has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }
