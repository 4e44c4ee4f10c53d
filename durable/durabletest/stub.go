package durabletest

import "context"

type stepFunc = func(context.Context) (any, error)

// Stub has every step of a name, in any workflow, answer with result and err in place of its function.
// The answer is stored and decoded like a real one, and the step's retry policy applies to err.
// A durable.TxStep needs a stub, since there is no database.
func (e *Env) Stub(step string, result any, err error) {
	StubFunc(e, step, func(context.Context) (any, error) { return result, err })
}

// StubFunc is [Env.Stub] for an answer that varies or takes time. fn gets the step's context.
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
