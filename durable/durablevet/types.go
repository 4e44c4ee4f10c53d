package durablevet

import (
	"go/types"
)

// parameters is a set of a function's parameters, or of a generic's type parameters, by index.
type parameters uint64

func parameter(index int) parameters { return 1 << index }

func (p parameters) has(index int) bool { return p&parameter(index) != 0 }

func parametersOf(signature *types.Signature, match func(types.Type) bool) parameters {
	var matched parameters
	for i := range signature.Params().Len() {
		if match(signature.Params().At(i).Type()) {
			matched |= parameter(i)
		}
	}
	return matched
}

func takes(signature *types.Signature, match func(types.Type) bool) bool {
	return parametersOf(signature, match) != 0
}

// underlying also sees through a type parameter that is constrained to one shape, such as ~map[K]V.
func underlying(t types.Type) types.Type {
	if t == nil {
		return nil
	}
	if constraint, ok := t.Underlying().(*types.Interface); ok && constraint.NumEmbeddeds() == 1 && !constraint.IsMethodSet() {
		if union, ok := constraint.EmbeddedType(0).(*types.Union); ok {
			return underlying(union.Term(0).Type())
		}
		return underlying(constraint.EmbeddedType(0))
	}
	return t.Underlying()
}

func is[T types.Type](t types.Type) bool {
	_, ok := underlying(t).(T)
	return ok
}

func isFunction(t types.Type) bool  { return is[*types.Signature](t) }
func isSlice(t types.Type) bool     { return is[*types.Slice](t) }
func isGoContext(t types.Type) bool { return isNamed(t, "context", "Context") }

// isNamed reports whether t is the named type, or a pointer to it.
func isNamed(t types.Type, path, name string) bool {
	named := typeNameOf(t)
	return named != nil && named.Name() == name && pathOf(named) == path
}

func typeNameOf(t types.Type) *types.TypeName {
	if named, ok := pointee(t).(*types.Named); ok {
		return named.Obj()
	}
	return nil
}

// pointee returns what t points to, or t if it is no pointer.
func pointee(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
}

func pathOf(object types.Object) string {
	if object.Pkg() == nil {
		return ""
	}
	return object.Pkg().Path()
}

func isPackageLevel(object types.Object) bool {
	return object.Pkg() != nil && object.Parent() == object.Pkg().Scope()
}

func receiverOf(object types.Object) *types.TypeName {
	if fn, ok := object.(*types.Func); ok && fn.Signature().Recv() != nil {
		return typeNameOf(fn.Signature().Recv().Type())
	}
	return nil
}

// memberName is like "Get" or "Client.Do".
func memberName(object types.Object) string {
	if receiver := receiverOf(object); receiver != nil {
		return receiver.Name() + "." + object.Name()
	}
	return object.Name()
}

// displayName is like "http.Get" or "http.Client.Do".
func displayName(object types.Object) string {
	if object.Pkg() != nil && (isPackageLevel(object) || receiverOf(object) != nil) {
		return object.Pkg().Name() + "." + memberName(object)
	}
	return memberName(object)
}
