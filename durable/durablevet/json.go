package durablevet

import (
	"cmp"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// roundTrip is what becomes of a type's values when encoding/json writes them and reads them back.
type roundTrip struct {
	// losses each end with their remedy.
	losses []string
	// typeParameters are the parts that can only be judged where they are set.
	typeParameters []*types.TypeParam
	seen           map[visit]bool
}

type visit struct {
	t types.Type
	// addressable is true behind a pointer or in a slice. Only there are methods on the pointer called to encode.
	addressable bool
}

func roundTripOf(t types.Type) *roundTrip {
	r := &roundTrip{seen: map[visit]bool{}}
	r.check(t, "", true) // The library encodes through a pointer where a marshaller needs one.
	return r
}

// lose notes a loss in the field at path, or in the value itself if that is empty.
func (r *roundTrip) lose(path, format string, args ...any) {
	subject := "it"
	if path != "" {
		subject = "field " + path
	}
	r.losses = append(r.losses, subject+" "+fmt.Sprintf(format, args...))
}

func (r *roundTrip) check(t types.Type, path string, addressable bool) {
	t = types.Unalias(t)
	if typeParameter, ok := t.(*types.TypeParam); ok {
		r.typeParameters = append(r.typeParameters, typeParameter)
		return
	}
	if types.IsInterface(t) {
		r.lose(path, "is an interface, which loses the value's type (use a concrete type, a string or json.RawMessage)")
		return
	}
	if _, named := t.(*types.Named); named {
		if r.seen[visit{t, addressable}] {
			return
		}
		r.seen[visit{t, addressable}] = true
	}
	if r.checkMarshaler(t, path, addressable) {
		return
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		r.check(t.Elem(), path, true)
	case *types.Slice:
		r.checkElement(t.Elem(), path, true)
	case *types.Array:
		r.checkElement(t.Elem(), path, addressable)
	case *types.Map:
		if !isKey(t.Key()) {
			r.lose(path, "has keys that JSON can't write and read back (use strings, integers, or MarshalText with UnmarshalText)")
		}
		r.checkElement(t.Elem(), path, false)
	case *types.Struct:
		r.checkStruct(t, path, addressable)
	default:
		if !hasInfo(t, types.IsBoolean|types.IsInteger|types.IsFloat|types.IsString) {
			r.lose(path, "is a %s, which JSON can't hold (store plain data instead)", t)
		}
	}
}

// checkElement lets map[string]any and []any pass: they are how Go spells a JSON document.
func (r *roundTrip) checkElement(t types.Type, path string, addressable bool) {
	if element, ok := types.Unalias(t).(*types.Interface); !ok || !element.Empty() {
		r.check(t, path, addressable)
	}
}

func hasInfo(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

func isKey(t types.Type) bool {
	if _, ok := types.Unalias(t).(*types.TypeParam); ok {
		return true
	}
	writes, reads := method(t, "MarshalText") != nil, method(types.NewPointer(t), "UnmarshalText") != nil
	return writes && reads || hasInfo(t, types.IsString) || hasInfo(t, types.IsInteger) && !writes
}

// method returns the first of the named methods that t has.
func method(t types.Type, names ...string) *types.Selection {
	methods := types.NewMethodSet(t)
	for _, name := range names {
		if found := methods.Lookup(nil, name); found != nil {
			return found
		}
	}
	return nil
}

// checkMarshaler reports whether the type encodes itself, and so is not judged by its fields.
func (r *roundTrip) checkMarshaler(t types.Type, path string, addressable bool) bool {
	pointer := types.NewPointer(t)
	marshal := method(pointer, "MarshalJSON", "MarshalText")
	if marshal == nil {
		return false
	}
	name := marshal.Obj().Name()
	if fields, ok := t.Underlying().(*types.Struct); ok && len(marshal.Index()) > 1 {
		embedded := fields.Field(marshal.Index()[0])
		for i := range fields.NumFields() {
			if field := fields.Field(i); field != embedded && holdsData(field) && tagOf(fields, i) != "-" {
				r.lose(join(path, field.Name()), "is hidden by the %s of the embedded %s (give that field a name)", name, embedded.Name())
			}
		}
		r.check(embedded.Type(), join(path, embedded.Name()), addressable)
		return true
	}
	switch {
	case method(pointer, "UnmarshalJSON", "UnmarshalText") == nil:
		r.lose(path, "has %s but nothing to read that back (add Unm%s)", name, name[1:])
	case !addressable && method(t, name) == nil:
		r.lose(path, "has %s only on its pointer, so that is not called (store a pointer)", name)
	}
	return true
}

// jsonField is a field under the name that JSON gives it.
type jsonField struct {
	visit
	name, path string
	// depth counts the embedded structs that it is in.
	depth  int
	tagged bool
}

func (r *roundTrip) checkStruct(t *types.Struct, path string, addressable bool) {
	before := len(r.losses)
	fields := r.fieldsOf([]*types.Struct{t}, path, addressable)
	if len(fields) == 0 && len(r.losses) == before && slices.ContainsFunc(slices.Collect(t.Fields()), holdsData) {
		r.lose(path, "stores none of its fields (export one, or add MarshalJSON and UnmarshalJSON)")
	}
	for _, field := range fields {
		// Of fields with one name, JSON keeps the shallowest, then the tagged one, and on a tie none.
		rival := slices.IndexFunc(fields, func(other jsonField) bool {
			return other.name == field.name && other.path != field.path &&
				(other.depth < field.depth || other.depth == field.depth && (other.tagged || !field.tagged))
		})
		if rival >= 0 {
			r.lose(field.path, "is dropped, as %s has the JSON name %q too (give it another in a tag)", fields[rival].path, field.name)
		} else {
			r.check(field.t, field.path, field.addressable)
		}
	}
}

// fieldsOf lists what JSON sees of the last of the structs, each of which embeds the next.
func (r *roundTrip) fieldsOf(structs []*types.Struct, path string, addressable bool) (fields []jsonField) {
	t := structs[len(structs)-1]
	for i := range t.NumFields() {
		field, tag := t.Field(i), tagOf(t, i)
		if tag == "-" || !field.Exported() && !holdsData(field) {
			continue
		}
		name, _, _ := strings.Cut(tag, ",")
		at, isPointer := join(path, field.Name()), is[*types.Pointer](field.Type())
		inner, isStruct := pointee(field.Type()).Underlying().(*types.Struct)
		embedsStruct := field.Embedded() && isStruct
		switch {
		case !field.Exported() && !embedsStruct:
			r.lose(at, `is unexported (export it, or tag it json:"-")`)
		case !field.Exported() && isPointer:
			r.lose(at, "is an embedded pointer to an unexported struct, which JSON can't set (embed it by value)")
		case !embedsStruct || name != "":
			fields = append(fields, jsonField{visit{field.Type(), addressable}, cmp.Or(name, field.Name()), at, len(structs), name != ""})
		case holdsData(field) && !slices.Contains(structs, inner):
			fields = append(fields, r.fieldsOf(append(structs, inner), at, addressable || isPointer)...)
		}
	}
	return fields
}

// holdsData is false of padding, markers, locks and the bookkeeping of generated protocol buffers.
func holdsData(field *types.Var) bool {
	if empty, ok := field.Type().Underlying().(*types.Struct); field.Name() == "_" || ok && empty.NumFields() == 0 {
		return false
	}
	if slices.Contains([]string{"sizeCache", "unknownFields"}, field.Name()) {
		return false
	}
	return !isNamed(field.Type(), "sync", "Mutex") && !isNamed(field.Type(), "sync", "RWMutex") &&
		!isNamed(field.Type(), "google.golang.org/protobuf/internal/impl", "MessageState")
}

func tagOf(t *types.Struct, field int) string { return reflect.StructTag(t.Tag(field)).Get("json") }

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }
