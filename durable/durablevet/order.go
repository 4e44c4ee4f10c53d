package durablevet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// order says where the order of a slice or an iterator comes from. The zero value is a fixed order.
type order struct {
	Map        bool
	Parameters parameters
}

func (o order) or(other order) order {
	return order{o.Map || other.Map, o.Parameters | other.Parameters}
}

// misorder is a place where the order of a map becomes that of a durable call.
type misorder struct {
	pos     token.Pos
	durable string
}

// knownOrder says what a function of the standard library does to order.
func knownOrder(fn *types.Func) (summary, bool) {
	name := memberName(fn)
	switch pathOf(fn) {
	case "maps", "golang.org/x/exp/maps":
		return summary{Result: order{Map: name == "Keys" || name == "Values" || name == "All"}}, true
	case "reflect":
		return summary{Result: order{Map: name == "Value.MapKeys"}}, true
	case "sort":
		return summary{Sorts: !strings.Contains(name, "Search") && !strings.HasSuffix(name, "Sorted")}, true
	case "slices", "golang.org/x/exp/slices":
		if strings.HasPrefix(name, "Sort") {
			return summary{Sorts: true}, true
		}
		return summary{Result: order{Parameters: parametersOf(fn.Signature(), isSequence)}}, true
	}
	return summary{}, false
}

// isSequence is true of slices, and of functions since they may be iterators.
func isSequence(t types.Type) bool { return isSlice(t) || isFunction(t) }

// place is a variable, or a field or an element of one.
type place struct {
	variable *types.Var
	text     string
}

func (c *checker) placeOf(expr ast.Expr) place {
	if variable := c.variableOf(expr); variable != nil {
		return place{variable, types.ExprString(expr)}
	}
	return place{}
}

// orderTracker follows order through one function, in the order of its source and ignoring conditions.
type orderTracker struct {
	*checker
	function *function
	summary  *summary
	orders   map[place]order
}

func (c *checker) followOrder(f *function, s *summary) {
	f.misordered = nil
	t := orderTracker{c, f, s, map[place]order{}}
	for i := range f.signature.Params().Len() {
		if variable := f.signature.Params().At(i); isSequence(variable.Type()) {
			t.orders[place{variable, variable.Name()}] = order{Parameters: parameter(i)}
		}
	}
	ast.PreorderStack(f.body, nil, func(node ast.Node, stack []ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt, *ast.ValueSpec:
			for destination, value := range assignments(node) {
				t.assign(destination, value, stack)
			}
		case *ast.RangeStmt, *ast.ForStmt:
			t.loop(node)
		case *ast.CallExpr:
			t.call(node)
		case *ast.ReturnStmt:
			t.result(node, stack)
		}
		return true
	})
}

func (t orderTracker) orderOf(expr ast.Expr) (found order) {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.SliceExpr:
		if !t.isZero(expr.High) {
			return t.orderOf(expr.X)
		}
	case *ast.CallExpr:
		from := ^parameters(0)
		if t.TypesInfo.Types[expr.Fun].IsType() {
			return t.orderOf(expr.Args[0])
		} else if t.builtinName(expr) != "append" {
			result := t.summaryOfCall(expr).Result
			found.Map, from = result.Map, result.Parameters
		}
		for argument := range t.arguments(expr, from) {
			found = found.or(t.orderOf(argument))
		}
	case *ast.FuncLit:
		return t.orderYielded(expr)
	default:
		if isSequence(t.TypesInfo.TypeOf(expr)) {
			return t.orders[t.placeOf(expr)]
		}
	}
	return found
}

func (t orderTracker) isZero(expr ast.Expr) bool {
	value := t.TypesInfo.Types[expr].Value
	return value != nil && value.String() == "0"
}

// orderYielded returns the order of a literal that is an iterator.
func (t orderTracker) orderYielded(literal *ast.FuncLit) (found order) {
	if parameters := t.byLiteral[literal].signature.Params(); parameters.Len() == 1 && isFunction(parameters.At(0).Type()) {
		for loop := range only[*ast.RangeStmt](ownNodes(literal.Body)) {
			if t.mentions(loop.Body, parameters.At(0)) {
				found = found.or(t.orderOfLoop(loop))
			}
		}
	}
	return found
}

// orderOfLoop returns the order of a loop's turns. For any other node, and for a waived loop, it is fixed.
func (t orderTracker) orderOfLoop(node ast.Node) (found order) {
	switch loop := node.(type) {
	case *ast.RangeStmt:
		switch {
		case loop.Key == nil: // The turns can't be told apart.
		case is[*types.Map](t.TypesInfo.TypeOf(loop.X)):
			found.Map = true
		default:
			found = t.orderOf(loop.X).or(t.orderIndexed(loop.X, loop.Body))
		}
	case *ast.ForStmt:
		if loop.Cond != nil {
			found = t.orderIndexed(loop.Cond, loop.Body)
		}
	}
	if t.isWaived(node.Pos()) {
		return order{}
	}
	return found
}

// orderIndexed returns the order of the slice whose length bounds a loop that also reads it.
func (t orderTracker) orderIndexed(bound ast.Expr, body *ast.BlockStmt) (found order) {
	for call := range only[*ast.CallExpr](ownNodes(bound)) {
		if t.builtinName(call) == "len" {
			if variable := t.variableOf(call.Args[0]); variable != nil && t.mentions(body, variable) {
				found = found.or(t.orderOf(call.Args[0]))
			}
		}
	}
	return found
}

func (t orderTracker) assign(destination, value ast.Expr, stack []ast.Node) {
	var assigned order
	var index ast.Expr
	if element, ok := destination.(*ast.IndexExpr); ok && isSlice(t.TypesInfo.TypeOf(element.X)) {
		destination, index = element.X, element.Index
		assigned = t.orderOf(destination)
	} else if isSequence(t.TypesInfo.TypeOf(destination)) {
		assigned = t.orderOf(value)
	} else {
		return
	}
	at := t.placeOf(destination)
	if at.variable == nil {
		return
	}
	// A slice that outlives a loop, and grows in it, takes on the loop's order.
	if index != nil || t.mentions(value, at.variable) {
		for _, outer := range stack {
			if at.variable.Pos() < outer.Pos() && !t.isPlacedByEntry(index, outer) {
				assigned = assigned.or(t.orderOfLoop(outer))
			}
		}
	}
	t.orders[at] = assigned
}

// isPlacedByEntry reports whether an index comes from the entry of a map, and so not from the turn of the loop.
func (t orderTracker) isPlacedByEntry(index ast.Expr, outer ast.Node) bool {
	loop, ok := outer.(*ast.RangeStmt)
	return ok && index != nil && is[*types.Map](t.TypesInfo.TypeOf(loop.X)) &&
		slices.ContainsFunc([]ast.Expr{loop.Key, loop.Value}, func(name ast.Expr) bool {
			variable := t.variableOf(name)
			return variable != nil && t.mentions(index, variable)
		})
}

func (t orderTracker) loop(loop ast.Node) {
	turns := t.orderOfLoop(loop)
	if turns == (order{}) {
		return
	}
	var body *ast.BlockStmt
	switch loop := loop.(type) {
	case *ast.RangeStmt:
		body = loop.Body
	case *ast.ForStmt:
		body = loop.Body
	}
	t.reach(loop.Pos(), turns, t.durableCallIn(body))
}

func (t orderTracker) call(call *ast.CallExpr) {
	called := t.summaryOfCall(call)
	for argument := range t.arguments(call, called.OrderMatters) {
		t.reach(argument.Pos(), t.orderOf(argument), called.Durable)
	}
	if object := t.objectOf(call.Fun); object != nil && displayName(object) == "sync.Map.Range" {
		t.reach(call.Pos(), order{Map: true}, t.durableCallIn(call))
	}
	// A function that returns a sequence, such as slices.Sorted, leaves its argument as it was.
	if called.Sorts && called.OrderMatters == 0 && !isSequence(t.TypesInfo.TypeOf(call)) {
		for expr := range only[ast.Expr](ownNodes(call)) {
			delete(t.orders, t.placeOf(expr))
		}
	}
}

// reach notes that an order becomes that of a durable call, if there is one.
func (t orderTracker) reach(pos token.Pos, from order, durable string) {
	if durable == "" || t.isWaived(pos) {
		return
	}
	t.summary.OrderMatters |= from.Parameters
	if from.Map {
		t.function.misordered = append(t.function.misordered, misorder{pos, durable})
	}
}

func (t orderTracker) result(statement *ast.ReturnStmt, stack []ast.Node) {
	if slices.ContainsFunc(stack, func(outer ast.Node) bool { _, ok := outer.(*ast.FuncLit); return ok }) {
		return
	}
	for _, value := range statement.Results {
		t.summary.Result = t.summary.Result.or(t.orderOf(value))
	}
	if len(statement.Results) == 0 {
		for named := range t.function.signature.Results().Variables() {
			t.summary.Result = t.summary.Result.or(t.orders[place{named, named.Name()}])
		}
	}
}
