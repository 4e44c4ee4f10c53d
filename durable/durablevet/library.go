package durablevet

import (
	"go/types"
	"slices"
	"strings"
)

const libraryPath = "github.com/datalayer/datalayer-durable/durable"

// isLibraryOrDependency reports whether a package's source is left unread. Its functions are judged by
// their names and signatures.
func isLibraryOrDependency(path string) bool {
	return path == libraryPath || slices.ContainsFunc([]string{
		libraryPath + "/internal/", libraryPath + "/durabletest/", "github.com/jackc/", "github.com/riverqueue/",
	}, func(prefix string) bool { return strings.HasPrefix(path+"/", prefix) })
}

// libraryNames returns what package durable exports, if this package imports it.
func (c *checker) libraryNames() *types.Scope {
	for _, imported := range c.Pkg.Imports() {
		if imported.Path() == libraryPath {
			return imported.Scope()
		}
	}
	return nil
}

// inLibrary reports whether durable declares a function, or exports its receiver under an alias.
func (c *checker) inLibrary(fn *types.Func) bool {
	if pathOf(fn) == libraryPath {
		return true
	}
	receiver, names := receiverOf(fn), c.libraryNames()
	return receiver != nil && names != nil && slices.ContainsFunc(names.Names(), func(name string) bool {
		alias, ok := names.Lookup(name).(*types.TypeName)
		return ok && alias.Exported() && typeNameOf(alias.Type()) == receiver
	})
}

// readsIdentity lists the methods of durable.Context that are safe anywhere, even in a step.
var readsIdentity = []string{"UID", "StartedAt", "StartedBy", "Labels", "Logger"}

// recordsNothing lists the methods of durable.Context that are not durable calls. Any other is one.
var recordsNothing = append([]string{"HistoryLength", "WithoutCancel"}, readsIdentity...)

// librarySummary says what one of the library's functions does.
func librarySummary(fn *types.Func) summary {
	var s summary
	signature := fn.Signature()
	onContext := signature.Recv() != nil && isDurableContext(signature.Recv().Type())
	switch memberName(fn) {
	case "Carried.With", "Carried.Of", "Carried.OfSender":
		return s // They take a context, and neither record nor send anything.
	case "Carried.From", "Carried.FromSender":
		return summary{Effects: []effect{{Kind: needsStep}}}
	}
	if takes(signature, isDurableContext) || onContext && !slices.Contains(recordsNothing, fn.Name()) {
		s.Durable = displayName(fn)
	}
	switch memberName(fn) {
	case "Step", "Do", "GoStep", "TxStep", "TxDo", "SQLStep", "SQLDo":
		s.Steps = parametersOf(signature, isFunction)
	case "Go":
		s.Branches = parametersOf(signature, isFunction)
	case "Map", "All", "Race", "Stream.Append":
		s.Branches = parametersOf(signature, isFunction)
		s.OrderMatters = parametersOf(signature, isSlice)
	case "StepKey", "StepAttempt", "StepClient", "State.SetInStep", "Stream.AppendInStep", "Progress.Save", "Progress.Load":
		s.Effects = []effect{{Kind: needsStep}}
	default:
		if takes(signature, isGoContext) {
			s.Effects = []effect{{Kind: usesClient}}
		}
	}
	return s
}

// storesItsTypeArguments reports whether the library keeps values of a generic's type arguments as JSON.
// The results of Go and Map stay in memory.
func storesItsTypeArguments(generic types.Object) bool {
	return pathOf(generic) == libraryPath &&
		slices.Contains([]string{"Step", "GoStep", "TxStep", "SQLStep", "Workflow", "Signal", "Update", "State", "Stream", "Progress", "Carried"}, generic.Name())
}

func isDurableContext(t types.Type) bool { return isNamed(t, libraryPath, "Context") }
