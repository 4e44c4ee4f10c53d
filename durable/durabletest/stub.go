package durabletest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/hbollon/go-edlib"
)

type stepFunc = func(context.Context) (any, error)

// Stub has every step of a name, in any workflow, answer with result and err in place of its function.
// The answer is stored and decoded like a real one, and the step's retry policy applies to err.
// A transactional step needs a stub, since there is no database.
// SendFrom, CallFrom and CancelRun are steps too, such as "call withdraw on ann". To a call, err is the other run's refusal,
// unless it is ErrTimeout, ErrEnded or ErrNotFound.
// The test fails if the stub goes unused while a step of nearly that name runs for real.
func (e *Env) Stub(step string, result any, err error) {
	StubFunc(e, step, func(context.Context) (any, error) { return result, err })
}

// StubFunc is [Env.Stub] for an answer that varies or takes time. fn gets the step's context or, in place of a call
// to another run, one that only ends with the call's timeout and has no StepKey.
func StubFunc[T any](env *Env, step string, fn func(context.Context) (T, error)) {
	env.mu.Lock()
	defer env.mu.Unlock()
	env.stubs[step] = func(ctx context.Context) (any, error) { return fn(ctx) }
}

// Calls counts the attempts at steps of a name, stubbed or not. A replayed step is no attempt.
func (e *Env) Calls(step string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls[step]
}

func (e *Env) stubOf(step string) stepFunc {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stubs[step]
}

func (e *Env) intercept(ctx context.Context, step string, run stepFunc) (any, error) {
	e.mu.Lock()
	e.calls[step]++
	e.mu.Unlock()
	if stub := e.stubOf(step); stub != nil {
		return stub(ctx)
	}
	return run(ctx)
}

// checkStubs fails the test for a stub whose name is most likely a step's, misspelt. Any other stub that went
// unused may be for a path that this test doesn't take.
func (e *Env) checkStubs() {
	e.t.Helper()
	for _, stub := range slices.Sorted(maps.Keys(e.stubs)) {
		for _, step := range slices.Sorted(maps.Keys(e.calls)) {
			if e.calls[stub] == 0 && e.stubs[step] == nil && misspells(stub, step) {
				e.t.Errorf("durabletest: no step %q was called, and the step %q ran for real; is the stub's name misspelt?", stub, step)
			}
		}
	}
}

// misspells reports whether two names differ only by case and punctuation, or by a slip or two of the hand.
// Names that differ in a number, or by a prefix such as "un", are different steps.
func misspells(a, b string) bool {
	only := func(name string, keep func(rune) bool) string {
		return strings.Map(func(r rune) rune {
			if keep(r) {
				return unicode.ToLower(r)
			}
			return -1
		}, name)
	}
	if only(a, unicode.IsDigit) != only(b, unicode.IsDigit) {
		return false
	}
	a, b = only(a, unicode.IsLetter), only(b, unicode.IsLetter)
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(a) > len(b)+1 && strings.HasSuffix(a, b) {
		return false
	}
	return edlib.OSADamerauLevenshteinDistance(a, b) <= 1+len(a)/8
}
