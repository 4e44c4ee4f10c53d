package shape

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// Field is a field of a struct, or of one that it embeds. Its Index starts at the outer struct.
type Field struct {
	reflect.StructField
	// Key is the field's name in JSON.
	Key string
	// tagged is true if Key comes from a tag, and quoted if the tag has the string option.
	tagged, quoted bool
	// repeated is true below an embedded type that encoding/json has already explored by another path.
	repeated bool
}

// Members sorts a struct's fields by what encoding/json does with them. Those tagged "-" are in no list.
type Members struct {
	Stored []Field
	// Conflicting fields are dropped because another has the same key.
	Conflicting []Field
	Unexported  []Field
	// Embedded holds the structs whose fields are promoted.
	Embedded []Field
}

// MembersOf applies encoding/json's rules for naming and embedding to a struct type.
func MembersOf(t reflect.Type) Members {
	var members Members
	var named []Field
	explored := map[reflect.Type]bool{}
	// Breadth first, so that named is ordered by depth.
	for queue := []Field{{StructField: reflect.StructField{Type: t}}}; len(queue) > 0; queue = queue[1:] {
		parent, parentType := queue[0], Pointee(queue[0].Type)
		for declared := range parentType.Fields() {
			if declared.Tag.Get("json") == "-" {
				continue
			}
			field := newField(declared, parent)
			embedded := field.Anonymous && Pointee(field.Type).Kind() == reflect.Struct
			switch {
			case !field.IsExported() && !embedded:
				members.Unexported = append(members.Unexported, field)
			case field.tagged || !embedded:
				named = append(named, field)
			case embedsItself(t, field):
				members.Conflicting = append(members.Conflicting, field)
			default:
				field.repeated = field.repeated || explored[parentType]
				members.Embedded = append(members.Embedded, field)
				queue = append(queue, field)
			}
		}
		explored[parentType] = true
	}
	for i, field := range named {
		if field.repeated || slices.ContainsFunc(named[:i], field.losesTo) || slices.ContainsFunc(named[i+1:], field.losesTo) {
			members.Conflicting = append(members.Conflicting, field)
		} else {
			members.Stored = append(members.Stored, field)
		}
	}
	slices.SortFunc(members.Stored, func(a, b Field) int { return slices.Compare(a.Index, b.Index) })
	return members
}

func newField(declared reflect.StructField, parent Field) Field {
	options := strings.Split(declared.Tag.Get("json"), ",")
	key := options[0]
	if strings.ContainsFunc(key, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < ' ' || r > '~' || strings.ContainsRune("\"'`\\", r))
	}) {
		key = ""
	}
	declared.Index = slices.Concat(parent.Index, declared.Index)
	return Field{declared, cmp.Or(key, declared.Name), key != "", slices.Contains(options[1:], "string"), parent.repeated}
}

// losesTo reports whether other keeps f from being stored. In a tie, each loses to the other.
func (f Field) losesTo(other Field) bool {
	return other.Key == f.Key && !other.repeated &&
		(len(other.Index) < len(f.Index) || len(other.Index) == len(f.Index) && (other.tagged || !f.tagged))
}

func embedsItself(outer reflect.Type, field Field) bool {
	for _, i := range field.Index {
		if outer == Pointee(field.Type) {
			return true
		}
		outer = Pointee(outer.Field(i).Type)
	}
	return false
}

// Pointee returns what t points to, or t if it is no pointer.
func Pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
