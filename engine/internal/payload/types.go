package payload

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
)

// CheckType refuses a type that is, or would store, a struct none of whose fields can come back.
func CheckType(t reflect.Type) error { return planOf(t).err }

// usage is a type and where it stands.
type usage struct {
	reflect.Type
	// inAny is true inside an interface, where a value comes back as maps and slices, and needs no unmarshaller.
	inAny bool
}

func (u usage) with(t reflect.Type) usage { return usage{t, u.inAny} }

// plan is what the type alone says about storing its values.
type plan struct {
	coding
	members shape.Members
	err     error
	// inspect is true if some values of the type lose data, so that each must be looked at.
	inspect bool
	// needsAddress is true if the type holds one whose marshaller is only called through a pointer.
	needsAddress bool
	// unbounded is true if values can nest to any depth.
	unbounded bool
	// readAlike is true if the faster decoder may be used.
	readAlike bool
}

// There are two because a key that is only a type is the cheapest to look up.
var typedPlans, inAnyPlans sync.Map

var plainPlan = &plan{readAlike: true}

// planOf returns the plan for a whole value, with no look-up for the commonest types.
func planOf(t reflect.Type) *plan {
	switch t {
	case nil, reflect.TypeFor[int](), reflect.TypeFor[string](), reflect.TypeFor[bool](), reflect.TypeFor[struct{}]():
		return plainPlan
	}
	return planFor(usage{t, false})
}

func planFor(u usage) *plan {
	plans := &typedPlans
	if u.inAny {
		plans = &inAnyPlans
	}
	if known, ok := plans.Load(u.Type); ok {
		return known.(*plan)
	}
	p := &plan{coding: codingOf(u.Type), members: membersOf(u.Type), readAlike: readAlike(u.Type, map[reflect.Type]bool{})}
	if problem := p.survey(u, map[reflect.Type]bool{}); problem != nil {
		p.err = refusal(u.Type, problem)
	}
	plans.Store(u.Type, p)
	return p
}

func refusal(t reflect.Type, why error) error {
	return durabletype.ErrBadValue.Withf("%s can't be stored: %v", t, why)
}

func membersOf(t reflect.Type) shape.Members {
	if t.Kind() != reflect.Struct {
		return shape.Members{}
	}
	return shape.MembersOf(t)
}

// survey adds to the plan what it finds in u and below. In open, a type is true until its survey ends.
func (p *plan) survey(u usage, open map[reflect.Type]bool) *shape.Problem {
	if recursive, seen := open[u.Type]; seen {
		p.unbounded = p.unbounded || recursive
		return nil
	}
	open[u.Type] = true
	defer func() { open[u.Type] = false }()

	c := codingOf(u.Type)
	p.needsAddress = p.needsAddress || c.byPointer && c.unmarshals
	p.inspect = p.inspect || c.byPointer || c.embeds || c.marshals && !c.paired
	if c.marshals && (c.unmarshals || u.inAny) {
		return nil
	}
	switch u.Kind() {
	case reflect.Interface:
		p.inspect, p.unbounded = true, true
	case reflect.Pointer:
		return p.survey(u.with(u.Elem()), open)
	case reflect.Map, reflect.Slice, reflect.Array:
		p.inspect = p.inspect || u.Kind() == reflect.Map && hasTextMethods(u.Key())
		if problem := p.survey(u.with(u.Elem()), open); problem != nil {
			return problem.Within(shape.AnyElement)
		}
	case reflect.Struct:
		members := shape.MembersOf(u.Type)
		if storesNothing(u.Type, members) {
			return shape.Problemf("has type %s, whose fields are all unexported; export them, or give it both MarshalJSON and UnmarshalJSON", u.Type)
		}
		p.inspect = p.inspect || len(members.Conflicting) > 0 || slices.ContainsFunc(members.Embedded, func(f shape.Field) bool {
			return isUnsettable(f) || isOpaque(f.Type)
		})
		for _, field := range members.Stored {
			if problem := p.survey(u.with(field.Type), open); problem != nil {
				return problem.Within("." + field.Name)
			}
		}
	}
	return nil
}

func storesNothing(t reflect.Type, members shape.Members) bool {
	return len(members.Stored) == 0 && !isLock(t) && slices.ContainsFunc(members.Unexported, func(f shape.Field) bool {
		for depth := range f.Index {
			if isLock(t.FieldByIndex(f.Index[:depth+1]).Type) {
				return false
			}
		}
		return f.Name != "_" && f.Type.Size() > 0
	})
}

func isLock(t reflect.Type) bool {
	t = shape.Pointee(t)
	return t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]()
}

// isOpaque reports whether t is a struct, such as time.Time, that only its marshaller can store.
func isOpaque(t reflect.Type) bool {
	t = shape.Pointee(t)
	return t.Kind() == reflect.Struct && codingOf(t).marshals && storesNothing(t, shape.MembersOf(t))
}

// isUnsettable reports whether an embedded field is one that the decoder can't allocate.
func isUnsettable(f shape.Field) bool { return f.Type.Kind() == reflect.Pointer && !f.IsExported() }

func hasTextMethods(t reflect.Type) bool {
	t = shape.Pointee(t)
	return shape.Has[encoding.TextMarshaler](t) || shape.Has[encoding.TextUnmarshaler](t)
}

// coding says which methods of its own a type is coded by.
type coding struct {
	marshals, unmarshals bool
	// paired is true if the marshaller and the unmarshaller are both for JSON or both for text.
	paired bool
	// byPointer is true if the marshaller is skipped for a value that has no address.
	byPointer bool
	// embeds is true for a struct that may have its methods from an embedded field, which knows nothing of the others.
	embeds bool
}

func codingOf(t reflect.Type) coding {
	toJSON, fromJSON := shape.Has[json.Marshaler](t), shape.Has[json.Unmarshaler](t)
	toText, fromText := shape.Has[encoding.TextMarshaler](t), shape.Has[encoding.TextUnmarshaler](t)
	c := coding{marshals: toJSON || toText, unmarshals: fromJSON || fromText}
	c.paired = c.marshals && c.unmarshals && toJSON == fromJSON
	c.byPointer = c.marshals && !t.Implements(reflect.TypeFor[json.Marshaler]()) && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if t.Kind() == reflect.Struct && (c.marshals || c.unmarshals) {
		for field := range t.Fields() {
			inner := shape.Pointee(field.Type)
			c.embeds = c.embeds || field.Anonymous && (shape.Has[json.Marshaler](inner) || shape.Has[json.Unmarshaler](inner) || hasTextMethods(inner))
		}
	}
	return c
}
