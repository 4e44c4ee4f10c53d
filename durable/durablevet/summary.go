package durablevet

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
)

// summary is what a caller needs to know of a function. It is the fact that crosses packages.
type summary struct {
	// Effects has the first of each kind.
	Effects []effect
	// Durable names the first durable call that the function makes, if any.
	Durable string
	// Steps and Branches are the parameters that it runs as a step or as a branch.
	Steps, Branches parameters

	// Sorts is true if it sorts something, which is taken to be its arguments.
	Sorts bool
	// Result says where the order of its result comes from.
	Result order
	// OrderMatters are the parameters whose order becomes that of durable calls.
	OrderMatters parameters
}

func (*summary) AFact() {}

func (s *summary) addEffect(added effect) {
	if !slices.ContainsFunc(s.Effects, func(e effect) bool { return e.Kind == added.Kind }) {
		s.Effects = append(s.Effects, added)
	}
}

// site is a place where a function has an effect.
type site struct {
	pos    token.Pos
	effect effect
	// callee is set if the effect comes from another function of this package.
	callee *function
}

// summarize sums up every function. A recursive call sees its callee's summary from the round before,
// so rounds go on until they find nothing more.
func (c *checker) summarize() {
	for before, found := -1, 0; found > before; {
		c.round++
		before, found = found, 0
		for _, f := range c.functions {
			s := c.summaryOfLocal(f)
			found += len(s.Effects) + min(len(s.Durable), 1)
		}
	}
}

func (c *checker) exportSummaries() {
	export := func(object types.Object, s summary) {
		if c.Module != nil && c.Module.Version != "" {
			// What another module prints is mostly for debugging it, and its user can't change that.
			s.Effects = slices.DeleteFunc(slices.Clone(s.Effects), func(e effect) bool { return e.Kind == prints })
		}
		if object.Exported() && !reflect.ValueOf(s).IsZero() {
			c.ExportObjectFact(object, &s)
		}
	}
	for object, f := range c.byObject {
		export(object, f.summary)
	}
	for variable, values := range c.assigned {
		if variable.Pkg() == c.Pkg && isPackageLevel(variable) {
			export(variable, c.summaryOfAny(c.resolve(values[0])))
		}
	}
}

func (c *checker) summaryOfCall(call *ast.CallExpr) summary {
	return c.summaryOfAny(c.resolve(call.Fun))
}

// summaryOfAny sums up a call that may go to any of the callees. Its chains begin with their names.
func (c *checker) summaryOfAny(callees []callee) summary {
	var all summary
	for _, callee := range callees {
		s := c.summaryOf(callee)
		for _, e := range s.Effects {
			all.addEffect(e.through(callee.name))
		}
		all.Durable = cmp.Or(all.Durable, s.Durable)
		all.Steps |= s.Steps
		all.Branches |= s.Branches
		all.Sorts = all.Sorts || s.Sorts
		all.Result = all.Result.or(s.Result)
		all.OrderMatters |= s.OrderMatters
	}
	return all
}

func (c *checker) summaryOf(callee callee) summary {
	if callee.local != nil {
		return c.summaryOfLocal(callee.local)
	}
	unread := callee.isDynamic()
	if fn, ok := callee.object.(*types.Func); ok {
		if c.inLibrary(fn) {
			return librarySummary(fn)
		}
		if e, ok := knownEffect(fn); ok {
			return summary{Effects: []effect{e}}
		}
		if s, ok := knownOrder(fn); ok {
			return s
		}
		unread = unread || isLibraryOrDependency(pathOf(fn))
	}
	var s summary
	if callee.object != nil && c.ImportObjectFact(callee.object, &s) || !unread {
		return s
	}
	// With no body to read, the contexts that it takes are the only evidence.
	if takes(callee.signature, isDurableContext) {
		s.Durable = callee.name
	} else if takes(callee.signature, isGoContext) {
		s.Effects = []effect{{Kind: mayDoIO}}
	}
	return s
}

func (c *checker) summaryOfLocal(f *function) summary {
	if f.round < c.round {
		f.round = c.round
		var s summary
		c.findEffects(f, &s)
		c.findStepParameters(f, &s)
		c.followOrder(f, &s)
		f.summary = s
	}
	return f.summary
}

func (c *checker) findEffects(f *function, s *summary) {
	f.sites = nil
	add := func(at site) {
		// A waived line is left out of the summary too, so that one comment serves every caller.
		if !c.isWaived(at.pos) {
			f.sites = append(f.sites, at)
			s.addEffect(at.effect)
		}
	}
	var selectCase ast.Stmt
	for node := range ownNodes(f.body) {
		if clause, ok := node.(*ast.CommClause); ok {
			selectCase = clause.Comm
		}
		if e, ok := c.effectOfSyntax(node); ok {
			partOfSelect := e.Kind == usesChannel && selectCase != nil && node.Pos() < selectCase.End()
			if !partOfSelect {
				add(site{pos: node.Pos(), effect: e})
			}
		}
		call, ok := node.(*ast.CallExpr)
		if !ok {
			continue
		}
		for _, callee := range c.runBy(call) {
			called := c.summaryOf(callee)
			for _, e := range called.Effects {
				add(site{callee.pos, e.through(callee.name), callee.local})
			}
			s.Durable = cmp.Or(s.Durable, called.Durable)
			s.Sorts = s.Sorts || called.Sorts
			if called.Durable != "" && callee.object != nil && pathOf(callee.object) == libraryPath {
				f.callsLibrary = true
			}
		}
	}
}

// findStepParameters recognizes a wrapper around Step or Go, whose callers then give it step or branch code.
func (c *checker) findStepParameters(f *function, s *summary) {
	callbacks := parametersOf(f.signature, isFunction)
	if callbacks == 0 {
		return
	}
	passedTo := func(call *ast.CallExpr, chosen parameters) (passed parameters) {
		for argument := range c.arguments(call, chosen) {
			code := []ast.Node{argument}
			for _, literal := range c.literalsBehind(argument) {
				code = append(code, literal.body)
			}
			for i := range f.signature.Params().Len() {
				mentionsIt := func(node ast.Node) bool { return c.mentions(node, f.signature.Params().At(i)) }
				if callbacks.has(i) && slices.ContainsFunc(code, mentionsIt) {
					passed |= parameter(i)
				}
			}
		}
		return passed
	}
	for call := range only[*ast.CallExpr](ast.Preorder(f.body)) {
		called := c.summaryOfCall(call)
		s.Steps |= passedTo(call, called.Steps)
		s.Branches |= passedTo(call, called.Branches)
	}
	s.Branches &^= s.Steps
}

// durableCallIn names the first durable call that running the node makes, if any.
func (c *checker) durableCallIn(node ast.Node) string {
	for call := range only[*ast.CallExpr](ownNodes(node)) {
		if name := c.summaryOfAny(c.runBy(call)).Durable; name != "" {
			return name
		}
	}
	return ""
}
