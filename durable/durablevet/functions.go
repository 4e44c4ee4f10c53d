package durablevet

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"
)

// function is a declaration or a literal in the package being checked.
type function struct {
	node      ast.Node
	body      *ast.BlockStmt
	signature *types.Signature
	// parent holds this literal. It is nil at package level.
	parent *function

	// round is the last in which the fields below it were worked out.
	round   int
	summary summary
	sites   []site
	// callsLibrary is true if the function itself makes a durable call, not only through another.
	callsLibrary bool
	// misordered are the places where the order of a map reaches durable calls.
	misordered []misorder

	isStep, isWorkflow bool
}

// workflowAround returns the outermost function around a literal that takes a durable.Context, or failing
// that the outermost of all.
func (f *function) workflowAround() *function {
	var workflow *function
	for f.parent != nil {
		if f = f.parent; takes(f.signature, isDurableContext) {
			workflow = f
		}
	}
	return cmp.Or(workflow, f)
}

func (f *function) inStep() bool { return f != nil && (f.isStep || f.parent.inStep()) }

func (f *function) contains(pos token.Pos) bool { return f.node.Pos() <= pos && pos < f.node.End() }

// ownNodes yields the nodes under root, except those inside function literals.
func ownNodes(root ast.Node) iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		more := true
		ast.Inspect(root, func(node ast.Node) bool {
			more = more && (node == nil || yield(node))
			_, isLiteral := node.(*ast.FuncLit)
			return more && !isLiteral
		})
	}
}

func only[T ast.Node](nodes iter.Seq[ast.Node]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for node := range nodes {
			if match, ok := node.(T); ok && !yield(match) {
				return
			}
		}
	}
}

// assignments yields each destination of an assignment or a declaration, with its value. Where one call
// gives several results, each destination comes with that call.
func assignments(node ast.Node) iter.Seq2[ast.Expr, ast.Expr] {
	var destinations, values []ast.Expr
	switch node := node.(type) {
	case *ast.AssignStmt:
		destinations, values = node.Lhs, node.Rhs
	case *ast.ValueSpec:
		values = node.Values
		for _, name := range node.Names {
			destinations = append(destinations, name)
		}
	}
	return func(yield func(ast.Expr, ast.Expr) bool) {
		for i, destination := range destinations {
			if len(values) == 0 || !yield(destination, values[min(i, len(values)-1)]) {
				return
			}
		}
	}
}

func (c *checker) indexFunctions() {
	c.byLiteral, c.byObject = map[*ast.FuncLit]*function{}, map[types.Object]*function{}
	c.assigned = map[types.Object][]ast.Expr{}
	for _, file := range c.files {
		for _, declaration := range file.Decls {
			fn, ok := declaration.(*ast.FuncDecl)
			if !ok {
				c.index(declaration, nil)
			} else if object := c.TypesInfo.Defs[fn.Name]; fn.Body != nil && object != nil {
				c.byObject[object] = c.addFunction(fn, fn.Body, object.Type(), nil)
			}
		}
	}
}

func (c *checker) addFunction(node ast.Node, body *ast.BlockStmt, signature types.Type, parent *function) *function {
	f := &function{node: node, body: body, signature: signature.(*types.Signature), parent: parent}
	c.functions = append(c.functions, f)
	c.index(body, f)
	return f
}

func (c *checker) index(root ast.Node, parent *function) {
	for node := range ownNodes(root) {
		if literal, ok := node.(*ast.FuncLit); ok {
			c.byLiteral[literal] = c.addFunction(literal, literal.Body, c.TypesInfo.TypeOf(literal), parent)
		}
		for destination, value := range assignments(node) {
			if name, ok := destination.(*ast.Ident); ok && isFunction(c.TypesInfo.TypeOf(value)) {
				if variable := c.TypesInfo.ObjectOf(name); variable != nil {
					c.assigned[variable] = append(c.assigned[variable], value)
				}
			}
		}
	}
}

// callee is a function that an expression may stand for.
type callee struct {
	name string
	pos  token.Pos
	// local is set if its body is in this package.
	local *function
	// object is nil for a literal, and for a function that is computed.
	object    types.Object
	signature *types.Signature
}

// isDynamic reports whether the code that will run is only known at run time.
func (e callee) isDynamic() bool {
	if fn, ok := e.object.(*types.Func); ok {
		return fn.Signature().Recv() != nil && types.IsInterface(fn.Signature().Recv().Type())
	}
	return e.local == nil
}

// objectOf returns what a name, a selector or an instance of a generic function refers to.
func (c *checker) objectOf(expr ast.Expr) types.Object {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		object := c.TypesInfo.ObjectOf(expr)
		if fn, ok := object.(*types.Func); ok {
			return fn.Origin()
		}
		return object
	case *ast.SelectorExpr:
		return c.objectOf(expr.Sel)
	case *ast.IndexListExpr:
		return c.objectOf(expr.X)
	case *ast.IndexExpr:
		if fn, ok := c.objectOf(expr.X).(*types.Func); ok {
			return fn
		}
	}
	return nil
}

func (c *checker) builtinName(call *ast.CallExpr) string {
	if builtin, ok := c.objectOf(call.Fun).(*types.Builtin); ok {
		return builtin.Name()
	}
	return ""
}

// resolve returns the functions that an expression may stand for. It follows variables, except those in followed.
func (c *checker) resolve(expr ast.Expr, followed ...types.Object) []callee {
	value := c.TypesInfo.Types[expr]
	signature, ok := underlying(value.Type).(*types.Signature)
	if !ok || !value.IsValue() {
		return nil
	}
	found := callee{pos: expr.Pos(), object: c.objectOf(expr), signature: signature}
	if selector, ok := expr.(*ast.SelectorExpr); ok && c.lineOf(selector.Sel.Pos()) != c.lineOf(found.pos) {
		found.pos = selector.Sel.Pos() // In a chain of calls, a waiver goes on the line of the one at fault.
	}
	if literal, ok := ast.Unparen(expr).(*ast.FuncLit); ok {
		found.local = c.byLiteral[literal]
		return []callee{found}
	}
	if found.object == nil {
		found.name = types.ExprString(expr)
		return []callee{found}
	}
	found.name, found.local = displayName(found.object), c.byObject[found.object]
	if len(c.assigned[found.object]) == 0 || slices.Contains(followed, found.object) {
		return []callee{found}
	}
	var all []callee
	for _, value := range c.assigned[found.object] {
		for _, next := range c.resolve(value, append(followed, found.object)...) {
			if next.object == nil {
				next.name = found.name
			}
			next.pos = found.pos
			all = append(all, next)
		}
	}
	return all
}

// arguments yields those of a call's arguments that are given to the chosen parameters.
func (c *checker) arguments(call *ast.CallExpr, chosen parameters) iter.Seq[ast.Expr] {
	return func(yield func(ast.Expr) bool) {
		signature, ok := underlying(c.TypesInfo.TypeOf(call.Fun)).(*types.Signature)
		if !ok || signature.Params().Len() == 0 {
			return
		}
		for i, argument := range call.Args {
			if chosen.has(min(i, signature.Params().Len()-1)) && !yield(argument) {
				return
			}
		}
	}
}

// runBy returns the functions that a call runs: its callee, and the callbacks that it is given.
func (c *checker) runBy(call *ast.CallExpr) []callee {
	callees := c.resolve(call.Fun)
	if len(callees) == 0 {
		return nil
	}
	called := callees[0]
	if runsOnce(called.object) || called.isDynamic() && takes(called.signature, isDurableContext) {
		return callees // The second may well run its callbacks as steps.
	}
	for argument := range c.arguments(call, ^c.summaryOfCall(call).Steps) {
		for _, callback := range c.resolve(argument) {
			// A callee that lacks the context that a callback needs only keeps it for later.
			lacks := func(context func(types.Type) bool) bool {
				return takes(callback.signature, context) && !takes(called.signature, context)
			}
			if !lacks(isGoContext) && !lacks(isDurableContext) {
				callees = append(callees, callback)
			}
		}
	}
	return callees
}

// variableOf returns the variable that an expression such as a.b[i].c is part of, or nil.
func (c *checker) variableOf(expr ast.Expr) *types.Var {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		if variable, ok := c.TypesInfo.ObjectOf(expr).(*types.Var); ok && !variable.IsField() {
			return variable
		}
	case *ast.SelectorExpr:
		if c.TypesInfo.Selections[expr] == nil {
			return c.variableOf(expr.Sel)
		}
		return c.variableOf(expr.X)
	case *ast.IndexExpr:
		return c.variableOf(expr.X)
	case *ast.SliceExpr:
		return c.variableOf(expr.X)
	case *ast.StarExpr:
		return c.variableOf(expr.X)
	}
	return nil
}

func (c *checker) mentions(root ast.Node, object types.Object) bool {
	for name := range only[*ast.Ident](ast.Preorder(root)) {
		if c.TypesInfo.Uses[name] == object {
			return true
		}
	}
	return false
}
