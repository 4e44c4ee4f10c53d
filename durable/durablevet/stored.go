package durablevet

import (
	"go/ast"
	"go/types"
	"strings"
)

// storedParameters is the fact that a generic function or type has the library store some of its type arguments.
type storedParameters struct{ Stored parameters }

func (*storedParameters) AFact() {}

// checkStoredTypes checks each type argument that reaches the library's JSON, directly or through other generics.
func (c *checker) checkStoredTypes() {
	owners := c.typeParameterOwners()
	// A generic may be used above the declaration that shows what it stores.
	for again := true; again; {
		again = false
		for _, file := range c.files {
			for name := range only[*ast.Ident](ast.Preorder(file)) {
				for _, found := range c.checkInstance(name) {
					if owner := owners[found]; owner != nil && !c.storedBy(owner).has(found.Index()) {
						c.ExportObjectFact(owner, &storedParameters{c.storedBy(owner) | parameter(found.Index())})
						again = true
					}
				}
			}
		}
	}
}

// checkInstance reports the losses in the stored type arguments of a name, and returns the type parameters in them.
func (c *checker) checkInstance(name *ast.Ident) (found []*types.TypeParam) {
	instance, ok := c.TypesInfo.Instances[name]
	if !ok {
		return nil
	}
	stored := c.storedBy(c.objectOf(name))
	for i := range instance.TypeArgs.Len() {
		if !stored.has(i) {
			continue
		}
		argument := instance.TypeArgs.At(i)
		trip := roundTripOf(argument)
		found = append(found, trip.typeParameters...)
		if len(trip.losses) > 0 {
			text := types.TypeString(argument, (*types.Package).Name)
			c.report(name.Pos(), "%s does not survive JSON: %s", text, strings.Join(trip.losses, "; "))
		}
	}
	return found
}

func (c *checker) storedBy(generic types.Object) parameters {
	if storesItsTypeArguments(generic) {
		return ^parameters(0)
	}
	var fact storedParameters
	c.ImportObjectFact(generic, &fact)
	return fact.Stored
}

// typeParameterOwners maps the package's type parameters to the function or type that is instantiated to set them.
func (c *checker) typeParameterOwners() map[*types.TypeParam]types.Object {
	owners := map[*types.TypeParam]types.Object{}
	own := func(list *types.TypeParamList, owner types.Object) {
		for typeParameter := range list.TypeParams() {
			owners[typeParameter] = owner
		}
	}
	for _, name := range c.Pkg.Scope().Names() {
		object := c.Pkg.Scope().Lookup(name)
		if generic, ok := object.Type().(interface{ TypeParams() *types.TypeParamList }); ok {
			if _, isVariable := object.(*types.Var); !isVariable {
				own(generic.TypeParams(), object)
			}
		}
	}
	for object, f := range c.byObject {
		if receiver := receiverOf(object); receiver != nil {
			own(f.signature.RecvTypeParams(), receiver)
		}
	}
	return owners
}
