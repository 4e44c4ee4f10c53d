// Package durablevet is an analyzer that finds mistakes in code that uses package durable.
//
// Workflow code is a function that takes a durable.Context or makes a durable call, and what it calls.
// Step code is a function given to Step, Do, GoStep, TxStep, TxDo, SQLStep or SQLDo. The analyzer sums up what each
// function does, passes those summaries between packages as facts, and reports where workflow code
// calls a function that a replay would not repeat exactly.
//
// A comment waives the line that it ends, or the next line if it stands alone:
//
//	//durablevet:ignore The reason, which is required.
package durablevet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// Analyzer reports workflow code that is not deterministic, and stored types that JSON would truncate.
var Analyzer = &analysis.Analyzer{
	Name: "durablevet",
	Doc: `report workflow code that would not do the same thing when it is replayed

Each report names the replacement. Waive a line with "//durablevet:ignore reason".`,
	Run:       run,
	FactTypes: []analysis.Fact{new(summary), new(storedParameters)},
}

var checkTestFiles bool

func init() {
	Analyzer.Flags.BoolVar(&checkTestFiles, "testfiles", false, "also check _test.go files")
}

// checker holds what is known of one package.
type checker struct {
	*analysis.Pass
	// files leaves out test files, unless they were asked for: tests count calls and break rules on purpose.
	files  []*ast.File
	waived map[line]bool

	// functions is in source order, so a literal comes after the function that holds it.
	functions []*function
	byLiteral map[*ast.FuncLit]*function
	byObject  map[types.Object]*function
	// assigned lists the expressions that each variable of function type is given.
	assigned map[types.Object][]ast.Expr

	// round counts the passes made over the functions to sum them up.
	round int
	// reports are gathered to drop repeats, since a literal is also checked with the function that holds it.
	reports map[token.Pos][]string
}

func run(pass *analysis.Pass) (any, error) {
	if isStandard(pass) || isLibraryOrDependency(pass.Pkg.Path()) {
		return nil, nil
	}
	c := &checker{Pass: pass, reports: map[token.Pos][]string{}}
	for _, file := range pass.Files {
		if checkTestFiles || !strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go") {
			c.files = append(c.files, file)
		}
	}
	c.readWaivers()
	c.indexFunctions()
	c.summarize()
	c.exportSummaries()

	c.checkStepsAndBranches()
	c.checkWorkflowCode()
	c.checkStoredTypes()

	for _, pos := range slices.Sorted(maps.Keys(c.reports)) {
		for _, message := range c.reports[pos] {
			pass.Report(analysis.Diagnostic{Pos: pos, Message: message})
		}
	}
	return nil, nil
}

// isStandard reports whether the package is in the standard library, which knownEffects describes instead.
// Its source would mislead: fmt.Sprintf can reach a lock, the clock and a file.
func isStandard(pass *analysis.Pass) bool {
	if pass.Module != nil && pass.Module.Path != "" && pass.Module.Path != "std" {
		return false
	}
	first, _, _ := strings.Cut(pass.Pkg.Path(), "/")
	return !strings.Contains(first, ".") && first != "command-line-arguments"
}

func (c *checker) report(pos token.Pos, format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !c.isWaived(pos) && !slices.Contains(c.reports[pos], message) {
		c.reports[pos] = append(c.reports[pos], message)
	}
}
