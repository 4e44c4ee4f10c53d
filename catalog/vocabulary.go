package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/internal/spelling"
)

// vocabulary is the keys that a struct takes. A nested key is written with dots, as in config.slots.
type vocabulary struct {
	// values holds the keys that take a value, and objects those that take further keys.
	values, objects []string
	// shorthands gives, for an object, the key that a string in its place stands for.
	shorthands map[string]string
	aliases    Renames
}

func vocabularyOf(t reflect.Type) *vocabulary {
	v := &vocabulary{shorthands: map[string]string{}, aliases: Renames{}}
	v.add(t, "")
	return v
}

func (v *vocabulary) add(t reflect.Type, parent string) {
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		key := joinPath(parent, normalKey(name))
		for unused := range tagItems(field, "unused") {
			v.aliases[joinPath(key, unused)] = nil
		}
		if name == "" || name == "-" {
			continue
		}
		for alias := range tagItems(field, "alias") {
			alias, inner, _ := strings.Cut(alias, "=")
			v.aliases[joinPath(parent, normalKey(alias))] = new(joinPath(key, inner))
		}
		if field.Tag.Get("catalog") == "shorthand" {
			v.shorthands[parent] = key
		}
		inner, before := field.Type, len(v.values)
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			v.add(inner, key)
		}
		if len(v.values) > before {
			v.objects = append(v.objects, key)
		} else {
			v.values = append(v.values, key)
		}
	}
}

func tagItems(field reflect.StructField, tag string) func(func(string) bool) {
	return strings.FieldsFuncSeq(field.Tag.Get(tag), func(r rune) bool { return r == ',' })
}

func normalKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

func (v *vocabulary) keys() []string { return slices.Concat(v.objects, v.values) }

// translation is one JSON object on its way from a caller's names to ours.
type translation struct {
	*vocabulary
	renames Renames
	// given holds each value under our key, and sentAs the key that it came under.
	given   map[string]json.RawMessage
	sentAs  map[string]string
	unknown []string
}

// translate returns raw under our names. An operator's renames come before the aliases.
func (v *vocabulary) translate(raw json.RawMessage, renames Renames) (json.RawMessage, error) {
	t := translation{vocabulary: v, renames: maps.Clone(v.aliases), given: map[string]json.RawMessage{}, sentAs: map[string]string{}}
	maps.Copy(t.renames, renames)
	var sent map[string]json.RawMessage
	if len(bytes.TrimSpace(raw)) > 0 && json.Unmarshal(raw, &sent) != nil {
		return nil, BadField("", "must be a JSON object")
	}
	if err := t.readObject(sent, ""); err != nil {
		return nil, err
	}
	if len(t.unknown) > 0 {
		return nil, t.refusal()
	}
	return json.Marshal(t.nested(""))
}

func (t *translation) readObject(sent map[string]json.RawMessage, parent string) error {
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		key := normalKey(name)
		if parent != "" {
			key = parent + "." + key
		}
		if err := t.read(key, sent[name]); err != nil {
			return err
		}
	}
	return nil
}

func (t *translation) read(sentAs string, value json.RawMessage) error {
	if _, alias := t.aliases[sentAs]; string(value) == "null" || alias && isEmpty(value) {
		return nil
	}
	key := sentAs
	if renamed, ok := t.renames[sentAs]; ok {
		if renamed == nil {
			return nil
		}
		key = *renamed
	}
	isObject := slices.Contains(t.objects, key)
	var inner map[string]json.RawMessage
	switch {
	case slices.Contains(t.values, key):
		return t.give(key, sentAs, value)
	case isEmpty(value):
		return nil
	case (isObject || t.renames.reachInto(key)) && json.Unmarshal(value, &inner) == nil:
		return t.readObject(inner, key)
	case t.shorthands[key] != "":
		return t.give(t.shorthands[key], sentAs, value)
	case isObject:
		return BadField(sentAs, "must be an object")
	}
	t.unknown = append(t.unknown, sentAs)
	return nil
}

func (t *translation) give(key, sentAs string, value json.RawMessage) error {
	earlier, twice := t.given[key]
	switch {
	case !twice || isEmpty(earlier):
		t.given[key], t.sentAs[key] = value, sentAs
	case isEmpty(value) || bytes.Equal(earlier, value):
	case sentAs == t.sentAs[key]:
		return BadField(key, "is given twice, in different spellings")
	default:
		return BadField(key, "is given twice, as %s and as %s, with different values", t.sentAs[key], sentAs)
	}
	return nil
}

func isEmpty(value json.RawMessage) bool {
	if value[0] == '"' {
		return scalarText(value) == ""
	}
	return string(value) == "null" || (value[0] == '{' || value[0] == '[') && len(bytes.TrimSpace(value[1:])) == 1
}

// nested is the object that the given values make under parent.
func (t *translation) nested(parent string) map[string]any {
	object := map[string]any{}
	for _, key := range t.keys() {
		dot := strings.LastIndex(key, ".")
		if key[:max(dot, 0)] != parent {
			continue
		}
		if value, ok := t.given[key]; ok {
			object[key[dot+1:]] = value
		} else if inner := t.nested(key); len(inner) > 0 {
			object[key[dot+1:]] = inner
		}
	}
	return object
}

// maxNamed is how many unknown keys a refusal spells out.
const maxNamed = 10

// refusal names keys and never their values, one of which could be a credential.
func (t *translation) refusal() error {
	var problems []string
	for _, key := range t.unknown[:min(len(t.unknown), maxNamed)] {
		nearest := cmp.Or(spelling.Nearest(key, t.keys()), "none")
		problems = append(problems, fmt.Sprintf("%.100q (nearest known: %s)", key, nearest))
	}
	if more := len(t.unknown) - maxNamed; more > 0 {
		problems = append(problems, fmt.Sprintf("%d more", more))
	}
	return &FieldError{
		Problem: "unknown " + strings.Join(problems, ", ") + "; " + NamesAdvice,
		Unknown: t.unknown, Given: slices.DeleteFunc(slices.Sorted(maps.Keys(t.given)), func(key string) bool { return isEmpty(t.given[key]) }),
	}
}
