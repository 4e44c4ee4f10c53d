package durablevet

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
)

func (c *checker) checkStepsAndBranches() {
	for _, f := range c.functions {
		for call := range only[*ast.CallExpr](ownNodes(f.body)) {
			called := c.summaryOfCall(call)
			for argument := range c.arguments(call, called.Steps) {
				c.checkStep(argument)
			}
			for argument := range c.arguments(call, called.Branches) {
				c.checkBranch(argument)
			}
		}
	}
}

func (c *checker) checkStep(argument ast.Expr) {
	const instead = "make durable calls before or after the step, or use durable.Go to group steps"
	// A method can reach the outer context through its receiver, where no capture shows it.
	checkMethods := func(callees []callee) {
		for _, callee := range callees {
			fn, ok := callee.object.(*types.Func)
			if name := c.summaryOf(callee).Durable; name != "" && ok && !c.inLibrary(fn) && !takes(callee.signature, isDurableContext) {
				c.report(callee.pos, "a step uses the outer durable.Context (%s -> %s): %s", callee.name, name, instead)
			}
		}
	}
	callees := c.resolve(argument)
	checkMethods(callees)
	for _, callee := range callees {
		if callee.local != nil {
			callee.local.isStep = true
		}
	}
	literals := c.literalsBehind(argument)
	for _, literal := range literals {
		literal.isStep = true
		for _, expr := range c.capturedWrites(literal, literals) {
			c.report(expr.Pos(), "a step assigns to the captured %s, which a replay leaves unset: return the value as the result of durable.Step", types.ExprString(expr))
		}
		for _, expr := range c.outerContexts(literal, literals) {
			c.report(expr.Pos(), "a step uses the outer durable.Context: %s", instead)
		}
		for call := range only[*ast.CallExpr](ast.Preorder(literal.body)) {
			checkMethods(c.resolve(call.Fun))
			for _, given := range call.Args {
				if name, ok := given.(*ast.Ident); ok && isGoContext(c.TypesInfo.TypeOf(name)) && c.isCaptured(name, literals) {
					c.report(name.Pos(), "a step uses an outer context.Context, which has no step key and outlives a cancel: use the step's own parameter")
				}
			}
		}
	}
}

func (c *checker) checkBranch(argument ast.Expr) {
	literals := c.literalsBehind(argument)
	for _, literal := range literals {
		for _, expr := range c.capturedWrites(literal, literals) {
			c.report(expr.Pos(), "a branch assigns to the captured %s, and branches run in no fixed order: return the value, and read it with Future.Wait or durable.All", types.ExprString(expr))
		}
		for _, expr := range c.outerContexts(literal, literals) {
			c.report(expr.Pos(), "a branch uses the outer durable.Context: use the branch's own parameter")
		}
	}
}

// literalsBehind returns the literals that make up the code given as an argument: the function itself, what it
// wraps, and the closures that those name.
func (c *checker) literalsBehind(argument ast.Expr) []*function {
	var literals []*function
	var follow func(ast.Expr)
	follow = func(expr ast.Expr) {
		if wrapper, ok := ast.Unparen(expr).(*ast.CallExpr); ok {
			for _, wrapped := range wrapper.Args {
				if isFunction(c.TypesInfo.TypeOf(wrapped)) {
					follow(wrapped)
				}
			}
		}
		for _, callee := range c.resolve(expr) {
			if f := callee.local; f != nil && f.parent != nil && !within(literals, f.node.Pos()) {
				literals = append(literals, f)
				for name := range only[*ast.Ident](ast.Preorder(f.body)) {
					follow(name)
				}
			}
		}
	}
	follow(argument)
	return literals
}

func within(literals []*function, pos token.Pos) bool {
	return slices.ContainsFunc(literals, func(f *function) bool { return f.contains(pos) })
}

func (c *checker) isCaptured(expr ast.Expr, literals []*function) bool {
	variable := c.variableOf(expr)
	return variable != nil && variable.Name() != "_" && !within(literals, variable.Pos())
}

// ownCode calls visit on a literal's nodes, as ast.Inspect does, except for the steps and branches that it
// starts. Those are checked by themselves.
func (c *checker) ownCode(literal *function, visit func(ast.Node) bool) {
	var nested []ast.Expr
	ast.Inspect(literal.body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CallExpr:
			called := c.summaryOfCall(node)
			nested = slices.AppendSeq(nested, c.arguments(node, called.Steps|called.Branches))
		case *ast.FuncLit:
			return !slices.Contains(nested, ast.Expr(node))
		}
		return visit(node)
	})
}

func (c *checker) outerContexts(literal *function, literals []*function) (found []ast.Expr) {
	c.ownCode(literal, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok && slices.Contains(readsIdentity, selector.Sel.Name) && c.variableOf(selector.X) != nil {
			return false
		}
		expr, ok := node.(ast.Expr)
		if ok && isDurableContext(c.TypesInfo.TypeOf(expr)) && c.isCaptured(expr, literals) {
			found = append(found, expr)
			return false
		}
		return true
	})
	return found
}

func (c *checker) capturedWrites(literal *function, literals []*function) (found []ast.Expr) {
	c.ownCode(literal, func(node ast.Node) bool {
		for _, expr := range c.writtenBy(node) {
			if !c.isCaptured(expr, literals) {
				continue
			}
			// A variable that outlives the run is the world outside, which steps are there to change.
			// That only goes wrong if the workflow looks at it too.
			variable, workflow := c.variableOf(expr), literal.workflowAround()
			outlives := !workflow.contains(variable.Pos()) || variable.Kind() == types.RecvVar
			if !outlives || c.usedOutside(expr, workflow) {
				found = append(found, expr)
			}
		}
		return true
	})
	return found
}

// usedOutside reports whether a function uses a variable or field outside its literals.
func (c *checker) usedOutside(written ast.Expr, f *function) bool {
	if element, ok := written.(*ast.IndexExpr); ok {
		written = element.X
	}
	for expr := range only[ast.Expr](ownNodes(f.body)) {
		if c.placeOf(expr) == c.placeOf(written) {
			return true
		}
	}
	return false
}

// fillsPointers matches functions that write through the pointers they are given. Most others only read them.
var fillsPointers = regexp.MustCompile(`^(Unmarshal|Decode|Scan|[FS]scan|Into$)`)

// writtenBy returns the expressions that a node assigns to.
func (c *checker) writtenBy(node ast.Node) (written []ast.Expr) {
	switch node := node.(type) {
	case *ast.AssignStmt:
		return node.Lhs
	case *ast.IncDecStmt:
		return []ast.Expr{node.X}
	case *ast.RangeStmt:
		return []ast.Expr{node.Key, node.Value}
	case *ast.CallExpr:
		called := c.objectOf(node.Fun)
		if called == nil {
			return nil
		}
		if slices.Contains([]string{"delete", "clear", "copy"}, c.builtinName(node)) || displayName(called) == "maps.Copy" {
			return node.Args[:1]
		}
		for _, argument := range node.Args {
			if address, ok := argument.(*ast.UnaryExpr); ok && address.Op == token.AND && fillsPointers.MatchString(called.Name()) {
				written = append(written, address.X)
			}
		}
	}
	return written
}
