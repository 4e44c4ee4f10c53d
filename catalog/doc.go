// Package catalog says how a workflow of the catalog is written. It imports no engine.
//
// A [Workflow] is a name, a queue, typed arguments and signals, and an ordered list of steps. A [Step] is a plain
// function with flags. It is handed a [Call] and the run's arguments, and answers in one of these ways:
//
//	return catalog.Done(value)                  // later steps read value through a StepValue
//	return catalog.Result(value)                // the same, and value is the run's result
//	return catalog.Finish(value)                // the same, and the ordinary steps left are skipped
//	return catalog.Await(catalog.Wait{...})     // hold no worker until a signal, a child's end or a time
//	return catalog.Again(state, part)           // record how far a long step has come, and go on
//	return catalog.Refuse("CODE", "why %s", x)  // fail the run now
//	return catalog.Fail(err)                    // retried, unless err is final
//
// Only JSON passes between steps, and all of it is stored, so a step never answers with a credential.
//
// The workflows are in workflows/, the clients that they call in platform/, and what runs them in runner/.
package catalog
