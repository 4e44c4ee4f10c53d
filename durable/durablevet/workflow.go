package durablevet

import "go/ast"

// checkWorkflowCode must follow checkStepsAndBranches, which marks the step code.
func (c *checker) checkWorkflowCode() {
	for _, f := range c.functions {
		if takes(f.signature, isDurableContext) || f.callsLibrary && !f.inStep() {
			markWorkflow(f)
		}
	}
	for _, f := range c.functions {
		// These two need a durable call, so they can only be in workflow code.
		c.checkDefers(f)
		for _, at := range f.misordered {
			c.report(at.pos, "%s follows the order of a map, which differs on replay: sort first, as with slices.Sorted(maps.Keys(m))", at.durable)
		}
		if !f.isWorkflow {
			continue
		}
		for _, at := range f.sites {
			if at.callee == nil || !at.callee.isWorkflow { // Otherwise the callee has the report.
				c.report(at.pos, "workflow code %s", at.effect)
			}
		}
	}
}

// markWorkflow also marks the function's own closures, so that a report points into them and not at their calls.
func markWorkflow(f *function) {
	if f.isWorkflow {
		return
	}
	f.isWorkflow = true
	for _, at := range f.sites {
		if at.callee != nil && at.callee.parent != nil && at.callee.parent.isWorkflow {
			markWorkflow(at.callee)
		}
	}
}

func (c *checker) checkDefers(f *function) {
	for deferred := range only[*ast.DeferStmt](ownNodes(f.body)) {
		if name := c.summaryOfAny(c.runBy(deferred.Call)).Durable; name != "" {
			c.report(deferred.Pos(), "%s is deferred, so it also runs when a waiting run leaves memory: "+
				"call it before returning, with ctx.WithoutCancel for clean-up", name)
		}
	}
}
